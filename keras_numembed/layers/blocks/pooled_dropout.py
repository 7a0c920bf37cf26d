"""Dropout that draws few random numbers."""

from typing import Any

import keras
from keras import ops

from keras_numembed.arguments import check_rate
from keras_numembed.layers.base import ConfiguredLayer, Shape, Tensor, register

_POOL_SIZE = 64


@register
class PooledDropout(ConfiguredLayer):
    """Dropout in which each vector picks its mask from a pool of 64, drawn anew in each step.

    Each vector's mask has the same distribution as in `keras.layers.Dropout`, so the expected
    loss and gradient are the same. On a CPU, a mask for every row and member would cost a large
    part of TabM's step.

    Args:
        rate: The share of the values to drop.

    Shapes:
        (..., width), unchanged.
    """

    def __init__(self, rate: float, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.rate = check_rate("rate", rate)
        self.seed_generator = keras.random.SeedGenerator()

    def call(self, inputs: Tensor, training: bool = False) -> Tensor:
        if not training:
            return inputs
        seed = self.seed_generator
        draws = keras.random.uniform((_POOL_SIZE, inputs.shape[-1]), dtype="float32", seed=seed)
        pool = ops.cast(draws >= self.rate, inputs.dtype) / (1 - self.rate)
        picks = keras.random.uniform(ops.shape(inputs)[:-1], dtype="float32", seed=seed)
        return inputs * ops.take(pool, ops.cast(picks * _POOL_SIZE, "int32"), axis=0)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape
