"""With its reader, an exported file gives what `predict` does, from either format."""

import datetime
import json
import runpy
import subprocess
import sys
from unittest import mock

import keras
import numpy as np
import pandas as pd
import pytest

import keras_numembed as kne
from keras_numembed.data.numeric_columns import OffsetScale
from keras_numembed.tabular.heads.readout import Readout
from keras_numembed.training.metrics import OnPredictions
from tests.data import notations
from tests.estimators.tables import SMALL
from tests.helpers import values
from tests.models.test_export_with_schema import BACKEND, FORMATS

tf, onnxruntime = pytest.importorskip("tensorflow"), pytest.importorskip("onnxruntime")
pytestmark = pytest.mark.filterwarnings("ignore::keras_numembed.DriftWarning")
DAY, HOUR = pd.Timestamp("2024-04-01"), datetime.timedelta(hours=1)
TOKYO = pd.Timestamp("2024-04-01 09:00", tz="Asia/Tokyo")
# Each column's training cells, and then the odd ones that a server may get.
CELLS = {
    "class": (
        ["Office", "Sales Team", "Café", "None", None],
        [" Office ", "oFFice", "sales  team"],
    ),
    "from": ([0, 1, 2, 3], [False, True, 0.0, "1.0", "02", "+3", None, "new", np.nan]),
    "self": ([-1, 1, 2, np.nan], ["-1.0", -1.0, "2.00", "", "NA", pd.NA, 7]),
    "twins": (["Yes", "yes", "007", "7", "x"], ["YES", "07", 7.0, b"Yes"]),
    "day": (["14/02/2024", "15/02/2024", "never"], ["2024-02-14", datetime.date(2024, 2, 15)]),
    "flag": ([True, False], ["TRUE", "false", 0, 1.0, None]),
    "postcode": (["01234", "05678", "A1"], [1234, "5678.0", "a1", "Cafe\u0301"]),
    "month": (
        [DAY, DAY + 720 * HOUR],
        ["2024-04-01", DAY.date(), "2024-05-01T00:00:00", TOKYO, None],
    ),
    "size": ([1.5, 2, 30, None, -4], ["2.5", " 3 ", "NA", "?", 0, 1e30, np.inf, np.float32(7)]),
    "engine": (["1248 CC", "998 CC", "2000 CC"], ["1500 cc", "1400", 1300, None]),
    "when": (
        [DAY + 37 * step * HOUR for step in range(600)],
        ["1 June 2024", "2024-06-01T10:00:00+09:00", DAY.date(), pd.NaT, None, ""],
    ),
    "wait": ([HOUR, 3 * HOUR, 30 * HOUR], [pd.Timedelta("90min"), None]),
    "blank": ([None], [5, "text"]),
}


def draw(count, seed, is_odd):
    rng = np.random.default_rng(seed)
    pools = {name: usual[:9] + odd if is_odd else usual for name, (usual, odd) in CELLS.items()}
    return [{n: pool[rng.integers(len(pool))] for n, pool in pools.items()} for _ in range(count)]


def open_file(path, format):
    """Returns the description, and a function from the inputs to the first output."""
    if format == "onnx":
        session = onnxruntime.InferenceSession(path)
        text = session.get_modelmeta().custom_metadata_map["keras_numembed"]
        return json.loads(text), lambda inputs: session.run(None, inputs)[0]
    model = tf.saved_model.load(path)
    text = (path / "assets.extra/keras_numembed.json").read_text()
    return json.loads(text), lambda inputs: model.serve(inputs).numpy()


@pytest.mark.every_backend
@pytest.mark.filterwarnings("ignore::keras_numembed.ColumnWarning")
@pytest.mark.parametrize("format", FORMATS)
def test_odd_records_of_every_kind_get_the_predictions_of_predict(format, tmp_path):
    frame, y = pd.DataFrame(draw(300, 0, False)), np.resize(["low", "mid", "high"], 300)
    schema = kne.Schema.infer(frame, y, categorical_features=["from", "self", "month"])
    table, extra = keras.Input((schema.num_features,), name="t"), keras.Input((2,), name="extra")
    x = keras.layers.Concatenate()([kne.TableFeatures(schema)(table), extra])
    own = keras.Model([table, extra], kne.TabM(3, activation="softmax", hidden_dims=[16])(x))
    model = kne.TableModel.wrap(own, schema, table_input="t")
    extras = np.random.default_rng(0).normal(size=(300, 2))
    kne.adapt(model, {"t": frame, "extra": extras}, y)
    for weight in model.trainable_weights:
        weight.assign(np.random.default_rng(0).normal(0, 0.3, weight.shape))
    model.export(tmp_path / "file", format, reader=tmp_path / "serve.py")
    to_inputs = runpy.run_path(tmp_path / "serve.py")["to_inputs"]

    description, run = open_file(tmp_path / "file", format)
    records = [{**one, "extra": more} for one, more in zip(draw(300, 1, True), extras)]  # noqa: B905
    expected = model.predict({"t": records, "extra": extras}, verbose=0)
    found = run(to_inputs(records, description))
    assert expected.std() > 0.05
    np.testing.assert_allclose(found, expected, atol=1e-4)

    inputs = {one["source"]: one for one in description["inputs"]}
    assert description["outputs"][0]["class_of_each_column"] == ["high", "low", "mid"]
    assert inputs["month"]["levels"] == ["2024-04-01", "2024-05-01"]
    assert (inputs["when"]["kind"], inputs["engine"]["unit"]) == ("date", "cc")
    for name, cell in [("size", "many"), ("when", "01/02/2024"), ("wait", 5), ("engine", "2 l")]:
        with pytest.raises(ValueError, match=f"Cannot read '{name}'"):
            to_inputs([{**records[0], name: cell}], description)
    with pytest.raises(ValueError, match="lacks 'class'. Give None"):
        to_inputs([records[0], {}], description)
    np.testing.assert_allclose(run(to_inputs(records[0], description)), expected[:1], atol=1e-4)
    assert {len(array) for array in to_inputs([], description).values()} == {0}


