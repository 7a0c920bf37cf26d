"""What an output means comes from its layers and its loss, never from a name or an attribute."""

from unittest import mock

import keras
import numpy as np
import pytest
from sklearn.metrics import log_loss

import keras_numembed as kne
from tests.helpers import table, values

X, Y = table(64)
FROZEN = {"learning_rate": 1e-12, "epochs": 1, "verbose": 0}


def linear(units=1, activation=None):
    return keras.Sequential([keras.Input((3,)), keras.layers.Dense(units, activation)])


def test_the_name_of_a_loss_does_not_matter():
    def acceleration_loss(y, predicted):
        return keras.ops.mean(keras.ops.square(y - predicted), axis=-1)

    def mine(y, logits):
        return keras.losses.sparse_categorical_crossentropy(y, logits, from_logits=True)

    model = linear(2)
    logs = kne.train(model, X, X[:, :2], loss=acceleration_loss, **FROZEN).history
    assert logs["loss"][0] == pytest.approx(np.mean((values(model(X)) - X[:, :2]) ** 2), 1e-4)
    assert "rmse" in logs
    assert (
        "accuracy" in kne.train(linear(3), X, np.digitize(Y, [0, 1]), loss=mine, **FROZEN).history
    )


def test_the_attributes_of_a_users_layer_do_not_matter():
    class Mine(keras.layers.Dense):
        blend = decoding = 0.5
        reads_target = keeps_values = averages_members = True
        loss_name = "poisson"

    model = keras.Sequential([keras.Input((3,)), Mine(1)])
    assert "rmse" in kne.train(model, X, Y, validation_data=(X, Y), **FROZEN).history


@pytest.mark.filterwarnings("error::UserWarning")
def test_what_was_compiled_is_kept_unless_another_is_given():
    model, optimizer = linear(1, "sigmoid"), keras.optimizers.SGD(0.0)
    loss = keras.losses.BinaryCrossentropy(label_smoothing=0.2)
    model.compile(optimizer, loss, metrics=["AUC"], weighted_metrics=["accuracy", "mae"])
    for _ in range(2):  # The second time, it is `train` that has compiled them.
        logs = kne.train(model, X, Y > 0, epochs=1, verbose=0).history
        assert model.optimizer is optimizer and set(logs) == {"loss", "accuracy", "AUC", "mae"}
        assert logs["loss"][0] == pytest.approx(
            float(loss((Y > 0)[:, None], values(model(X)))), rel=1e-4
        )
    logs = kne.train(model, X, Y > 0, loss="bce", metrics=[], **FROZEN).history
    assert logs["loss"][0] == pytest.approx(log_loss(Y > 0, values(model(X))), rel=1e-4)
    assert set(logs) == {"loss", "accuracy"} and isinstance(model.optimizer, keras.optimizers.SGD)
    assert values(model.optimizer.learning_rate) == np.float32(1e-12)


def test_a_compiled_absolute_error_gives_the_median():
    y, model = np.where(np.arange(64) % 4, 0.0, 8.0), linear()
    model.compile(keras.optimizers.Adam(0.05), "mae")
    kne.train(model, X, y, epochs=40, verbose=0)
    assert abs(values(model(X)).mean()) < 0.3 < y.mean()


def test_fit_reads_class_weight_as_train_does():
    labels = 1 + (Y > 0.5)
    model = kne.build_mlp(kne.Schema.infer(X, labels), embedding=None, hidden_dims=[])
    kne.adapt(model, X, labels)
    model.compile(keras.optimizers.SGD(0.0), "binary_crossentropy")
    for wrong in ({0: 1, 1: 9}, {1: 9, 0: 1}):
        with pytest.raises(ValueError, match=r"keys are among \[1, 2\]"):
            model.fit(X, labels, class_weight=wrong)
    weighted = model.evaluate(X, labels, sample_weight=np.where(labels == 1, 9, 1), verbose=0)
    found = model.fit(X, labels, class_weight={1: 9}, verbose=0).history["loss"][0]
    assert found == pytest.approx(weighted, rel=1e-4)


def test_more_training_on_a_narrow_target_keeps_the_range_of_predictions():
    sizes = {"num_members": 2, "num_blocks": 1, "block_dim": 8}
    model, y = (
        kne.build_tabm(3, embedding=None, normalization=None, blend=True, **sizes),
        10 * X[:, 0],
    )
    kne.train(model, X, y, learning_rate=0.1, batch_size=4, epochs=3, verbose=0)
    before, narrow = values(model(X)), abs(y) < 2
    kne.train(model, X[narrow], y[narrow], **FROZEN)
    np.testing.assert_allclose(values(model(X)), before, atol=1e-4)
    assert before.max() > 10


@pytest.mark.parametrize("optimizer", [None, "sgd"])
def test_after_loading_still_only_kernels_decay(optimizer, tmp_path):
    model = linear()
    model.layers[0].bias.assign([1.0])
    kne.train(model, X, Y, optimizer=optimizer, weight_decay=0.1, **FROZEN)
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    loaded.optimizer.set_weights([0 * values(one) for one in loaded.optimizer.variables])
    loaded.optimizer.learning_rate = 1.0
    weights = loaded.trainable_weights
    loaded.optimizer.apply([keras.ops.zeros(weight.shape) for weight in weights], weights)
    np.testing.assert_allclose(values(weights[0]), 0.9 * model.get_weights()[0], rtol=1e-5)
    assert values(weights[1]).item() == pytest.approx(1)


@pytest.mark.filterwarnings("error:The structure")
@pytest.mark.parametrize("form", ["list", "tuple", "dataset"])
def test_several_inputs_in_order(form):
    inputs = [keras.Input((3,)), keras.Input((2,))]
    model = keras.Model(inputs, keras.layers.Dense(1)(keras.layers.concatenate(inputs)))
    x = [X, X[:, :2]] if form == "list" else (X, X[:, :2])
    rows, validation = ([[(x, Y)]], [(x, Y)] * 2) if form == "dataset" else ([x, Y], (x, Y))
    logs = kne.train(model, *rows, validation_data=validation, **FROZEN).history
    expected = np.sqrt(np.mean((values(model(list(x)))[:, 0] - Y) ** 2))
    assert logs["val_rmse"][0] == pytest.approx(expected, rel=1e-4)


def test_several_outputs_in_a_tuple():
    inputs = keras.Input((3,))
    model = keras.Model(inputs, tuple(keras.layers.Dense(1, name=name)(inputs) for name in "ab"))
    x, y = X, (Y, Y + 100)
    logs = kne.train(model, x, y, validation_data=(x, y), **FROZEN).history
    assert logs["val_a_rmse"][0] < 10 < logs["val_b_rmse"][0]


def test_a_logger_that_wraps_fit_can_add_its_callback():
    fit, seen = keras.Model.fit, []

    def logged(self, *args, callbacks, **kwargs):
        logger = keras.callbacks.LambdaCallback(on_epoch_end=lambda _, logs: seen.append(logs))
        return fit(self, *args, callbacks=[*callbacks, logger], **kwargs)

    with mock.patch.object(keras.Model, "fit", logged):
        kne.train(linear(), X, Y, **FROZEN)
    assert "loss" in seen[0]
