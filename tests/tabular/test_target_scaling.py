"""Targets in any units, under Keras's own losses."""

import keras
import numpy as np
import pytest
from sklearn.metrics import r2_score

import keras_numembed as kne
from tests.helpers import values
from tests.stack import FRAME, ROWS, X, Y, features, head, infer, sequential

PRICE, RATE = Y * 2e5 + 1e6, np.cos(2 * X[:, 0]) * 0.02 + 0.1


def fitted(model, y, loss, optimizer=None, epochs=20):
    kne.adapt(model, X, y)
    model.compile(optimizer or kne.Muon(), loss)
    model.fit(X, y, epochs=epochs, **ROWS)
    return model(X)


@pytest.mark.parametrize(
    "loss", [pytest.param("mse", marks=pytest.mark.every_backend), "mae", "huber"]
)
def test_a_price_and_a_rate_are_both_learned(loss):
    y = np.stack([PRICE, RATE], axis=1)
    found = fitted(sequential(features(), head(2), kne.TargetScaling()), y, loss, epochs=30)
    assert r2_score(y, values(found), multioutput="raw_values").min() > 0.8


def test_as_two_outputs_too():
    table, y = keras.Input((2,)), {"price": PRICE, "rate": RATE}
    x = keras.layers.Dense(32, "relu")(keras.layers.Dense(32, "relu")(table))
    model = keras.Model(table, {name: kne.TargetScaling()(keras.layers.Dense(1)(x)) for name in y})
    found = fitted(model, y, dict.fromkeys(y, "mse"))
    assert min(r2_score(y[name], values(found[name])) for name in y) > 0.9


@pytest.mark.parametrize("unit", [1e-8, 1e14])
def test_adam_learns_in_tiny_and_in_huge_units(unit):
    model = sequential(features(), head(), kne.TargetScaling())
    found = fitted(model, Y * unit, "mse", keras.optimizers.Adam(0.01), epochs=10)
    assert r2_score(Y, values(found) / unit) > 0.9


@pytest.mark.every_backend
def test_loss_scaling_skips_few_steps_on_a_price():
    keras.config.set_dtype_policy("mixed_float16")
    model = sequential(features(), head(), kne.TargetScaling())
    assert r2_score(PRICE, values(fitted(model, PRICE, "mse", epochs=6))) > 0.8
    assert values(model.optimizer.inner_optimizer.iterations) >= 44  # Of 48.


def test_a_price_with_no_scaling_is_refused():
    model = kne.TableModel.wrap(sequential(features(), head()))
    model.compile(kne.Muon(), "mse")
    with pytest.raises(ValueError, match=r"End the model with `TargetScaling\(\)`"):
        model.fit(FRAME, PRICE)
    assert not model.layers[1].is_adapted


def test_the_inner_model_of_an_adapted_wrapper_learns_both_columns_too():
    y, model = np.stack([PRICE, RATE], axis=1), sequential(features(), head(2), kne.TargetScaling())
    kne.adapt(kne.TableModel.wrap(model, infer(y)), FRAME, y)
    model.compile(kne.Muon(), "mse")
    model.fit(X, y, epochs=20, **ROWS)
    assert r2_score(y, values(model(X)), multioutput="raw_values").min() > 0.8
