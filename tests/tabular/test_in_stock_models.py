"""The three public parts together, under Keras's own `compile` and `fit`."""

import keras
import keras_tuner
import numpy as np
import onnxruntime
import pytest
from sklearn.metrics import r2_score

import keras_numembed as kne
from tests.shop import FRAME, NEW, NEW_PRICE, PRICE

BACKEND = keras.backend.backend()
SCHEMA = kne.Schema.infer(FRAME, PRICE)
X, X_NEW = SCHEMA.transform(FRAME), SCHEMA.transform(NEW)
KNOWN_AND_NEW = np.vstack([X[:50], X_NEW])  # The rows that `adapt` saw read other statistics.
SMALL = {"num_members": 2, "hidden_dims": [32]}


def sequential(**options):
    features = kne.TableFeatures(SCHEMA, **options)
    layers = [keras.Input(X.shape[1:]), features, kne.TabM(1, **SMALL), kne.TargetScaling()]
    model = keras.Sequential(layers)
    kne.adapt(model, X, PRICE)
    return model


@pytest.fixture(scope="module")
def model():
    keras.utils.set_random_seed(0)
    model = sequential()
    model.compile(kne.Muon(total_steps=64), "mse")
    callbacks = [
        keras.callbacks.SwapEMAWeights(swap_on_epoch=True),
        keras.callbacks.EarlyStopping(patience=2, restore_best_weights=True),
    ]
    rows = {"validation_data": (X_NEW[:64], NEW_PRICE[:64]), "batch_size": 64}
    model.fit(X, PRICE, **rows, epochs=8, callbacks=callbacks, verbose=0)
    return model


@pytest.mark.every_backend
def test_it_learns_and_saves_with_its_schema(model, tmp_path):
    predicted = model.predict_on_batch(X_NEW)
    assert r2_score(NEW_PRICE, predicted) > 0.8
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    np.testing.assert_array_equal(
        loaded.predict_on_batch(loaded.layers[0].schema.transform(NEW)), predicted
    )
    for found, expected in zip(loaded.get_weights(), model.get_weights(), strict=True):
        np.testing.assert_array_equal(found, expected)


@pytest.mark.every_backend
@pytest.mark.skipif(BACKEND == "jax", reason="JAX has no route to ONNX")
def test_it_exports_to_onnx(model, tmp_path):
    expected = model.predict_on_batch(KNOWN_AND_NEW)
    model.export(tmp_path / "model.onnx", format="onnx", verbose=False)
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    (found,) = session.run(None, {session.get_inputs()[0].name: KNOWN_AND_NEW})
    np.testing.assert_allclose(found, expected, rtol=1e-4)


@pytest.mark.every_backend
@pytest.mark.skipif(BACKEND == "torch", reason="PyTorch has no route to a SavedModel")
def test_it_exports_to_a_saved_model(model, tmp_path):
    import tensorflow as tf

    expected = model.predict_on_batch(KNOWN_AND_NEW)
    model.export(tmp_path / "saved", verbose=False)
    loaded = tf.saved_model.load(tmp_path / "saved")
    np.testing.assert_allclose(loaded.serve(KNOWN_AND_NEW), expected, rtol=1e-4)


@pytest.mark.slow
@pytest.mark.every_backend
def test_beside_another_input_on_a_dataset_with_mixed_precision_and_xla():
    import tensorflow as tf

    keras.config.set_dtype_policy("mixed_float16")
    table, other = keras.Input(X.shape[1:]), keras.Input((1,))
    features = kne.TableFeatures(SCHEMA, embedding="L")(table)
    joined = keras.layers.concatenate([features, other])
    model = keras.Model([table, other], kne.TabM(1, activation="exponential", **SMALL)(joined))
    assert (features.dtype, model.output.dtype) == ("float16", "float32")

    extra = np.random.default_rng(0).normal(size=(len(X), 1)).astype("float32")
    counts = np.exp(extra + (PRICE[:, None] > 4000)).round()
    batches = tf.data.Dataset.from_tensor_slices(((X, extra), counts)).batch(32)
    kne.adapt(model, batches, verbose=0)
    model.compile(kne.Muon(total_steps=96), "poisson", jit_compile=BACKEND != "torch")
    model.fit(batches, epochs=6, shuffle=False, verbose=0)
    assert r2_score(counts, model.predict_on_batch([X, extra])) > 0.6


@pytest.mark.skipif(BACKEND != "torch", reason="the other backends would compile each trial")
def test_a_stock_search_gives_back_its_best_model(tmp_path):
    def build(hp):
        model = sequential(num_bins=hp.Int("num_bins", 4, 8))
        model.compile(kne.Muon(4, hp.Float("learning_rate", 0.004, 0.03)), "mse")
        return model

    tuner = keras_tuner.RandomSearch(build, "val_loss", max_trials=2, seed=1, directory=tmp_path)
    tuner.search(X, PRICE, validation_data=(X_NEW, NEW_PRICE), batch_size=128, verbose=0)
    found = tuner.get_best_models()[0].evaluate(X_NEW, NEW_PRICE, verbose=0)
    assert found == pytest.approx(tuner.oracle.get_best_trials()[0].score, rel=1e-4)


@pytest.mark.skipif(BACKEND != "torch", reason="nothing in it depends on the backend")
def test_the_recipe_trains_it_and_the_plots_see_into_it(model):
    fresh = sequential()
    kne.Recipe(max_steps=80).train(fresh, X, PRICE, verbose=0)
    assert r2_score(NEW_PRICE, fresh.predict_on_batch(X_NEW)) > 0.6
    for x in (FRAME, X):
        panels = kne.plots.plot_bins(model, x, PRICE)
        assert "área m2" in [axes.get_xlabel() or axes.get_title() for axes in panels.flat]
