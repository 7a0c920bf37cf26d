"""No held-out row reads its own target, whoever adapted the model and on which rows."""

import itertools

import keras
import numpy as np
import pytest

import keras_numembed as kne
from keras_numembed.tabular.statistics import seen_rows
from tests.helpers import values
from tests.tabular.test_table_features import postcodes

FRAME, EFFECT, NOISE = postcodes(6000)
Y = (EFFECT + NOISE).astype("float32")
(KNOWN, Y_KNOWN), (NEW, Y_NEW) = (FRAME[:3000], Y[:3000]), (FRAME[3000:], Y[3000:])
SCHEMA = kne.Schema.infer(KNOWN, Y_KNOWN)
FIT = {"validation_split": 0.4, "batch_size": 200, "epochs": 4, "verbose": 0}


def linear(**options):
    features = kne.TableFeatures(SCHEMA, embedding=None, **options)
    features.graph.get_layer("category_vectors").trainable = False
    head = keras.layers.Dense(1, kernel_initializer="zeros")
    return keras.Sequential([keras.Input((2,)), features, head])


@pytest.mark.parametrize(
    "route", [pytest.param("stock", marks=pytest.mark.every_backend), "wrapped", "train"]
)
def test_the_validation_score_after_adapt_on_all_rows_is_that_of_new_rows(route):
    model, x = linear(), SCHEMA.transform(KNOWN)
    kne.adapt(model, x, Y_KNOWN)
    if route == "train":
        score = kne.train(model, x, Y_KNOWN, learning_rate=0.03, **FIT).history["val_rmse"][-1] ** 2
    else:
        model.compile(keras.optimizers.Adam(0.03), "mse")
        trained, rows = (model, x) if route == "stock" else (kne.TableModel.wrap(model), KNOWN)
        score = trained.fit(rows, Y_KNOWN, **FIT).history["val_loss"][-1]
    on_new_rows = np.mean((values(model(SCHEMA.transform(NEW)))[:, 0] - Y_NEW) ** 2)
    assert score == pytest.approx(on_new_rows, rel=0.1)  # With the leak it is half of that.
    assert on_new_rows < 0.8 * Y.var()


def test_a_wrapped_fit_adapts_once_and_on_its_training_part():
    model, oracle = kne.TableModel.wrap(linear()), linear()
    kne.adapt(oracle, SCHEMA.transform(KNOWN[:1800]), Y_KNOWN[:1800])
    model.compile(kne.Muon(), "mse")
    for y in (Y_KNOWN, -Y_KNOWN):
        model.fit(KNOWN, y, **FIT | {"epochs": 1})
        pairs = zip(model.non_trainable_weights, oracle.non_trainable_weights, strict=True)
        for found, expected in pairs:
            if found.name == "seen":
                assert not values(found).any()
            elif "category_vectors" not in found.path:
                np.testing.assert_array_equal(values(found), values(expected))


@pytest.mark.parametrize("kind", ["function", "generator", "endless function"])
def test_a_wrapped_fit_adapts_on_a_stream_and_loses_no_batch(kind):
    def batches():
        return ((KNOWN[at : at + 500], Y_KNOWN[at : at + 500]) for at in range(0, 3000, 500))

    model = kne.TableModel.wrap(linear())
    model.compile(kne.Muon(), "mse")
    if kind == "generator":
        with pytest.raises(ValueError, match="read `x` once beforehand"):
            model.fit(batches())
        model.fit(batches(), steps_per_epoch=6, verbose=0)
    elif kind == "endless function":
        model.fit(lambda: itertools.cycle(batches()), steps_per_epoch=6, verbose=0)
    else:
        model.fit(batches, verbose=0)
    assert values(model.optimizer.iterations) == 6


def test_a_monotone_rule_holds_through_the_rows_that_adapt_saw():
    frame = KNOWN.assign(other=np.random.default_rng(1).normal(size=3000))
    schema = kne.Schema.infer(frame, Y_KNOWN)
    features = kne.TableFeatures(schema, embedding="L", monotonic_cst={"size": 1})
    model, x = keras.Sequential([features, kne.TabM(1)]), schema.transform(frame)
    kne.adapt(model, x, Y_KNOWN)
    assert (values(model(x + np.float32([0, 0.01, 0]))) - values(model(x))).min() > -1e-6
    assert np.median(abs(values(model(x + np.float32([0, 0, 0.01]))) - values(model(x)))) > 0


@pytest.mark.every_backend
def test_the_filter_knows_its_rows_and_hardly_any_other():
    x = np.random.default_rng(0).normal(size=(40_000, 3)).astype("float32")
    x[:, 0], x[::7, 1] = np.arange(40_000) % 500, np.nan
    state = seen_rows.fit_filter(x[:20_000], [0], 20_000, skips_repeats=False)
    tensors = (keras.ops.convert_to_tensor(one.astype("float32")) for one in (x, *state))
    found = values(seen_rows.is_seen(*tensors, keras.ops))
    assert found[:20_000].all() and found[20_000:].mean() < 1e-3


@pytest.mark.parametrize("share", [1.0, 20, 0.9999])
def test_a_refused_split_adapts_nothing(share):
    model = kne.TableModel.wrap(inner := linear())
    model.compile(kne.Muon(), "mse")
    with pytest.raises(ValueError, match="validation_split"):
        model.fit(KNOWN, Y_KNOWN, validation_split=share)
    assert not inner.layers[0].is_adapted
    model.fit(KNOWN, Y_KNOWN, validation_split=None, batch_size=3000, verbose=0)
