"""All that inferring a schema needs of a column: its distinct cells, and how often each occurs."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from keras_numembed.data.tables import Column

MAX_CELLS = 200_000
"""The distinct cells that a stream's tally keeps of one column."""


@dataclass(frozen=True)
class Tally:
    """One column's counts."""

    name: str | int
    cells: np.ndarray
    counts: np.ndarray
    missing: int
    rows: int
    is_category: bool
    zone: str | None = None

    @classmethod
    def count(cls, column: Column) -> "Tally":
        """Counts one column."""
        cells, positions = column.factorize()
        counts = np.bincount(positions + 1, minlength=len(cells) + 1)
        missing, rows = int(counts[0]), len(positions)
        return cls(column.name, cells, counts[1:], missing, rows, column.is_category, column.zone)

    @classmethod
    def merge(cls, tallies: Sequence["Tally"]) -> "Tally":
        """Adds up a column's tallies from several batches.

        Beyond `MAX_CELLS` it keeps the commonest, and among equals a sample by hash, which does
        not depend on the order of the rows.
        """
        filled = [tally for tally in tallies if len(tally.cells)] or [tallies[0]]
        joined = pd.concat([pd.Series(one.cells, dtype=one.cells.dtype) for one in filled])
        positions, cells = pd.factorize(joined.to_numpy())
        counts = np.bincount(positions, np.concatenate([one.counts for one in filled]))
        if len(cells) > MAX_CELLS:
            kept = np.lexsort([pd.util.hash_array(cells, categorize=False), -counts])[:MAX_CELLS]
            cells, counts = cells[kept], counts[kept]
        return cls(
            tallies[0].name,
            cells,
            counts.astype(np.int64),
            sum(tally.missing for tally in tallies),
            sum(tally.rows for tally in tallies),
            any(tally.is_category for tally in tallies),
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
