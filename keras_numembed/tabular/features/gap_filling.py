"""Filling in missing values, for an embedding that takes no NaN."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from keras import ops

from keras_numembed.layers.base.layer import FeatureLayer, Shape, Tensor, register


@register
class GapFilling(FeatureLayer):
    """Replaces NaN by each feature's own fixed value.

    Shapes:
        (..., features), unchanged. The output is float32 under any dtype policy.
    """

    _output_dtype = "float32"
    _is_embedding = False

    def __init__(self, values: Sequence[float], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.values = tuple(map(float, values))

    def _build_features(self, num_features: int) -> None:
        pass

    def _transform(self, x: Tensor) -> Tensor:
        return ops.where(ops.isnan(x), np.array(list(self.values), "float32"), x)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape
