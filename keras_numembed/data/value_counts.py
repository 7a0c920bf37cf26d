"""All that inferring a schema needs of a column: its distinct cells, and how often each occurs."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from keras_numembed.data.tables import Column

MAX_CELLS = 200_000
"""The distinct cells that are kept of one column of a stream."""


@dataclass(frozen=True)
class ValueCounts:
    """One column's counts."""

    name: str | int
    cells: np.ndarray
    counts: np.ndarray
    missing: int
    rows: int
    is_category: bool
    zone: str | None = None

    @classmethod
    def count(cls, column: Column) -> "ValueCounts":
        """Counts one column."""
        cells, positions = column.factorize()
        counts = np.bincount(positions + 1, minlength=len(cells) + 1)
        missing, rows = int(counts[0]), len(positions)
        return cls(column.name, cells, counts[1:], missing, rows, column.is_category, column.zone)

    @classmethod
    def merge(cls, all_counts: Sequence["ValueCounts"]) -> "ValueCounts":
        """Adds up a column's counts from several batches.

        Beyond `MAX_CELLS` it keeps the commonest, and among equals a sample by hash, which does
        not depend on the order of the rows.
        """
        filled = [value_counts for value_counts in all_counts if len(value_counts.cells)] or [
            all_counts[0]
        ]
        joined = pd.concat([pd.Series(one.cells, dtype=one.cells.dtype) for one in filled])
        positions, cells = pd.factorize(joined.to_numpy())
        counts = np.bincount(positions, np.concatenate([one.counts for one in filled]))
        if len(cells) > MAX_CELLS:
            kept = np.lexsort([pd.util.hash_array(cells, categorize=False), -counts])[:MAX_CELLS]
            cells, counts = cells[kept], counts[kept]
        return cls(
            all_counts[0].name,
            cells,
            counts.astype(np.int64),
            sum(value_counts.missing for value_counts in all_counts),
            sum(value_counts.rows for value_counts in all_counts),
            any(value_counts.is_category for value_counts in all_counts),
            filled[0].zone,
        )


def weighted_quantiles(
    values: np.ndarray, counts: np.ndarray, levels: Sequence[float]
) -> list[float]:
    """Returns quantiles of distinct values that each occur so many times."""
    if not len(values):
        return []
    order = np.argsort(values)
    ranks = np.cumsum(counts[order])
    return values[order][ranks.searchsorted(np.ceil(np.multiply(levels, ranks[-1])))].tolist()
