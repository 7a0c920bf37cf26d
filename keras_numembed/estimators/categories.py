"""Columns of categories, as integer codes."""

import collections
from dataclasses import dataclass

import numpy as np

from keras_numembed.estimators.cells import distinct_cells, read_level
from keras_numembed.estimators.frames import Column

UNKNOWN = -1
"""The code of a level outside the vocabulary. The models take it for no category."""
_MAX_SMALL_VOCABULARY = 32


@dataclass(frozen=True)
class Vocabulary:
    """How one categorical column is encoded. Missing is a level like any other."""

    name: str | int
    levels: list[str]
    unknown_share: float
    """The share of the training rows whose levels were too rare to keep."""

    @classmethod
    def fit(cls, column: Column, max_levels: int) -> "Vocabulary":
        """Keeps the most frequent levels. Among many, one seen once could only be memorised."""
        distinct, positions = distinct_cells(column)
        counts: collections.Counter[str] = collections.Counter()
        for cell, count in zip(distinct, np.bincount(positions).tolist(), strict=True):
            counts[read_level(cell)] += count
        least = 2 if len(counts) > _MAX_SMALL_VOCABULARY else 1
        by_count = sorted(counts, key=lambda level: (-counts[level], level))
        levels = sorted(level for level in by_count[:max_levels] if counts[level] >= least)
        return cls(column.name, levels, 1 - sum(map(counts.__getitem__, levels)) / len(positions))

    @property
    def cardinality(self) -> int:
        """The number of codes that the model needs."""
        return max(len(self.levels), 1)

    def encode(self, column: Column) -> np.ndarray:
        """Returns int32 codes."""
        distinct, positions = distinct_cells(column)
        codes = {level: code for code, level in enumerate(self.levels)}
        return np.array([codes.get(read_level(c), UNKNOWN) for c in distinct], np.int32)[positions]
