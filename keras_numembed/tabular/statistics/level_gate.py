"""Which columns of many categories get learned vectors."""

import numpy as np
from keras import ops

from keras_numembed.data.rows import Rows
from keras_numembed.layers.base.layer import Tensor, register
from keras_numembed.layers.base.rescaling import RescalingLayer
from keras_numembed.tabular.statistics.level_means import (
    MAX_TARGETS,
    rows_to_trust,
    summarize_target,
)

_MANY_ROWS = 100  # With so many a level, the network may find what the levels' means do not show.
_SIGNAL_OVER_NOISE = 5


@register
class LevelGate(RescalingLayer):
    """Makes every code unknown in a column whose levels have too few rows to learn vectors from.

    Such vectors would fit noise, and `TargetEncoding` says what the levels mean. But a plain mean
    also holds the effects of other features that go with the level, so a column stays if its means
    are mostly signal. Beyond 6 classes or targets, which get no mean, any signal will do.

    Shapes:
        (..., features), unchanged.
    """

    _uses_target = True

    def _build_features(self, num_features: int) -> None:
        self.is_open = self._add_state("is_open", (num_features,))

    def _compute_state(self, rows: Rows, task: str | None) -> list[np.ndarray]:
        if rows.y is None:
            return [np.ones(rows.x.shape[1])]
        targets = summarize_target(rows, task, MAX_TARGETS + 1)
        is_covered = not targets[:, -1].any()
        is_open = []
        for codes in rows.x.T:
            known = codes[codes >= 0]
            rows_a_level = len(known) / max(len(np.unique(known)), 1)
            needed = rows_to_trust(codes, targets, rows.weight)
            if is_covered:
                is_telling = rows_a_level >= _SIGNAL_OVER_NOISE * needed
            else:
                is_telling = needed < np.inf
            is_open.append(rows_a_level >= _MANY_ROWS or is_telling)
        return [np.array(is_open)]

    def _transform(self, x: Tensor) -> Tensor:
        return (x + 1) * ops.convert_to_tensor(self.is_open) - 1
