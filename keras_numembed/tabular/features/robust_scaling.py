"""Scaling features in a way that keeps their linear relations."""

import numpy as np
from keras import ops

from keras_numembed.binning.scaling import robust_spreads
from keras_numembed.data.rows import Rows
from keras_numembed.layers.base.layer import Tensor, register
from keras_numembed.layers.base.rescaling import RescalingLayer

_BOUND = 3.0


@register
class RobustScaling(RescalingLayer):
    """Computes `r = (x - median) / interquartile range`, and squeezes it smoothly into ±3.

    A missing value gives 0.

    Reference:
        Holzmüller, Grinsztajn and Steinwart (2024), Better by Default.
    """

    def _build_features(self, num_features: int) -> None:
        self.median = self._add_state("median", (num_features,))
        self.spread = self._add_state("spread", (num_features,))

    def _compute_state(self, rows: Rows, task: str | None) -> list[np.ndarray]:
        return list(robust_spreads(rows))

    def _transform(self, x: Tensor) -> Tensor:
        median, spread = ops.convert_to_tensor(self.median), ops.convert_to_tensor(self.spread)
        offset = ops.where(ops.isnan(x), median, x) - median
        scaled = ops.clip(offset / ops.maximum(spread, 1e-30), -1e3, 1e3)
        scaled = scaled * ops.cast(spread > 0, "float32")
        return scaled * ops.rsqrt(1 + ops.square(scaled / _BOUND))
