"""The `TabM` layer."""

import keras
import numpy as np
import pytest
from scipy.special import expit, softmax

import keras_numembed as kne
from tests.helpers import table, values

X, Y = table(61, features=5)


def members_of(layer, x):
    """Each member's output before the activation, by a plain loop."""
    scales, kernel, bias, head_kernel, head_bias = layer.get_weights()
    return np.stack(
        [
            np.maximum((x * scale) @ kernel + bias, 0) @ own_kernel + own_bias
            for scale, own_kernel, own_bias in zip(scales, head_kernel, head_bias, strict=True)
        ],
        axis=1,
    )


@pytest.mark.every_backend
def test_it_predicts_the_members_mean_after_the_activation():
    layer = kne.TabM(3, activation="softmax", num_members=4, hidden_dims=[6])
    found = values(layer(X))
    np.testing.assert_allclose(found, softmax(members_of(layer, X), -1).mean(1), atol=1e-6)
    np.testing.assert_allclose(values(layer(X[:60].reshape(3, 20, 5)))[0], found[:20], atol=1e-6)


@pytest.mark.parametrize("rows", [1, 3, 61])
def test_in_training_each_row_gets_one_member_and_in_time_every_member(rows):
    layer = kne.TabM(2, num_members=4, hidden_dims=[6], dropout=0)
    outputs = np.stack([values(layer(X[:rows], training=True)) for _ in range(40)])
    distances = np.abs(outputs[:, :, None] - members_of(layer, X[:rows])).max(axis=-1)
    assert distances.min(axis=-1).max() < 1e-5
    assert set(distances.argmin(axis=-1)[:, 0]) == {0, 1, 2, 3}


@pytest.mark.every_backend
@pytest.mark.parametrize(
    ("activation", "loss", "link"),
    [(None, "mse", lambda z: z), ("sigmoid", "bce", expit), ("exponential", "poisson", np.exp)],
)
def test_every_member_gets_the_gradient_of_its_own_loss(activation, loss, link):
    layer = kne.TabM(1, activation=activation, num_members=4, hidden_dims=[6], dropout=0)
    model = keras.Sequential([keras.Input((5,)), layer])
    layer.weights[-1].assign([[-1.0], [0.0], [0.5], [1.0]])
    x, y = np.tile(X, (200, 1)), np.tile(Y > 0.5, 200).astype("float32")
    errors = link(members_of(layer, x))[..., 0] - y[:, None]
    expected = errors.mean(axis=0) / 4 * (2 if loss == "mse" else 1)
    model.compile(keras.optimizers.SGD(1.0), loss)
    model.train_on_batch(x, y)
    np.testing.assert_allclose(
        [-1, 0, 0.5, 1] - values(layer.weights[-1])[:, 0], expected, atol=0.03
    )


def test_members_learn_apart_under_a_users_own_loss():
    """Were only their mean trained, each would stay far from the target."""
    layer = kne.TabM(1, num_members=4, hidden_dims=[32], dropout=0)
    model = keras.Sequential([keras.Input((5,)), layer])
    model.compile(keras.optimizers.Adam(0.03), lambda y, found: keras.ops.abs(y - found))
    x = np.tile(X, (200, 1))
    model.fit(x, x[:, :1], batch_size=64, verbose=0)
    assert np.abs(members_of(layer, X) - X[:, None, :1]).mean(axis=0).max() < 0.2


def test_a_monotone_rule_holds_for_any_weights():
    schema = kne.Schema.infer(X, Y)
    features = kne.TableFeatures(schema, monotonic_cst={1: -1})
    layers = [keras.Input((5,)), features, kne.TabM(1, hidden_dims=[8, 8], layout=features.layout)]
    model = keras.Sequential(layers)
    kne.adapt(model, X, Y)
    rng = np.random.default_rng(0)
    for weight in model.trainable_weights:
        weight.assign(rng.normal(size=weight.shape).astype("float32"))
    change = values(model(X + np.eye(5, dtype="float32")[1])) - values(model(X))
    assert change.max() < 1e-4 and change.min() < -0.01
    with pytest.raises(ValueError, match="`layout` describes"):
        kne.TabM(1, layout=features.layout)(X)


@pytest.mark.parametrize(
    "wrong", [{"num_members": 0}, {"hidden_dims": 8}, {"dropout": 1}, {"dropout_blocks": -1}]
)
def test_bad_arguments_are_named(wrong):
    with pytest.raises(ValueError, match=next(iter(wrong))):
        kne.TabM(1, **wrong)


def test_more_blocks_than_the_stated_limit_are_refused():
    with pytest.raises(ValueError, match=r"len\(hidden_dims\)` must be .* to 256"):
        kne.TabM(1, hidden_dims=[2] * 257)
