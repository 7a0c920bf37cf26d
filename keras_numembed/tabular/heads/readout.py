"""The last layer of a regression output, and what turns its values into predictions."""

from dataclasses import replace
from typing import Any

import numpy as np
from keras import ops
from scipy.special import ndtri

from keras_numembed.backends import copy_to_numpy, read_eagerly
from keras_numembed.data.arrays import to_numbers, to_numpy
from keras_numembed.data.numeric_columns import OffsetScale
from keras_numembed.data.rows import Rows
from keras_numembed.layers.base.layer import Tensor, register
from keras_numembed.tabular.heads.output import Output
from keras_numembed.tabular.heads.target_layer import TargetLayer

_TAIL = np.array([0.001, 0.005, 0.01, 0.025])
LEVELS = np.concatenate([_TAIL, np.arange(1, 20) / 20, 1 - _TAIL[::-1]])
"""The levels of the quantiles that a quantile head gives."""
MEAN_WEIGHTS = np.diff([0, *(LEVELS[1:] + LEVELS[:-1]) / 2, 1])
"""The mean is the integral of the quantiles over their levels."""


def interpolation(levels: Any) -> np.ndarray:
    """Returns the matrix that takes quantiles at `LEVELS` to those at other levels.

    Each is a weighted mean of two neighbours, so they cannot cross, and a monotone rule holds.
    """
    levels = np.atleast_1d(to_numbers(to_numpy(levels, "levels"), "`levels`"))
    if levels.ndim != 1 or not levels.size or not ((levels > 0) & (levels < 1)).all():
        raise ValueError(f"`levels` must list numbers between 0 and 1. Received: {levels.tolist()}")
    return np.array([np.interp(ndtri(levels), ndtri(LEVELS), row) for row in np.eye(len(LEVELS))])


def shares_below(quantiles: np.ndarray, y: np.ndarray, weight: np.ndarray | None) -> np.ndarray:
    """Returns the share of the targets that lies below each of their predicted quantiles."""
    below = np.average(y.reshape(-1, 1) < quantiles, axis=0, weights=weight)
    # A new row may fall on either side. Four more, which agree with the model, break ties.
    return (below * len(y) + 0.5 + LEVELS * 4) / (len(y) + 5)


@register
class Readout(TargetLayer):
    """Holds what float32 cannot: the offset and scale of a far target, such as a timestamp.

    The graph works on the shifted target, and its `decoding` undoes that in float64. For most
    targets the shift is none.

    Args:
        has_quantiles: Whether the input is one target's quantiles. They are then sorted, and
            moved to the levels that `calibrate` found.

    Shapes:
        (rows, outputs), unchanged.
    """

    def __init__(self, *, has_quantiles: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.has_quantiles = has_quantiles

    def _build_features(self, num_features: int) -> None:
        # Each target's offset and scale: a float64's four 16-bit words, which float32 holds.
        self.shift_words = self._add_state("shift", (1 if self.has_quantiles else num_features, 8))
        if self.has_quantiles:
            self.calibration = self._add_float32_weight(
                "calibration", (num_features, num_features), "identity", trainable=False
            )

    def _describe_output(self, before: Output) -> Output:
        return replace(before, readout=self)

    def _target_rows(self, rows: Rows) -> Rows:
        """Returns rows whose columns are the target's, still in float64."""
        if rows.y is None:
            raise ValueError("A regression output needs a numeric target `y`. Received: None")
        return replace(rows, x=to_numbers(rows.y, "`y`").reshape(len(rows.y), -1), names=None)

    def _check_columns(self, count: int) -> None:
        super()._check_columns(count * len(LEVELS) if self.has_quantiles else count)

    def _compute_state(self, rows: Rows, task: str | None) -> list[np.ndarray]:
        return self.state_of([OffsetScale.fit(column.astype(np.float64)) for column in rows.x.T])

    @staticmethod
    def state_of(shifts: list[OffsetScale]) -> list[np.ndarray]:
        """Returns the state that holds these shifts."""
        return [np.array([[one.offset, one.scale] for one in shifts], "<f8").view("<u2")]

    @property
    def shifts(self) -> list[OffsetScale]:
        """Each target's shift."""
        self._require_adapted()
        words = np.asarray(read_eagerly(self.shift_words)).astype("<u2")
        return [OffsetScale(*pair) for pair in words.view("<f8").tolist()]

    def encode(self, y: np.ndarray) -> np.ndarray:
        """Returns a target as the graph predicts it, in float32."""
        shifts = self.shifts
        if set(shifts) == {OffsetScale()}:
            return y.astype(np.float32)
        pairs = zip(shifts, y.reshape(len(y), -1).T, strict=True)
        return np.stack([shift.apply(column) for shift, column in pairs], 1).reshape(y.shape)

    def decoding(self, levels: Any = None) -> tuple[np.ndarray | None, Any, Any]:
        """Returns a `Decoding`'s matrix, scale and offset. Quantiles give `levels`, or the mean."""
        matrix = None
        if self.has_quantiles:
            matrix = MEAN_WEIGHTS[:, None] if levels is None else interpolation(levels)
        if set(self.shifts) == {OffsetScale()}:
            return matrix, None, None
        offset, scale = np.transpose([[one.offset, one.scale] for one in self.shifts])
        return matrix, scale, offset

    def calibrate(self, found: np.ndarray, wanted: np.ndarray = LEVELS) -> None:
        """Moves each quantile to where the `wanted` share of some targets lies below it.

        `found` are their present `shares_below`. A network fits its training rows better than
        others, so its own intervals are too narrow.

        Reference:
            Kuleshov, Fenner and Ermon (2018).
        """
        places = np.interp(ndtri(wanted), ndtri(found), np.arange(len(LEVELS)))
        mixing = np.maximum(1 - np.abs(np.arange(len(LEVELS))[:, None] - places), 0)
        self.calibration.assign(copy_to_numpy(self.calibration) @ mixing.astype(np.float32))

    def _transform(self, x: Tensor) -> Tensor:
        if not self.has_quantiles:
            return x
        # A GPU would round a matrix product's operands, here in the target's units, to 3 digits.
        return ops.sum(ops.expand_dims(ops.sort(x), -1) * self.calibration, axis=-2)
