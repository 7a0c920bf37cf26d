"""The fused steps give what Keras's own do."""

from unittest import mock

import keras
import numpy as np
import pytest

from keras_numembed import internals
from keras_numembed.tabular.backbones.batch_normalization import BatchNormalization
from keras_numembed.training.optimization import make_optimizer
from keras_numembed.training.settings import Settings
from tests.helpers import values

pytestmark = pytest.mark.every_backend


@pytest.mark.skipif(keras.backend.backend() == "jax", reason="XLA fuses Keras's own")
@pytest.mark.parametrize("weight_decay", [0, 0.3])
def test_weights_moments_and_averages_match(weight_decay):
    def run():
        rng = np.random.default_rng(0)
        shapes = [("kernel", (20, 16)), ("bias", (16,)), ("kernel", (16, 1))]
        weights = [keras.Variable(rng.normal(size=s).astype("f"), name=n) for n, s in shapes]
        settings = Settings(learning_rate=0.1, weight_decay=weight_decay, ema_momentum=0.9)
        optimizer = make_optimizer(None, settings)
        optimizer.epsilon = 1e-3
        optimizer.build(weights)
        with mock.patch.object(internals, "step_adam", wraps=internals.step_adam) as step:
            for _ in range(3):
                gradients = [rng.normal(0, 0.01, s).astype("f") for _, s in shapes]
                optimizer.apply(list(map(keras.ops.convert_to_tensor, gradients)), weights)
        return [values(one) for one in (*weights, *optimizer.variables)], step.call_count

    fused, fused_calls = run()
    with mock.patch.object(internals, "can_fuse", return_value=False):
        plain, plain_calls = run()
    assert (fused_calls, plain_calls) == (3, 0)
    for found, expected in zip(fused, plain, strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-4 * abs(expected).max())


@pytest.mark.parametrize("rows", [1, 2, 30])
def test_batch_normalization_trains_as_in_keras(rows):
    x = np.random.default_rng(0).normal(3, 2, (rows, 4)).astype("f")

    def run(kind):
        keras.utils.set_random_seed(0)
        model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(5), kind(momentum=0.5)])
        model.compile(keras.optimizers.SGD(0.1), "mse", run_eagerly=True)
        losses = [model.train_on_batch(x, x[:, [0, 1, 2, 3, 3]] ** 2) for _ in range(2)]
        return [losses, model.predict_on_batch(x), *model.get_weights()]

    ours, expected = run(BatchNormalization), run(keras.layers.BatchNormalization)
    for one, other in zip(ours, expected, strict=True):
        np.testing.assert_allclose(one, other, rtol=1e-3, atol=1e-3)
