"""The routine that every layer passes, on every backend.

Each layer is one branch of a shared model, so that a step is compiled once and not once a layer.
"""

import json
import pickle

import keras
import numpy as np
import pytest

import keras_numembed as kne
from tests.helpers import run_python, table, values
from tests.layers.cases import CASES

pytestmark = pytest.mark.every_backend

X, Y = table()
LATER_X, LATER_Y = 3 * X[::-1] + 1, 2 * Y + 1
every_case = pytest.mark.parametrize("name", CASES)


def make(name):
    kind, arguments = CASES[name]
    return kind(**arguments, name=name)


def feed(name, x):
    return keras.ops.stack([x, -x], axis=-1) if name == "nlinear" else x


def adapt(layer, x, y):
    if isinstance(layer, kne.TargetScaling):
        layer.adapt(x)
    elif hasattr(layer, "adapt") and layer.name != "given_edges":
        layer.adapt(x, y)


def branches(is_adapted=True):
    inputs = keras.Input((3,))
    model = keras.Model(inputs, {name: make(name)(feed(name, inputs)) for name in CASES})
    for name in CASES if is_adapted else ():
        adapt(model.get_layer(name), X, Y)
    return model


def predict(model):
    return model.predict_on_batch(X)


def assert_same(found, expected, tolerance=1e-5):
    assert set(found) == set(CASES)
    for name in CASES:
        np.testing.assert_allclose(
            np.float32(found[name]), expected[name], rtol=tolerance, atol=tolerance, err_msg=name
        )


@pytest.fixture(scope="module")
def model():
    model = branches()
    residual = model.get_layer("residual").kernel
    residual.assign(np.random.default_rng(0).normal(0, 0.1, residual.shape))
    return model


@pytest.fixture(scope="module")
def expected(model):
    return predict(model)


def test_every_public_layer_has_a_case():
    public = (getattr(kne, name) for name in kne.__all__ if name[0].isupper())
    layers = {kind for kind in public if issubclass(kind, keras.layers.Layer)}
    with_a_schema = {kne.TableEmbedding, kne.TableFeatures, kne.TabM, kne.TableModel}  # Elsewhere.
    assert layers - with_a_schema <= {kind for kind, _ in CASES.values()}


@every_case
def test_config_round_trip(name):
    layer, (kind, arguments) = make(name), CASES[name]
    config = json.loads(json.dumps(layer.get_config()))
    for argument, value in arguments.items():
        is_object = argument.endswith(("initializer", "regularizer", "constraint"))
        assert config[argument]["class_name"] if is_object else config[argument] == value
    assert json.loads(json.dumps(kind.from_config(config).get_config())) == json.loads(
        json.dumps(layer.get_config())
    )


@every_case
def test_symbolic_eager_and_compiled_calls_agree(name, model, expected):
    layer = model.get_layer(name)
    assert model.output[name].shape == (None, *expected[name].shape[1:])
    assert np.isfinite(expected[name]).all() and expected[name].std() > 0
    np.testing.assert_allclose(values(layer(feed(name, X))), expected[name], atol=1e-5)


def test_leading_axes_are_kept(model, expected):
    inputs = keras.Input((None, 3))
    outputs = {name: model.get_layer(name)(feed(name, inputs)) for name in CASES}
    found = keras.Model(inputs, outputs).predict_on_batch(X.reshape(20, 10, 3))
    assert all(output.shape[:2] == (20, 10) for output in found.values())
    assert_same({name: y.reshape(200, *y.shape[2:]) for name, y in found.items()}, expected)


@every_case
def test_a_mask_passes_through(name, model):
    masked = keras.layers.Masking()(keras.Input((None, 3)))
    layer, mask = model.get_layer(name), masked._keras_mask
    assert layer.supports_masking and layer.compute_mask(masked, mask) is mask
    if name != "nlinear":
        assert layer(masked)._keras_mask.shape == (None, None)


def test_zero_rows_give_an_empty_result(model, expected):
    for name, output in model.predict_on_batch(X[:0]).items():
        assert output.shape == (0, *expected[name].shape[1:])


@every_case
@pytest.mark.parametrize("count", [1, 4])
def test_another_number_of_columns_is_refused(name, count, model):
    layer, x = model.get_layer(name), table(features=count)[0]
    with pytest.raises(ValueError, match=rf"value 3.*\(200, {count}"):
        layer(np.stack([x, x], -1) if name == "nlinear" else x)
    if hasattr(layer, "adapt") and name != "given_edges":
        with pytest.raises(ValueError, match=f"the 3 columns.*{count} columns"):
            adapt(layer, x, Y)


