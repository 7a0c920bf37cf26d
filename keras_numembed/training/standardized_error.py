"""The paper's regression loss, for models that predict in the target's units."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_numembed.layers.base import Tensor, register


@register
class StandardizedSquaredError(keras.losses.Loss):
    """The mean squared error with each output measured in its own standard deviations."""

    def __init__(self, deviations: Sequence[float], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.deviations = [float(deviation) or 1.0 for deviation in deviations]

    def call(self, y_true: Tensor, y_pred: Tensor) -> Tensor:
        errors = ops.reshape(y_true, ops.shape(y_pred)) - y_pred
        return ops.mean(ops.square(ops.divide(errors, np.array(self.deviations, "float32"))), -1)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "deviations": list(self.deviations)}
