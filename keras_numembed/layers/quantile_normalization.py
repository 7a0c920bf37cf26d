"""The paper's feature preprocessing, as a layer."""

import math
from typing import Any

import numpy as np
from keras import ops

from keras_numembed.arguments import check_int
from keras_numembed.binning.scaling import normal_scores
from keras_numembed.data.rows import Rows
from keras_numembed.layers.base import edge_table
from keras_numembed.layers.base.layer import Tensor, register
from keras_numembed.layers.base.rescaling import RescalingLayer


@register
class QuantileNormalization(RescalingLayer):
    """Maps each feature to a standard normal distribution by its rank among the training rows.

    `adapt` picks one landmark value for every 30 rows (at least 10) and gives each the normal
    score of its middle rank, so ties need no noise. Other values are interpolated between
    landmarks, and clipped beyond the range.

    Args:
        num_quantiles: The most landmarks a feature gets.
        max_samples: Adapts on a seeded sample of this many rows.

    Shapes:
        (..., features), unchanged. The output is float32 under any dtype policy.

    Example:
        >>> x = np.random.default_rng(0).lognormal(size=(3000, 1))
        >>> layer = QuantileNormalization()
        >>> layer.adapt(x)
        >>> round(float(keras.ops.std(layer(x))), 1)
        1.0
    """

    def __init__(
        self, num_quantiles: int = 1000, *, max_samples: int | None = None, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.num_quantiles = check_int("num_quantiles", num_quantiles, low=2)
        if max_samples is not None:
            self.max_samples = check_int("max_samples", max_samples, 2, math.inf)

    @property
    def _bounds_input(self) -> bool:
        return True

    def _build_features(self, num_features: int) -> None:
        self.landmarks = self._add_state("landmarks", (num_features, self.num_quantiles))
        self.scores = self._add_state("scores", (num_features, self.num_quantiles))

    def _state_options(self) -> Any:
        return self.num_quantiles

    def _compute_state(self, rows: Rows, task: str | None) -> list[np.ndarray]:
        parts = zip(*normal_scores(rows, self.num_quantiles), strict=True)
        return [edge_table.pack(part, self.num_quantiles) for part in parts]

    def _transform(self, x: Tensor) -> Tensor:
        index, fraction = edge_table.Bins(self.landmarks).locate(x, clip=True)
        scores = ops.convert_to_tensor(self.scores)
        low, high = (edge_table.pick(ends, index) for ends in (scores[:, :-1], scores[:, 1:]))
        # The minimum and maximum of LiteRT and ONNX Runtime do not pass NaN on.
        return ops.where(ops.isnan(x), x, low + fraction * (high - low))
