"""The weighted mean of whole models' predictions."""

from collections.abc import Sequence

import keras
from keras import ops

from keras_numembed.layers.base.layer import Shape, Tensor, register


@register
class WeightedAverage(keras.layers.Average):
    """Keras's `Average`, with a share for each input. The first starts with all."""

    def build(self, input_shape: Sequence[Shape]) -> None:
        super().build(input_shape)
        self.shares = self.add_weight(
            name="shares", shape=(1, len(input_shape)), initializer="identity", trainable=False
        )

    def call(self, inputs: Sequence[Tensor]) -> Tensor:
        return ops.sum(ops.stack(inputs, axis=-1) * self.shares, axis=-1)
