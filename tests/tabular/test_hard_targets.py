"""Long-tailed targets, and classes that a network can separate."""

import keras
import numpy as np
import pytest
from sklearn.linear_model import PoissonRegressor

import keras_numembed as kne
from tests.helpers import values

RNG = np.random.default_rng(0)
X = RNG.normal(size=(400, 3)).astype("float32")
COUNTS = RNG.poisson(np.exp(1.5 * X[:, 0])).astype("float32")


def after_tabm(y, **options):
    layers = [kne.TabM(1, hidden_dims=[4]), kne.TargetScaling(**options)]
    model = keras.Sequential([keras.Input((3,)), *layers])
    kne.adapt(model, X, y)
    return model


@pytest.mark.parametrize("y", [COUNTS - 1, -COUNTS, X[:, 0] + 5, X[:, 0] > 0.6, np.zeros(400)])
def test_any_other_target_keeps_the_line(y):
    layer, y = kne.TargetScaling(link="auto"), y.astype("float32")
    layer.adapt(y)
    np.testing.assert_allclose(values(layer(X[:, :1])), X[:, :1] * y.std() + y.mean(), atol=1e-3)


def test_the_log_link_is_the_default_only_after_tabm_and_is_saved(tmp_path):
    after_tabm(COUNTS).save(tmp_path / "model.keras")
    layer, x = keras.saving.load_model(tmp_path / "model.keras").layers[-1], X[:, :1] * 3
    expected = np.minimum(COUNTS.mean() * np.exp(x), COUNTS.max())
    np.testing.assert_allclose(values(layer(x)), expected, rtol=1e-4)

    after_dense = keras.Sequential([keras.Input((3,)), keras.layers.Dense(1), kne.TargetScaling()])
    kne.adapt(after_dense, X, COUNTS)
    for model in (after_dense, after_tabm(COUNTS, link="identity")):
        found = values(model.layers[-1](x))
        np.testing.assert_allclose(found, x * COUNTS.std() + COUNTS.mean(), atol=1e-3)


def test_under_the_log_link_squared_error_fits_a_poisson_regression():
    dense = keras.layers.Dense(1, kernel_initializer="zeros")
    model = keras.Sequential([keras.Input((3,)), dense, kne.TargetScaling(link="auto")])
    y = np.append(COUNTS[1:], 1000).astype("float32")  # So that no fitted mean is capped.
    x = np.vstack([X[1:], np.zeros((1, 3), "float32")])
    kne.adapt(model, x, y)
    model.compile(keras.optimizers.SGD(0.1 / float(y.std() * y.mean())), "mse")
    for _ in range(150):
        model.train_on_batch(x, y)
    oracle = PoissonRegressor(alpha=0, tol=1e-8).fit(x, y)
    np.testing.assert_allclose(values(dense.kernel)[:, 0], oracle.coef_, atol=0.01)


def test_tabm_stops_short_of_certainty_and_keeps_a_rare_class_rare():
    keras.utils.set_random_seed(0)
    layer = kne.TabM(1, activation="sigmoid", hidden_dims=[], label_smoothing=0.2)
    model = keras.Sequential([keras.Input((2,)), layer])
    model.compile(keras.optimizers.Adam(0.05), "binary_crossentropy")
    y = (np.arange(1000) < 100).astype("float32")
    x = np.stack([y, 1 - y], axis=1)
    for _ in range(150):
        model.train_on_batch(x, y)
    # There, (p - y) + 0.2 * (p - 0.1) is 0.
    np.testing.assert_allclose(model.predict_on_batch(x)[:, 0], (y + 0.02) / 1.2, atol=0.02)
    assert after_tabm(COUNTS).layers[0].get_config()["label_smoothing"] == 0.005
