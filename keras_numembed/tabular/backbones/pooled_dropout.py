"""Dropout that draws few random numbers."""

from typing import Any

import keras
import numpy as np
from keras import ops

from keras_numembed.arguments import check_rate
from keras_numembed.layers.base.layer import BaseLayer, Shape, Tensor, register

_POOL_SIZE = 64


@register
class PooledDropout(BaseLayer):
    """Dropout in which each vector picks its mask from a pool of 64, drawn anew in each step.

    Each vector's mask has the same distribution as in `keras.layers.Dropout`, so the expected
    loss and gradient are the same. On a CPU, a mask for every row and member would cost a large
    part of TabM's step.

    Args:
        rate: The share of the values to drop, or one for each member.

    Shapes:
        (..., width), or with several rates (rows, members, width), unchanged.
    """

    _seed: int | None = None

    def __init__(self, rate: Any, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.rate = (
            [check_rate("rate", one) for one in rate] if np.ndim(rate) else check_rate("rate", rate)
        )
        self.seed_generator = keras.random.SeedGenerator(self._seed)

    def call(self, inputs: Tensor, training: bool = False) -> Tensor:
        if not training:
            return inputs
        return self._drop(inputs, self.rate, self._draw_pool(inputs.shape[-1]))

    def _draw_pool(self, width: int) -> Tensor:
        return keras.random.uniform((_POOL_SIZE, width), dtype="float32", seed=self.seed_generator)

    def _drop(self, inputs: Tensor, rate: Any, draws: Tensor) -> Tensor:
        # Each member's rate has its own part of the pool, from the same draws.
        rates = np.reshape(rate, (-1, 1, 1)).astype("float32")
        pool = ops.divide(ops.cast(ops.greater_equal(draws, rates), "float32"), 1 - rates)
        pool = ops.cast(ops.reshape(pool, (-1, inputs.shape[-1])), inputs.dtype)
        seed = self.seed_generator
        picks = keras.random.uniform(ops.shape(inputs)[:-1], dtype="float32", seed=seed)
        starts = np.arange(len(rates), dtype="int32") * _POOL_SIZE
        return inputs * ops.take(
            pool, ops.add(ops.cast(picks * _POOL_SIZE, "int32"), starts), axis=0
        )

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape
