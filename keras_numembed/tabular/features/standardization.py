"""Scaling features to zero mean and unit variance."""

import numpy as np
from keras import ops

from keras_numembed.layers.base.layer import Tensor, register
from keras_numembed.layers.base.rescaling import MomentLayer


@register
class Standardization(MomentLayer):
    """Computes `(x - mean) / deviation`; a constant feature gives 0.

    The builders use it for `normalization="standard"`. Unlike Keras's `Normalization`, it
    adapts past missing values, works on any scale and follows `set_weights`.
    """

    def _transform(self, x: Tensor) -> Tensor:
        deviation = ops.convert_to_tensor(self.deviation)
        return (x - self.mean) / ops.where(deviation == 0, np.inf, deviation)
