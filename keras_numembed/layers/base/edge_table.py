"""How edges are stored, and how a value is placed among them.

A table has one row a feature. A feature with fewer bins repeats its last edge, so its spare
bins have no width.
"""

import math
from collections.abc import Sequence

import keras
import numpy as np
from keras import ops

from keras_numembed.binning.edges import SHRINK
from keras_numembed.layers.base.layer import Tensor

_BITS_PER_LEVEL = 4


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

        It searches a tree with `take`, since `searchsorted` exports to neither ONNX nor LiteRT. The
        tree is wide, so that there are few operations to trace and run.
        """
        depth = max(math.ceil(math.log2(self.num_bins) / _BITS_PER_LEVEL), 1)
        fan = max(math.ceil(self.num_bins ** (1 / depth)), 2)
        spare = fan**depth - self.num_bins
        starts = ops.where(self.is_real, self.lower, np.inf)
        if spare:
            padding = ops.full((self.num_features, spare), np.inf, "float32")
            starts = ops.concatenate([starts, padding], axis=1)
        features, values = np.arange(self.num_features, dtype="int32"), ops.expand_dims(x, -1)
        index = ops.convert_to_tensor(features)
        for level in reversed(range(depth)):
            branches = ops.reshape(starts, (-1, fan, fan**level))[:, 1:, 0]
            is_past = ops.cast(ops.greater(values, ops.take(branches, index, axis=0)), "float32")
            index = index * fan + ops.cast(ops.sum(is_past, axis=-1), "int32")
        # LiteRT stores infinity as the largest float, which an infinite x then passes.
        last = (features + 1) * self.num_bins - 1
        index = ops.minimum(ops.subtract(index, features * spare), last)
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
    return _bound((x * SHRINK - start) / width, least, most)


def _bound(x: Tensor, least: Tensor, most: Tensor) -> Tensor:
    """Holds x between two tensors, passing NaN on."""
    if keras.backend.backend() == "jax":  # A third quicker there, and slower on TensorFlow.
        return ops.where(x < least, least, ops.where(x > most, most, x))
    return ops.minimum(ops.maximum(x, least), most)