@pytest.fixture(scope="module")
def tiny():
    table = {"Age": [1, 2, 3], "b": [3, 1, 2]}
    model = kne.build_mlp(kne.Schema.infer(table), embedding=None, hidden_dims=[2], loss="quantile")
    kne.adapt(model, table, [1.0, 2.0, 4.0])
    return model


def test_a_file_lists_its_quantile_levels(tiny, tmp_path):
    path = tmp_path / ("model.onnx" if FORMATS[0] == "onnx" else "model")
    tiny.export(path, levels=[0.1, 0.9])
    assert open_file(path, FORMATS[0])[0]["outputs"][0]["quantile_levels"] == [0.1, 0.9]
    if BACKEND == "jax":
        assert b"CUDA" in (path / "saved_model.pb").read_bytes()


def test_what_would_not_load_is_refused(tiny, tmp_path):
    def refused(model, message, format, **options):
        with pytest.raises(ValueError, match=message):
            model.export(tmp_path / "file", format, **options)

    if "onnx" in FORMATS:
        refused(tiny, "at least 13", "onnx", opset_version=12)
    if BACKEND == "torch":
        with mock.patch.object(keras, "__version__", "3.13.2"):
            refused(tiny, "needs Keras 3.14", "onnx")
    else:
        schema = kne.Schema.infer({"Age": [1, 2], "age": [3, 4]})
        refused(
            kne.build_mlp(schema, task="binary"), "'Age' and 'age' would both", "tf_saved_model"
        )
    for policy, format in [("mixed_float16", "litert"), ("mixed_bfloat16", "onnx")]:
        keras.config.set_dtype_policy(policy)
        refused(kne.build_mlp(2), "needs a float32 model", format)
    assert not list(tmp_path.iterdir())


def test_quantiles_pass_through_no_matrix_product():
    layer = Readout(has_quantiles=True)
    layer.build((None, 27))
    layer._set_state(layer.state_of([OffsetScale()]))
    x = (2000 + np.linspace(0, 1, 27, dtype="float32"))[None]
    metric = OnPredictions.wrap("mae", "mean")
    with mock.patch.object(keras.ops, "matmul", side_effect=AssertionError):
        np.testing.assert_allclose(values(layer(x)), x)
        metric.update_state(np.float32([[2000.5]]), keras.ops.convert_to_tensor(x))
    assert values(metric.result()) < 1e-3


SERVER = """
import json, sys
import onnxruntime, serve
session = onnxruntime.InferenceSession("model.onnx")
description = json.loads(session.get_modelmeta().custom_metadata_map["keras_numembed"])
answers = []
for records in json.load(open("tables.json")):
    (found,) = session.run(None, serve.to_inputs(records, description))
    answers.append([found.tolist(), serve.to_labels(found, description)])
assert not {"keras", "pandas", "keras_numembed"} & set(sys.modules)
print(json.dumps(answers))
"""


@pytest.mark.skipif("onnx" not in FORMATS, reason="it needs a route to ONNX")
def test_a_server_without_keras_or_pandas_decides_as_the_classifier_does(tmp_path):
    clean = notations.table(0).assign(count=np.arange(120) % 60 * 50)
    y = np.where(clean.price > clean.price.median(), "default", "repaid")
    options = SMALL | {"max_steps": 20, "pos_label": "default", "threshold": 0.2}
    classifier = kne.NumEmbedClassifier(**options).fit(notations.written(clean, 0), y)
    classifier.export(tmp_path / "model.onnx", reader=tmp_path / "serve.py")

    later = notations.written(clean.assign(price=-clean.price, town="bergen"), 0)
    tables = [
        one.to_dict("records")
        for one in (notations.written(clean, 0), later.rename(columns=str.upper))
    ]
    (tmp_path / "tables.json").write_text(json.dumps(tables))
    output = subprocess.check_output([sys.executable, "-c", SERVER], cwd=tmp_path)
    for records, (probabilities, labels) in zip(tables, json.loads(output), strict=True):
        np.testing.assert_allclose(probabilities, classifier.predict_proba(records), atol=1e-4)
        assert labels == classifier.predict(records).tolist() and len(set(labels)) == 2
