"""Which features a periodic embedding sees at its full frequency."""

from typing import Any

import numpy as np

from keras_numembed.data.rows import Rows
from keras_numembed.layers.base.layer import Tensor, register
from keras_numembed.layers.base.rescaling import RescalingLayer
from keras_numembed.tabular.statistics.detail import has_detail
from keras_numembed.tabular.statistics.level_means import summarize_target

_MAX_TARGETS, _SHRINK = 6, 0.05


@register
class DetailGate(RescalingLayer):
    """Shrinks each feature along which the target has no fine detail.

    High frequencies resolve a map's coordinates or a list of special amounts. On any other feature
    they only let the model memorise rows.

    Shapes:
        (..., features), unchanged.
    """

    _uses_target = True
    max_samples = 50_000

    def _build_features(self, num_features: int) -> None:
        self.factors = self._add_state("factors", (num_features,))

    def _state_options(self) -> Any:
        return ()

    def _compute_state(self, rows: Rows, task: str | None) -> list[np.ndarray]:
        if rows.y is None:
            return [np.full(rows.x.shape[1], _SHRINK)]
        targets = summarize_target(rows, task, _MAX_TARGETS)
        targets = targets[:, targets.any(axis=0)]
        return [np.where([has_detail(x, targets, rows.weight) for x in rows.x.T], 1, _SHRINK)]

    def _transform(self, x: Tensor) -> Tensor:
        return x * self.factors
