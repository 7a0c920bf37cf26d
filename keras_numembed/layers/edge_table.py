"""How edges are stored, and how a value is placed among them.

A table has one row a feature. A feature with fewer bins repeats its last edge, so its spare
bins have no width.
"""

from collections.abc import Sequence

import numpy as np
from keras import ops

from keras_numembed.backends import bound
from keras_numembed.binning.edges import SHRINK
from keras_numembed.layers.base import Tensor


def pack(rows: Sequence[np.ndarray], length: int) -> np.ndarray:
    """Stacks arrays into a table, repeating each one's last value up to `length`."""
    return np.stack([np.pad(row, (0, length - len(row)), mode="edge") for row in rows])


def unpack(table: np.ndarray) -> list[np.ndarray]:
    """Returns each feature's own edges."""
    return [np.unique(row) for row in table]


def pick(table: Tensor, index: Tensor) -> Tensor:
    """Returns the entries at positions counted across the whole table."""
    # From PyTorch, `take` exports to ONNX only as a lookup of rows.
    return ops.squeeze(ops.take(ops.reshape(table, (-1, 1)), index, axis=0), -1)


class Bins:
    """Views of an edge table, each of shape (features, bins)."""

    def __init__(self, table: Tensor) -> None:
        table = ops.convert_to_tensor(table)
        self.lower, self.upper = table[:, :-1], table[:, 1:]
        self.is_real = ops.greater(self.upper, self.lower)
        self.is_last = ops.equal(self.upper, table[:, -1:])
        self.num_features, self.num_bins = map(int, self.lower.shape)  # PyTorch may trace sizes.
        self.is_first = np.arange(self.num_bins) == 0

    def fractions(self, x: Tensor, clip: bool) -> Tensor:
        """Returns how far x has come through every bin: (..., features, bins)."""
        return _fraction(ops.expand_dims(x, -1), *self._terms(clip))

    def fractions_by_feature(self, x: Tensor, clip: bool) -> Tensor:
        """The same for (rows, features), as (features, rows, bins): the layout for a product."""
        terms = (ops.expand_dims(term, 1) for term in self._terms(clip))
        return _fraction(ops.expand_dims(ops.transpose(x), -1), *terms)

    def locate(self, x: Tensor, clip: bool) -> tuple[Tensor, Tensor]:
        """Returns the bin that holds x, counted across the whole table, and the way through it.

        This is a bisection with `take`, since `searchsorted` exports to neither ONNX nor LiteRT.
        """
        starts = ops.where(self.is_real, self.lower, np.inf)
        first = np.arange(self.num_features, dtype="int32") * self.num_bins
        index = ops.zeros_like(x, dtype="int32") + ops.convert_to_tensor(first)
        span = self.num_bins
        while span > 1:
            probe = index + span // 2
            index = ops.where(ops.greater(x, pick(starts, probe)), probe, index)
            span -= span // 2
        terms = (pick(term, index) for term in self._terms(clip))
        return index, _fraction(x, *terms)

    def _terms(self, clip: bool) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """Returns each bin's shrunk start and width, and the bounds on its fraction."""
        start = self.lower * SHRINK
        width = ops.where(self.is_real, self.upper * SHRINK - start, 1.0)
        least, most = ops.zeros_like(start), ops.cast(self.is_real, "float32")
        if not clip:
            least = ops.where(ops.logical_and(self.is_real, self.is_first), -np.inf, least)
            most = ops.where(ops.logical_and(self.is_real, self.is_last), np.inf, most)
        return start, width, least, most


def _fraction(x: Tensor, start: Tensor, width: Tensor, least: Tensor, most: Tensor) -> Tensor:
    # Subtracting before dividing keeps a large offset exact.
    return bound((x * SHRINK - start) / width, least, most)
