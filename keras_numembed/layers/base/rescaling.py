"""The bases of the layers at a model's two ends, which keep the shape and stay in float32."""

import numpy as np

from keras_numembed.binning.scaling import moments
from keras_numembed.data.rows import Rows
from keras_numembed.layers.base.adaptive import AdaptiveLayer
from keras_numembed.layers.base.layer import Shape


class RescalingLayer(AdaptiveLayer):
    """Maps each value to one float32 value, under any dtype policy."""

    _is_embedding = False

    @property
    def _output_dtype(self) -> str:
        return "float32"

    @property
    def _keeps_order(self) -> bool:
        return True

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape


class MomentLayer(RescalingLayer):
    """Holds each column's mean and standard deviation."""

    def _build_features(self, num_features: int) -> None:
        self.mean = self._add_state("mean", (num_features,))
        self.deviation = self._add_state("deviation", (num_features,))

    def _compute_state(self, rows: Rows, task: str | None) -> list[np.ndarray]:
        return list(moments(rows.x, rows.weight))
