"""A file runs and agrees with `predict`, or else it is never written."""

import json

import keras
import numpy as np
import pytest
from keras import layers

import keras_numembed as kne
from keras_numembed.models.export import saved_model
from tests.models.test_export_with_schema import BACKEND

onnxruntime = pytest.importorskip("onnxruntime")
pytestmark = pytest.mark.tensorflow
needs_onnx = pytest.mark.skipif(BACKEND == "jax", reason="JAX exports no schema to ONNX")
TABLE = {"": np.linspace(-2, 2, 50), "_": ["x", "y"] * 25}
SCHEMA = kne.Schema.infer(TABLE)
NOT_ACTIVATIONS = ("get", "serialize", "deserialize", "threshold")


def wrapped(*parts):
    """Each part reads the same hidden vector, and their outputs lie side by side."""
    inputs = keras.Input((2,))
    x = layers.Dense(4, kernel_initializer=keras.initializers.RandomNormal(0, 1))(inputs)
    outputs = layers.Concatenate()([part(x) for part in parts])
    return kne.TableModel.wrap(keras.Model(inputs, outputs), SCHEMA)


def assert_agrees(model, path):
    model.export(path)
    session = onnxruntime.InferenceSession(path)
    description = json.loads(session.get_modelmeta().custom_metadata_map["keras_numembed"])
    inputs = {one["name"]: np.array(TABLE[one["source"]]) for one in description["inputs"]}
    (found,) = session.run(None, inputs)
    np.testing.assert_allclose(found, model.predict_on_batch(TABLE), rtol=1e-4, atol=1e-5)


@needs_onnx
def test_every_stock_activation_exports(tmp_path):
    names = [n for n in dir(keras.activations) if n[0] != "_" and n not in NOT_ACTIVATIONS]
    assert "gelu" in names
    assert_agrees(wrapped(*(layers.Dense(4, name) for name in names)), tmp_path / "model.onnx")


@needs_onnx
def test_common_dense_normalising_and_merging_layers_export(tmp_path):
    merging = [layers.Add, layers.Subtract, layers.Multiply, layers.Average, layers.Maximum]
    parts = [
        lambda x, merge=merge: merge([x, layers.Dense(4)(x)])
        for merge in (*(kind() for kind in (*merging, layers.Minimum)), layers.Dot(1))
    ]
    parts += [layers.BatchNormalization(), layers.UnitNormalization()]
    parts += [layers.GroupNormalization(2), layers.Normalization(mean=1.0, variance=2.0)]
    parts += [layers.EinsumDense("ab,bc->ac", 4), layers.PReLU(), layers.LeakyReLU()]
    parts += [layers.LayerNormalization(), layers.RMSNormalization()] * (BACKEND != "torch")
    assert_agrees(wrapped(*parts), tmp_path / "model.onnx")


@pytest.mark.skipif(BACKEND != "tensorflow", reason="it needs tf2onnx")
def test_a_layer_that_cannot_export_is_named_and_the_old_file_stays(tmp_path):
    (path := tmp_path / "model.onnx").write_text("old")
    odd = layers.Lambda(lambda x: keras.ops.erfinv(x / 99), name="odd_one")
    with pytest.raises(ValueError, match="'odd_one', a `Lambda`, cannot be exported.*Erfinv"):
        wrapped(layers.Dense(2), odd).export(path)
    assert [one.read_text() for one in tmp_path.iterdir()] == ["old"]


@needs_onnx
def test_a_file_that_predicts_otherwise_is_refused(tmp_path):
    class Restless(layers.Layer):
        """It is another function by the time that it is exported."""

        calls = 0

        def call(self, x):
            self.calls += 1
            return x + float(self.calls > 2)

        def compute_output_shape(self, shape):
            return shape

    with pytest.raises(ValueError, match="differ from `predict`"):
        wrapped(layers.Dense(2), Restless()).export(tmp_path / "model.onnx")
    assert not list(tmp_path.iterdir())


@pytest.mark.skipif(BACKEND != "tensorflow", reason="it needs a SavedModel")
def test_a_failed_export_keeps_the_old_saved_model(tmp_path, monkeypatch):
    def files():
        return {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}

    wrapped(layers.Dense(2)).export(tmp_path / "models/1")
    before, save = files(), saved_model.tf.saved_model.save

    def fail_at_the_end(module, path, *args, **kwargs):
        save(module, path, *args, **kwargs)
        if "models" in str(path):
            raise OSError("disk full")

    monkeypatch.setattr(saved_model.tf.saved_model, "save", fail_at_the_end)
    with pytest.raises(OSError, match="disk full"):
        wrapped(layers.Dense(3)).export(tmp_path / "models/1")
    assert files() == before
