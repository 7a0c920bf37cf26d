"""What `train` takes from `compile` and `fit`, and what it says of the user's choices."""

import functools
import itertools

import keras
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss, mean_absolute_error, roc_auc_score

import keras_numembed as kne
from keras_numembed.training import callbacks, fitting
from keras_numembed.training.metrics import direction_of
from tests.helpers import table, values

X, Y = table(512)
QUICK = {"learning_rate": 0.03, "epochs": 8, "verbose": 0}
FROZEN = {"learning_rate": 1e-12, "epochs": 1, "verbose": 0}


def small(**options):
    return kne.build_mlp(3, **{"embedding": "L", "hidden_dims": [16], "dropout": 0, **options})


def linear(units=1, activation=None):
    return keras.Sequential([keras.Input((3,)), keras.layers.Dense(units, activation)])


def test_any_loss_and_optimizer_train_as_in_fit():
    ours, theirs = linear(), linear()
    theirs.set_weights(ours.get_weights())
    options = {
        "validation_split": 0.25,
        "shuffle": False,
        "batch_size": 64,
        "epochs": 2,
        "verbose": 0,
    }
    found = kne.train(ours, X, Y, loss="huber", optimizer=keras.optimizers.SGD(0.1), **options)
    theirs.compile(keras.optimizers.SGD(0.1), "huber")
    expected = theirs.fit(X, Y[:, None], **options)
    for name in ("loss", "val_loss"):
        np.testing.assert_allclose(found.history[name], expected.history[name], rtol=1e-5)


def test_class_weight_takes_the_users_labels_and_spares_the_validation_rows():
    labels = np.where(Y > 1, "rare", "common")
    model = kne.build_mlp(kne.Schema.infer(X, labels), embedding="L", hidden_dims=[4], dropout=0)
    logs = kne.train(
        model, X, labels, validation_data=(X, labels), class_weight={"rare": 9}, **FROZEN
    )
    predicted = model.predict(X, verbose=0)
    weighted = log_loss(labels, predicted, sample_weight=np.where(Y > 1, 9, 1))
    assert logs.history["loss"][0] == pytest.approx(weighted, rel=1e-4)
    assert logs.history["val_loss"][0] == pytest.approx(log_loss(labels, predicted), rel=1e-4)


def test_a_keras_loss_gets_classes_in_its_own_form():
    codes = np.digitize(Y, [0, 1])
    for loss, y in itertools.product(("", "sparse_"), (codes, np.eye(3)[codes])):
        model = linear(3, "softmax")
        found = kne.train(model, X, y, loss=f"{loss}categorical_crossentropy", **FROZEN).history
        assert found["loss"][0] == pytest.approx(log_loss(codes, values(model(X))), rel=1e-4)


@pytest.mark.parametrize("loss", ["absolute_error", "poisson", "gamma", "tweedie"])
def test_a_head_starts_at_the_base_rate_and_learns_in_the_targets_units(loss):
    y, model = 1e4 * np.exp(X[:, 0] / 2), small(loss=loss)
    kne.adapt(model, X, y)
    base = np.median(y) if loss == "absolute_error" else y.mean()
    np.testing.assert_allclose(model.predict(X, verbose=0), base, rtol=0.01)
    kne.train(model, X, y, **QUICK)
    assert mean_absolute_error(y, model.predict(X, verbose=0)) < 0.2 * y.std()


@pytest.mark.parametrize(
    ("built_for", "arguments", "message"),
    [
        ("poisson", {"y": np.where(Y > 0, 1, -2.5)}, "0 or more. Received: -2.5"),
        ("gamma", {"y": np.where(Y > 0, 1.5, 0)}, "above 0. Received: 0"),
        (None, {"loss": "quantile"}, "give `loss=` to its builder"),
        (None, {"loss": "mean_square"}, "`loss` must be.*'mean_square'"),
        (None, {"class_weight": {0: 2}}, "`class_weight` is for"),
        (None, {"optimizer": keras.optimizers.SGD(), "learning_rate": 1.0}, "on the `optimizer`"),
        (None, {"time_limit": -1}, "`time_limit`"),
    ],
)
def test_refusals(built_for, arguments, message):
    with pytest.raises(ValueError, match=message):
        kne.train(small(loss=built_for), **{"x": X, "y": Y, "epochs": 1, **arguments})


def test_rare_positives_do_not_restore_the_first_epoch():
    x = table(2000, 8)[0]
    y = np.random.default_rng(0).random(2000) < 1 / (1 + np.exp(5.3 - 1.5 * abs(x[:, 0])))
    model = kne.build_mlp(8, task="binary", hidden_dims=[32])
    history = kne.train(model, x, y, validation_data=(x, y), epochs=20, verbose=0)
    predicted = model.predict(x, verbose=0)
    assert log_loss(y, predicted) == pytest.approx(min(history.history["val_loss"]), rel=1e-4)
    assert roc_auc_score(y, predicted) > 0.7


