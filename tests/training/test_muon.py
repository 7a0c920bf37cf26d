"""The `Muon` optimizer."""

import keras
import numpy as np
import pytest

import keras_numembed as kne
from keras_numembed.training.muon import find_hidden_matrices, orthogonalize
from tests.helpers import values

Dense = keras.layers.Dense


@pytest.mark.parametrize("shape", [(20, 50), (50, 20)])
@pytest.mark.parametrize("unit", [1e-15, 1, 1e25])
def test_it_keeps_the_singular_vectors_and_levels_the_values(shape, unit):
    matrix = np.random.default_rng(0).normal(size=shape).astype("float32")
    left, _, right = np.linalg.svd(matrix, full_matrices=False)
    found = left.T @ values(orthogonalize(keras.ops.convert_to_tensor(matrix * unit))) @ right.T
    np.testing.assert_allclose(found, np.diag(np.diag(found)), atol=1e-4)
    assert np.diag(found).min() > 0.6 and np.diag(found).max() < 1.25


def test_heads_and_lookups_are_no_hidden_matrices():
    numbers, words = keras.Input((20,)), keras.Input((), dtype="int32")
    joined = keras.layers.concatenate([numbers, keras.layers.Embedding(50, 16)(words)])
    x = Dense(32, name="second")(Dense(32, name="first")(joined))

    def hidden(*outputs):
        variables = keras.Model([numbers, words], outputs).trainable_variables
        return [variables[i].path.split("/")[-2] for i in find_hidden_matrices(variables)]

    assert hidden(Dense(26)(x)) == hidden(Dense(26)(x), Dense(18)(x)) == ["first", "second"]
    assert hidden(kne.TabM(26, hidden_dims=[16])(x)) == ["first", "second", "dense_1"]


@pytest.mark.every_backend
@pytest.mark.parametrize("name", ["bias", "kernel"])
def test_it_follows_the_schedule_free_formulas(name):
    """The oracle keeps the two sequences of Defazio et al., where `Muon` keeps their difference."""
    weight, optimizer = keras.Variable([1.0], name=name), kne.Muon(learning_rate=0.03)
    stepping = average = 1.0
    square = 0.0
    for step, gradient in enumerate(np.random.default_rng(0).normal(1, 2, 300) * 1e-9, 1):
        optimizer.apply([keras.ops.ones(1) * float(gradient)], [weight])
        fall = min(256 / step, 1) ** 0.5
        rate, square = 0.03 * min(step / 24, 1) * fall, 0.999 * square + 0.001 * gradient**2
        decay = 0.6 * fall * stepping * (name == "kernel")
        stepping -= rate * (gradient / (square / (1 - 0.999**step)) ** 0.5 + decay)
        average += (stepping - average) * 9 / (step + 8)
        assert values(weight).item() == pytest.approx(0.1 * stepping + 0.9 * average, abs=1e-3)
    optimizer._move_to_average([weight])
    assert values(weight).item() == pytest.approx(average, abs=1e-3)
    assert abs(stepping - average) > 0.05


@pytest.mark.every_backend
def test_a_saved_model_resumes_as_if_it_had_not_stopped(tmp_path):
    x = np.random.default_rng(0).normal(size=(32, 16)).astype("float32")
    model = keras.Sequential([keras.Input((16,)), Dense(16, bias_initializer="ones"), Dense(1)])
    model.compile(kne.Muon(8, weight_decay=5.0, clipnorm=1.0), "mse")
    model.train_on_batch(x, x[:, :1])
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    assert loaded.optimizer.get_config() == model.optimizer.get_config()
    for one in (model, loaded):
        one.train_on_batch(x, x[:, :1])
    for found, expected in zip(loaded.get_weights(), model.get_weights(), strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-6)
    assert abs(values(loaded.layers[0].bias) - 1).max() <= 3 * 0.012  # Decay would add 0.1.


@pytest.mark.parametrize(
    "wrong", [{"total_steps": 0}, {"learning_rate": -1}, {"weight_decay": "1"}]
)
def test_bad_arguments_are_named(wrong):
    with pytest.raises(ValueError, match=next(iter(wrong))):
        kne.Muon(**wrong)
