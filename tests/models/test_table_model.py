"""A raw table through the Keras path, on every backend."""

import concurrent.futures
import inspect

import keras
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import r2_score

import keras_numembed as kne
from tests.helpers import values
from tests.shop import FRAME, NEW, NEW_PRICE, NEW_SOLD, PRICE, QUICK, SOLD, small

pytestmark = pytest.mark.filterwarnings("error::UserWarning:tests")


@pytest.fixture(scope="module")
def model():
    keras.utils.set_random_seed(0)
    model = small(embedding={"área m2": "T-L", "stamp": "PLR", ...: "L"})
    kne.train(model, FRAME, PRICE + 1e12, validation_split=0.2, **QUICK)
    return model


def test_it_learns_and_matches_columns_by_name(model):
    expected = model.predict(NEW, verbose=0)
    assert r2_score(NEW_PRICE + 1e12, expected) > 0.8
    pl = pytest.importorskip("polars")
    for other in (NEW.iloc[:, ::-1].assign(more=1), pl.from_pandas(NEW), [NEW[:50], NEW[50:]]):
        np.testing.assert_allclose(model.predict(other, verbose=0), expected, atol=0.01, rtol=0)
    record = {**NEW.iloc[0], "listed on": str(NEW["listed on"][0].date())}
    np.testing.assert_allclose(model.predict_on_batch([record]), expected[:1], atol=0.01, rtol=0)
    rmse = model.evaluate(NEW, NEW_PRICE + 1e12, batch_size=200, return_dict=True, verbose=0)[
        "rmse"
    ]
    assert rmse == pytest.approx(np.sqrt(np.mean((expected[:, 0] - 1e12 - NEW_PRICE) ** 2)), 1e-3)


def test_one_file_and_fuse_and_ensemble_keep_the_schema(model, tmp_path):
    expected = model.predict(NEW, verbose=0)
    kne.ensemble([model, kne.fuse(model)]).save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    assert loaded.schema == model.schema
    np.testing.assert_allclose(loaded.predict(NEW, verbose=0), expected, atol=0.1, rtol=0)


def test_threads_and_an_interrupt_leave_predict_working(model):
    expected = model.predict(NEW, verbose=0)
    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        found = pool.map(lambda row: model.predict(NEW[row : row + 1], verbose=0), range(64))
    np.testing.assert_array_equal(np.vstack(list(found)), expected[:64])

    class Interrupt(keras.callbacks.Callback):
        def on_predict_batch_end(self, batch, logs=None):
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        model.predict(FRAME, verbose=0, callbacks=[Interrupt()])
    np.testing.assert_array_equal(model.predict(NEW, verbose=0), expected)


def test_a_long_table_keeps_its_order(model):
    rows = np.random.default_rng(0).integers(len(NEW), size=9000)
    found, expected = (model.predict(x, verbose=0) for x in (NEW.iloc[rows], NEW))
    np.testing.assert_allclose(found, expected[rows], atol=0.01, rtol=0)


def test_keras_own_fit_takes_the_table_and_its_labels():
    model = small(SOLD)
    kne.adapt(model, FRAME, SOLD)
    model.compile(keras.optimizers.Adam(0.02), "binary_crossentropy", metrics=["accuracy"])
    history = model.fit(FRAME, SOLD, validation_data=(NEW, NEW_SOLD), epochs=3, verbose=0).history
    assert model.schema.classes == ("kept", "sold") and history["val_accuracy"][-1] > 0.95


def test_a_table_embedding_in_any_model(tmp_path):
    schema = kne.Schema.infer(FRAME, SOLD)
    model = keras.Sequential([keras.Input((schema.num_features,))])
    model.add(kne.TableEmbedding(schema, embedding_dim=4, embedding={"área m2": "T-L"}))
    assert model.output_shape == (None, schema.num_features, 4)
    model.add(keras.layers.Flatten())
    model.add(keras.layers.Dense(1, activation="sigmoid"))
    with pytest.raises(ValueError, match="takes `schema.transform"):
        kne.train(model, FRAME, SOLD == "sold", epochs=1)
    kne.train(model, schema.transform(FRAME), SOLD == "sold", validation_split=0.2, **QUICK)
    model.save(tmp_path / "model.keras")
    found = values(keras.saving.load_model(tmp_path / "model.keras")(schema.transform(NEW)))
    assert np.mean((found[:, 0] > 0.5) == (NEW_SOLD == "sold")) > 0.95


@pytest.mark.parametrize("kind", ["chunks", "tf.data"])
def test_a_csv_file_as_a_stream(kind, tmp_path):
    path = tmp_path / "table.csv"
    FRAME.assign(sold=SOLD).rename(columns={"área m2": "area"}).to_csv(path, index=False)

    def stream():
        for chunk in pd.read_csv(path, chunksize=200):
            yield chunk.drop(columns="sold"), chunk.sold

    if kind == "tf.data":
        read = pytest.importorskip("tensorflow").data.experimental.make_csv_dataset
        defaults = [np.nan, "", "", "", np.float64(0), ""]
        stream = read(str(path), 200, None, defaults, "sold", num_epochs=1, shuffle=False)
    schema = kne.Schema.infer(stream)
    kinds = [column.kind for column in schema.columns]
    assert kinds == ["number", "category", "category", "date", "number"]
    model = kne.build_mlp(schema, embedding="L", hidden_dims=[8], target_encoding=True)
    history = kne.train(model, stream, validation_data=stream, **QUICK | {"epochs": 4})
    assert history.params["steps"] == 10 and history.history["val_accuracy"][-1] > 0.95


def test_integers_do_not_wrap_and_a_reordered_frame_is_refused():
    frame = pd.DataFrame(
        np.random.default_rng(0).integers(10**10, size=(300, 2)), columns=["a", "b"]
    )
    model = kne.build_mlp(2, cardinalities=[2], embedding="L", hidden_dims=[4])
    x = {"numerical": frame, "categorical": np.zeros((300, 1), int)}
    kne.adapt(model, x, frame.a)
    expected = model.predict({**x, "numerical": frame.astype(float)}, verbose=0)
    np.testing.assert_array_equal(
        model.predict({**x, "numerical": frame.to_numpy()}, verbose=0), expected
    )
    huge, unknown = ({**x, "categorical": np.full((300, 1), code)} for code in (2**32, -1))
    np.testing.assert_array_equal(model.predict(huge, verbose=0), model.predict(unknown, verbose=0))
    with pytest.raises(ValueError, match="in that order"):
        model.predict({**x, "numerical": frame[["b", "a"]]})


def test_its_constructor_passes_for_a_functional_model_in_keras_3_13():
    seen = inspect.getfullargspec(kne.TableModel.__init__)
    assert (seen.args, seen.varargs, seen.varkw) == ([], "args", "kwargs")
    assert "schema" in inspect.signature(kne.TableModel).parameters
