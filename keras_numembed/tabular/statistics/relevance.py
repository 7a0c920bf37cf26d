"""How much each number of a wide table counts at the start of training."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.stats import rankdata

from keras_numembed.data.rows import Rows
from keras_numembed.layers.base.layer import Tensor, register
from keras_numembed.layers.base.rescaling import RescalingLayer
from keras_numembed.tabular.statistics.level_means import summarize_target

_BINS = 8
_MAX_TARGETS = 32
_FLOOR = 3.0  # About what chance explains. A number that acts only with others keeps this much.
_CAP_PER_CUT = 30.0  # Else a few common words of a table of counts would drown the rare ones.


@register
class RelevanceScaling(RescalingLayer):
    """Scales each number's entries by how well that number alone predicts the target.

    With hundreds of columns and few rows, a network fits the noise in the useless columns as soon
    as the signal in the others. The factors have a root mean square of 1.

    Args:
        owners: For each entry, the number that it comes from, or -1 to leave it as it is.
        positions: For each number, the entry that holds its value.

    Shapes:
        (rows, width), unchanged.
    """

    _uses_target = True

    def __init__(self, owners: Sequence[int], *, positions: Sequence[int], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.owners = tuple(map(int, owners))
        self.positions = self._columns_for_state = tuple(map(int, positions))

    @property
    def _output_dtype(self) -> str:
        return self.dtype_policy.compute_dtype

    def _build_features(self, num_features: int) -> None:
        self.factors = self._add_state("factors", (num_features,))

    def _check_columns(self, count: int) -> None:
        super()._check_columns(len(self.owners) if count == len(self.positions) else count)

    def _compute_state(self, rows: Rows, task: str | None) -> list[np.ndarray]:
        if rows.y is None:
            return [np.ones(len(self.owners))]
        targets = summarize_target(rows, task, _MAX_TARGETS)
        targets = targets[:, targets.any(axis=0)]
        weight = np.ones(len(rows)) if rows.weight is None else rows.weight
        strengths = np.array([_strength(column, targets, weight) for column in rows.x.T])
        factors = np.append(np.sqrt(strengths / strengths.mean()), 1.0)
        return [factors[list(self.owners)]]

    def _transform(self, x: Tensor) -> Tensor:
        return x * self.factors


def _strength(x: np.ndarray, targets: np.ndarray, weight: np.ndarray) -> float:
    """Returns about the chi-squared statistic of the targets' means in quantile bins."""
    bins = np.unique((rankdata(x) - 0.5) * _BINS // len(x), return_inverse=True)[1]
    squares = np.bincount(bins, weight**2) + 1e-12
    found = sum(np.sum(np.bincount(bins, weight * one) ** 2 / squares) for one in targets.T)
    beyond_chance = found / max(targets.shape[1], 1) - bins.max()
    return min(max(beyond_chance, 0) + _FLOOR, _CAP_PER_CUT * max(bins.max(), 1))
