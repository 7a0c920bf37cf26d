"""The hidden layers of many separate MLPs, run side by side."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_numembed.layers.base.layer import BaseLayer, Shape, Tensor, by_feature, register
from keras_numembed.layers.nlinear import NLinear

MAX_BLOCKS = 3
_SETTINGS = {"num_blocks": MAX_BLOCKS, "dropout": 0, "dropout_blocks": 1}
_NOTED_SETTINGS = ("learning_rate", "weight_decay", "sigma", "fine_sigma")


@register
class PackedMLP(BaseLayer):
    """One MLP for each member of a pack, with that member's own depth and dropout.

    The settings are weights and not shapes, so one compiled step trains any members. All of them
    compare their rates with the same random numbers, so none depends on who else is in the pack.

    Args:
        block_dim: The width of the blocks.
        feature_widths, strength: As in `FeatureDropout`.

    Attributes:
        settings: Each member's, by name. They include those that it was trained with.

    Shapes:
        (rows, members, width) to (rows, members, block_dim).
    """

    def __init__(
        self,
        block_dim: int,
        *,
        feature_widths: Sequence[int],
        strength: float | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.block_dim, self.strength = block_dim, strength
        self.feature_widths = tuple(map(int, feature_widths))
        self.blocks = [
            NLinear(block_dim, name=f"block_{number + 1}", dtype=self.dtype_policy)
            for number in range(MAX_BLOCKS)
        ]
        self.seed_generator = keras.random.SeedGenerator()

    def build(self, input_shape: Shape) -> None:
        for block in self.blocks:
            block.build(input_shape)
            input_shape = block.compute_output_shape(input_shape)
        self.settings = {
            name: self.add_weight(
                name=name,
                shape=input_shape[1:2],
                initializer=keras.initializers.Constant(value),
                trainable=False,
                dtype="float32",
                autocast=False,
            )
            for name, value in (_SETTINGS | dict.fromkeys(_NOTED_SETTINGS, 0)).items()
        }

    def call(self, inputs: Tensor, training: bool = False) -> Tensor:
        return by_feature(lambda x: self._run(x, training), inputs)

    def _run(self, x: Tensor, training: bool) -> Tensor:
        """x is (members, rows, width) throughout, so that each block is one batched product."""
        depth, rate, last = (ops.reshape(self.settings[name], (-1, 1, 1)) for name in _SETTINGS)
        if training and self.strength:
            owners = np.arange(len(self.feature_widths), dtype="int32").repeat(self.feature_widths)
            draws = ops.take(self._draw(x, len(self.feature_widths)), owners, axis=1)
            x = x * ops.cast(_mask(rate * self.strength, draws), x.dtype)
        for number, block in enumerate(self.blocks):
            kernel, bias = (ops.cast(one, x.dtype) for one in (block.kernel, block.bias))
            y = ops.relu(ops.matmul(x, kernel) + ops.expand_dims(bias, 1))
            is_used = factor = ops.cast(depth > number, "float32")
            if training:
                own_rate = rate * ops.cast(depth - last <= number, "float32")
                factor = _mask(own_rate, self._draw(x, self.block_dim), is_used)
            y = y * ops.cast(factor, x.dtype)
            x = y + x * ops.cast(1 - is_used, x.dtype) if number else y
        return x

    def _draw(self, x: Tensor, width: int) -> Tensor:
        shape = (ops.shape(x)[1], width)
        return keras.random.uniform(shape, dtype="float32", seed=self.seed_generator)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return (*input_shape[:-1], self.block_dim)


def _mask(rate: Tensor, draws: Tensor, scale: Tensor = 1.0) -> Tensor:
    """Returns dropout's factors. On a CPU, rounding is faster than comparing and casting."""
    return ops.ceil(draws - rate) * (scale / (1 - rate))
