"""`Muon` under Keras's `fit` and its stock callbacks."""

import keras
import numpy as np
import pytest
from keras import callbacks

import keras_numembed as kne
from tests.helpers import table, values

X, Y = table(512)
Y = Y.astype("float32")
ROWS = {"batch_size": 64, "verbose": 0}
VALIDATED = {**ROWS, "validation_data": (X[:64], Y[:64])}


def network(optimizer=None, **first):
    keras.utils.set_random_seed(0)
    dense = keras.layers.Dense
    layers = [keras.Input((3,)), dense(16, "relu", **first), dense(16, "relu"), dense(1)]
    model = keras.Sequential(layers)
    model.compile(optimizer or kne.Muon(), "mse")
    return model


def error(model, x=X[:64], y=Y[:64]):
    return float(np.mean((values(model(x))[:, 0] - y) ** 2))


def assert_same_weights(found, expected):
    for one, other in zip(found, expected, strict=True):
        np.testing.assert_allclose(one, other, atol=1e-5)


@pytest.fixture(scope="module")
def shared():
    model = network()
    return model, model.get_weights()


@pytest.fixture
def model(shared):
    """One compiled model, which starts each test from its first weights."""
    model, weights = shared
    model.set_weights(weights)
    model.optimizer.learning_rate = 0.012
    return model


@pytest.mark.every_backend
def test_the_log_a_checkpoint_and_memory_hold_one_model(model, tmp_path):
    path = tmp_path / "model.keras"
    stock = [callbacks.ModelCheckpoint(path), callbacks.EarlyStopping(patience=5)]
    history = model.fit(X, Y, epochs=20, callbacks=stock, **VALIDATED).history
    assert error(model) == pytest.approx(history["val_loss"][-1], rel=1e-4)
    assert error(model) < 0.2 * Y.var()
    assert_same_weights(keras.saving.load_model(path).get_weights(), model.get_weights())


@pytest.mark.every_backend
def test_a_cell_can_be_run_again(model, tmp_path):
    errors = []
    for _ in range(2):
        model.fit(X, Y, epochs=5, **ROWS)
        errors.append(np.mean((model.predict(X, **ROWS)[:, 0] - Y) ** 2))
        model.save(tmp_path / "model.keras")
    assert errors[1] < errors[0] < Y.var()


@pytest.mark.every_backend
def test_weights_that_are_set_are_kept(model):
    first = model.get_weights()
    model.fit(X, Y, epochs=25, **ROWS)
    good, low = model.get_weights(), error(model)
    model.set_weights(first)
    model.fit(X, -Y, epochs=10, **ROWS)
    model.set_weights(good)
    model.fit(X, Y, **ROWS)
    assert error(model) < 1.5 * low

    model.set_weights(nudged := [one * 1.01 for one in model.get_weights()])
    model.optimizer.learning_rate = 0.0
    model.fit(X, Y, **ROWS)
    assert_same_weights(model.get_weights(), nudged)


@pytest.mark.every_backend
def test_a_second_fold_learns_as_the_first_did():
    model = network(kne.Muon(total_steps=160))
    first, ends = model.get_weights(), []
    for _ in range(2):
        model.set_weights(first)
        model.fit(X, Y, epochs=20, shuffle=False, **ROWS)
        ends.append(model.get_weights())
    assert_same_weights(*ends)
    assert error(model) < 0.2 * Y.var()


def test_a_long_fit_still_learns_from_other_rows(model):
    model.fit(X, Y, epochs=125, **ROWS)
    model.fit(X, Y + 1, epochs=15, **ROWS)
    assert error(model, y=Y[:64] + 1) < 0.1


@pytest.mark.every_backend
def test_the_swap_of_averages_changes_nothing_and_can_serve_a_second_model(model):
    first = model.get_weights()
    model.fit(X, Y, epochs=3, shuffle=False, **VALIDATED)
    expected, swap = model.get_weights(), [callbacks.SwapEMAWeights(swap_on_epoch=True)]
    model.set_weights([one * 0 for one in first])
    model.fit(X, Y, callbacks=swap, **VALIDATED)
    model.set_weights(first)
    for one in (model, network(kne.Muon(ema_momentum=0.9, use_ema=True))):
        one.fit(X, Y, epochs=3, shuffle=False, callbacks=swap, **VALIDATED)
        assert_same_weights(one.get_weights(), expected)


@pytest.mark.every_backend
def test_a_fit_of_no_epoch_changes_nothing():
    model = network()
    before = model.get_weights()
    model.fit(X, Y, initial_epoch=3, epochs=3, **ROWS)
    assert_same_weights(model.get_weights(), before)


@pytest.mark.every_backend
def test_a_plateau_lowers_the_rate():
    model = network(kne.Muon(total_steps=24))
    plateau = callbacks.ReduceLROnPlateau("loss", factor=0.5, patience=1, min_delta=1e9)
    history = model.fit(X, Y, epochs=3, callbacks=[plateau], **ROWS).history
    np.testing.assert_allclose(history["learning_rate"], [0.012, 0.012, 0.006], rtol=1e-5)


@pytest.mark.every_backend
def test_accumulated_batches_make_the_steps_of_one_large_batch():
    large = network(kne.Muon(total_steps=16))
    large.fit(X, Y, epochs=2, shuffle=False, **ROWS)
    small = network(kne.Muon(total_steps=128, gradient_accumulation_steps=8))
    small.fit(X, Y, epochs=2, shuffle=False, batch_size=8, verbose=0)
    assert error(small) == pytest.approx(error(large), rel=1e-3)


@pytest.mark.every_backend
@pytest.mark.parametrize("route", ["Muon", "train"])
def test_an_orthogonal_kernel_steps_as_its_copy_does(route):
    """On PyTorch it is not contiguous in memory."""
    orthogonal = network(kernel_initializer="orthogonal")
    copy = network()
    copy.set_weights([np.ascontiguousarray(one) for one in orthogonal.get_weights()])
    for model in (orthogonal, copy):
        if route == "train":
            model.compile("adam")
            kne.train(model, X, Y, epochs=2, shuffle=False, verbose=0)
        else:
            model.fit(X, Y, shuffle=False, **ROWS)
    assert_same_weights(orthogonal.get_weights(), copy.get_weights())


@pytest.mark.every_backend
def test_repeated_rows_of_a_lookup_add_their_gradients():
    codes, ends = np.arange(512) % 5, []
    for layer, x in [
        (keras.layers.Embedding(5, 1), codes),
        (keras.layers.Dense(1, use_bias=False), np.eye(5, dtype="float32")[codes]),
    ]:
        model = keras.Sequential([keras.Input(x.shape[1:]), layer])
        model.set_weights([np.zeros((5, 1))])
        model.compile(kne.Muon(weight_decay=0), "mse")
        model.fit(x, Y, shuffle=False, **ROWS)
        ends.append(model.get_weights())
    assert_same_weights(*ends)