@pytest.mark.parametrize("metric", ["AUC", keras.metrics.AUC(name="auc_7")])
def test_a_metric_gets_probabilities_and_is_found_under_any_spelling(metric, tmp_path):
    model, y = linear(), X[:, 0] > 2
    options = {"from_logits": True, "metrics": [metric], "monitor": "val_auc"}
    history = kne.train(model, X, y, validation_data=(X, y), **options, **QUICK).history
    assert max(history["val_auc"]) == pytest.approx(roc_auc_score(y, values(model(X))), abs=0.02)
    model.save(tmp_path / "model.keras")
    assert keras.saving.load_model(tmp_path / "model.keras").evaluate(X, y, verbose=0)[-1] > 0.5


def test_a_direction_comes_from_the_metric_and_not_from_its_name():
    metrics = [keras.metrics.Recall(name="error_catcher"), "binary_accuracy", "mae"]
    assert direction_of("val_error_catcher", None, metrics) == "max"
    assert direction_of("val_binary_accuracy", None, metrics) == "max"
    assert direction_of("val_price_mae", None, metrics) == "min"
    with pytest.raises(ValueError, match="`mode` must say"):
        direction_of("val_false_accept_rate", None, metrics)


@pytest.mark.parametrize("dtype", [int, float])
def test_zeros_and_ones_are_classes_in_any_dtype(dtype):
    model, y = linear(), (Y > 0).astype(dtype)
    loss = kne.train(model, X, y, from_logits=True, **FROZEN).history["loss"][0]
    assert kne.train(model, X, y, **FROZEN).history["loss"][0] == pytest.approx(loss)


@pytest.mark.parametrize("task", ["binary", "multilabel", None])
def test_each_of_several_sigmoids_has_its_own_loss(task):
    model, y = linear(3, "sigmoid"), X > 0
    loss = kne.train(model, X, y, task=task, **FROZEN).history["loss"][0]
    assert loss == pytest.approx(log_loss(y.ravel(), values(model(X)).ravel()), rel=1e-4)


def test_the_clock_ends_training(monkeypatch):
    clock, rates = [0.0], []
    monkeypatch.setattr(callbacks.time, "monotonic", lambda: clock[0])
    monkeypatch.setattr(fitting, "Deadline", functools.partial(callbacks.Deadline, min_steps=1))

    class Tick(keras.callbacks.Callback):
        def on_epoch_begin(self, epoch, logs=None):
            clock[0] += 1
            rates.append(float(values(self.model.optimizer.learning_rate)))

    assert len(kne.train(small(), X, Y, time_limit=2.5, callbacks=[Tick()], verbose=0).epoch) == 3
    rates.clear()
    recipe = kne.Recipe(backbone="mlp", backbone_options={"hidden_dims": [4]}, time_limit=6.5)
    model = recipe.build(kne.Schema.infer(X, Y))
    options = {"steps_per_epoch": 2, "patience": None, "callbacks": [Tick()], "verbose": 0}
    recipe.train(model, X, Y, validation_data=(X, Y), **options)
    assert rates == [pytest.approx(5e-3 * min(len(X) / 256, 1))] * 7


def test_one_target_leaves_another_outputs_scaling_alone():
    inputs = keras.Input((3,))
    first, second = kne.TargetScaling(name="first"), kne.TargetScaling(name="second")
    model = keras.Model(inputs, [one(keras.layers.Dense(1)(inputs)) for one in (first, second)])
    second.adapt(Y + 1000)
    kne.adapt(model, X, Y)
    assert values(first.mean) + 1000 == pytest.approx(values(second.mean))
    history = kne.train(model, X, [Y, Y + 1000], loss={"second": "mae"}, **QUICK).history
    assert history["first_rmse"][-1] < history["first_rmse"][0] and history["second_rmse"][-1] < 2


def test_misaligned_rows_and_a_reordered_validation_stream():
    frame, y = pd.DataFrame(X, columns=list("abc")), pd.Series(Y)
    with pytest.raises(ValueError, match="`y` has the index of `x` in another order"):
        kne.train(small(), frame, y[::-1], **FROZEN)
    with pytest.raises(ValueError, match="`y` has the index of `x` in another order"):
        kne.NumEmbedRegressor(max_steps=1, verbose=0).fit(frame, y[::-1])
    with pytest.raises(ValueError, match="`validation_data` must have the training columns"):
        kne.train(small(), frame, y, validation_data=[(frame[list("cba")], y)])