@pytest.mark.slow
@pytest.mark.skipif(keras.backend.backend() != "tensorflow", reason="one backend shows it")
def test_keras_file_loads_in_a_fresh_process(model, expected, tmp_path):
    model.save(tmp_path / "model.keras")
    np.save(tmp_path / "x.npy", X)
    script = """
import os, sys, keras, keras_numembed, numpy as np
os.chdir(sys.argv[1])
np.savez("y.npz", **keras.saving.load_model("model.keras").predict_on_batch(np.load("x.npy")))
"""
    run_python("-c", script, tmp_path)
    assert_same(np.load(tmp_path / "y.npz"), expected)


def test_load_weights(model, expected, tmp_path):
    model.save_weights(tmp_path / "model.weights.h5")
    other = branches(is_adapted=False)
    other.load_weights(tmp_path / "model.weights.h5")
    assert_same(predict(other), expected)


def test_pickle(model, expected):
    assert_same(predict(pickle.loads(pickle.dumps(model))), expected)


def test_set_weights_and_then_a_second_adapt_after_predict(model, expected):
    other = branches(is_adapted=False)
    other.set_weights(model.get_weights())
    assert_same(predict(other), expected)
    for name in CASES:
        adapt(other.get_layer(name), LATER_X, LATER_Y)
    compiled = predict(other)
    assert_same(compiled, {name: values(y) for name, y in other(X).items()})
    changed = {name for name in CASES if not np.allclose(compiled[name], expected[name])}
    adaptive = {name for name in CASES if hasattr(other.get_layer(name), "adapt")}
    assert changed == adaptive - {"given_edges", "q_blob", "lite"}


@pytest.mark.parametrize(
    ("policy", "tolerance"), [("float32", 1e-5), ("mixed_float16", 4e-3), ("mixed_bfloat16", 3e-2)]
)
def test_predict_and_fit_under_a_dtype_policy(policy, tolerance, model, expected):
    keras.config.set_dtype_policy(policy)
    other = branches(is_adapted=False)
    other.set_weights(model.get_weights())
    found = predict(other)
    assert_same(found, expected, tolerance)
    for name in CASES:
        dtype = "float32" if name in ("quantile", "standard", "target") else policy.split("_")[-1]
        assert other.output[name].dtype == dtype
        assert found[name].dtype.name == dtype or keras.backend.backend() == "torch"

    before = [values(weight) for weight in other.weights]
    other.compile(keras.optimizers.SGD(0.5), dict.fromkeys(CASES, "mse"), auto_scale_loss=False)
    other.train_on_batch(X, {name: y + 1 for name, y in expected.items()})
    for weight, old in zip(other.weights, before, strict=True):
        assert np.isfinite(values(weight)).all(), weight.path
        should_move = weight.trainable and weight.name != "missing"  # X has no NaN.
        assert np.array_equal(values(weight), old) != should_move, weight.path


@pytest.mark.parametrize("policy", ["mixed_float16", "mixed_bfloat16"])
def test_half_precision_does_not_round_the_input(policy):
    keras.config.set_dtype_policy(policy)
    x = np.linspace(100_000, 100_100, 101, dtype="f")[:, None]
    layers = [kne.PiecewiseLinearEncoding(4), kne.NumericalEmbedding("Q", num_bins=4)]
    for layer in layers:
        layer.adapt(x)
        encoded = values(keras.Sequential([keras.Input((1,)), layer])(x))
        np.testing.assert_allclose(encoded.sum(axis=(1, 2)), np.linspace(0, 4, 101), atol=0.01)


def test_a_frozen_embedding_stays_frozen():
    layer = kne.NumericalEmbedding("Q-LRLR", trainable=False)
    for copy in (layer, type(layer).from_config(layer.get_config())):
        copy.build((None, 3))
        assert copy.weights and not copy.trainable_weights and not copy.stages[0].trainable


def test_a_subclass_keeps_its_parents_options():
    class Mine(kne.PiecewiseLinearEncoding):
        def __init__(self, **kwargs):
            super().__init__(**kwargs)

    assert Mine.from_config(Mine(clip=True).get_config()).clip
