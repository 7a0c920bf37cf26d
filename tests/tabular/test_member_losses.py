"""Each member's gradient: exact in a `TableModel`, and sound in any other model."""

import keras
import numpy as np
import pytest
from scipy.special import expit
from sklearn.metrics import r2_score

import keras_numembed as kne
from keras_numembed.backends import copy_to_numpy
from tests.helpers import values
from tests.stack import FRAME, Subclassed, X, Y, head, infer, sequential
from tests.tabular.test_tabm import members_of

WEIGHT = np.linspace(0, 2, 512)


def range_of_errors(y, found):
    """A loss that compares the rows with each other."""
    errors = keras.ops.reshape(y, (-1,)) - found[:, 0]
    return keras.ops.max(errors) - keras.ops.min(errors)


@pytest.mark.parametrize(
    ("make", "loss", "oracle"),
    [
        pytest.param(
            sequential, "mae", lambda e: np.mean(abs(e) * WEIGHT), marks=pytest.mark.every_backend
        ),
        (sequential, range_of_errors, lambda e: np.ptp(e) * WEIGHT.mean()),
        (Subclassed, keras.losses.MeanSquaredError("sum"), lambda e: np.sum(e**2 * WEIGHT)),
    ],
)
def test_a_wrapped_model_trains_on_the_mean_of_its_members_losses(make, loss, oracle):
    layer = head(hidden_dims=[6], dropout=0)
    model = kne.TableModel.wrap(make(layer, kne.TargetScaling()), infer())
    kne.adapt(model, FRAME, Y)
    model.compile(keras.optimizers.SGD(1.0), loss, metrics=["mse"])
    members, bias = members_of(layer, X)[..., 0] * Y.std() + Y.mean(), values(layer.weights[-1])
    logs = model.train_on_batch(FRAME, Y, WEIGHT, return_dict=True)

    errors = (Y[:, None] - members).astype(float).T
    assert logs["loss"] == pytest.approx(np.mean([oracle(one) for one in errors]), rel=1e-4)
    assert logs["mse"] == pytest.approx(np.mean(errors.mean(axis=0) ** 2), rel=1e-4)
    slopes = [(oracle(one - 1e-6 * Y.std()) - oracle(one)) / 1e-6 / 4 for one in errors]
    np.testing.assert_allclose((bias - values(layer.weights[-1]))[:, 0], slopes, 1e-3, 1e-4)


def test_members_that_are_joined_with_an_offset_still_learn():
    table = keras.Input((2,))
    model = kne.TableModel.wrap(keras.Model(table, head()(table) + table[:, 1:]), infer())
    model.compile(kne.Muon(), "mse")
    model.fit(FRAME, Y, epochs=8, verbose=0)
    assert r2_score(Y, model.predict(FRAME, verbose=0)) > 0.8


@pytest.mark.parametrize("is_built", [False, True])
def test_smoothing_pulls_each_member_towards_the_base_rate(is_built):
    y, options = (Y > 2).astype("float32"), {"num_members": 4, "dropout": 0}
    if is_built:
        model = kne.build_tabm(2, task="binary", embedding=None, normalization=None, **options)
        model.get_layer("mean").label_smoothing, layer = 0.2, model.get_layer("head")
        members = values(keras.Model(model.input, model.get_layer("mean").input)(X))[..., 0]
    else:
        layer = head(1, "sigmoid", hidden_dims=[6], label_smoothing=0.2, **options)
        model = kne.TableModel.wrap(sequential(layer), infer(y > 0))
        members = expit(members_of(layer, X))[..., 0]
    model.compile(keras.optimizers.SGD(1.0), "binary_crossentropy")
    bias = values(layer.weights[-1])
    model.train_on_batch(X if is_built else FRAME, y)
    expected = (members - y[:, None] + 0.2 * (members - members.mean())).mean(axis=0) / 4
    np.testing.assert_allclose((bias - values(layer.weights[-1]))[:, 0], expected, atol=1e-5)


@pytest.mark.every_backend
def test_a_stock_model_learns_from_batches_of_one():
    model, y = sequential(head()), X[:, 0] - X[:, 1]
    model.compile(kne.Muon(), "mse")
    model.fit(X, y, batch_size=1, verbose=0)
    assert r2_score(y, values(model(X))) > 0.8


@pytest.mark.every_backend
@pytest.mark.parametrize(("activation", "loss"), [(None, "mse"), ("sigmoid", "bce")])
def test_rows_of_weight_zero_change_nothing(activation, loss):
    model = sequential(head(1, activation, label_smoothing=0.1))
    model.compile(keras.optimizers.SGD(1.0), loss)
    first, ends = list(map(copy_to_numpy, model.variables)), []
    weight, y = (np.arange(512) % 2).astype("float32"), (Y > 1).astype("float32")
    for x in (X, np.where(weight[:, None], X, X * -3 + 5)):
        for variable, value in zip(model.variables, first, strict=True):
            variable.assign(value)  # The seeds too.
        model.train_on_batch(x, y, weight)
        ends.append(model.get_weights())
    for found, expected in zip(*ends, strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-6)
