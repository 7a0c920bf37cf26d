"""What a schema remembers of each training column, to check new rows and to explain a model."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from keras_numembed.data.categories import MAX_SMALL_VOCABULARY, Vocabulary
from keras_numembed.data.identifiers import LeftOut
from keras_numembed.data.numeric_columns import NumericColumn
from keras_numembed.data.reader import UNKNOWN
from keras_numembed.data.text import TextColumn
from keras_numembed.data.value_counts import ValueCounts, weighted_quantiles

_RARE_COUNT = 5
_MAX_STORED_VALUES = 32


@dataclass(frozen=True)
class Summary:
    """One column in training.

    Attributes:
        missing: The share of gaps.
        span: The least and the greatest number, or nothing.
        sizes: The 1st, 50th and 99th percentile of the absolute values other than 0, or nothing.
        zone: The dates' time zone: "" if they had none, and None if that is not known.
        unknown: The share of unknown levels to expect in more rows like these.
        has_rare_levels: Whether a level had under 5 rows.
        values, shares: Up to 32 numbers or codes that stand for the column, and the share of the
            rows that each stands for. A column of numbers has its gaps beside these.
    """

    missing: float
    span: tuple[float, ...] = ()
    sizes: tuple[float, ...] = ()
    zone: str | None = None
    unknown: float = 0.0
    has_rare_levels: bool = False
    values: tuple[float, ...] = ()
    shares: tuple[float, ...] = ()

    @classmethod
    def of(
        cls, encoding: NumericColumn | Vocabulary | TextColumn | LeftOut, value_counts: ValueCounts
    ) -> "Summary":
        """Summarises a column's training rows."""
        if isinstance(encoding, LeftOut):
            return cls(0.0)
        if isinstance(encoding, TextColumn):  # The values are places in its `typical`.
            count = len(encoding.typical)
            return cls(0.0, values=tuple(range(count)), shares=(1 / count,) * count)
        if isinstance(encoding, Vocabulary):
            counts, codes = _count_codes(encoding, value_counts)
            # Good and Turing: a new row is unknown as often as one left out of training would be.
            at_the_limit = 2 if len(counts) > MAX_SMALL_VOCABULARY else 1
            unknown = (
                encoding.unknown_share + counts[counts == at_the_limit].sum() / value_counts.rows
            )
            return cls(
                value_counts.missing / value_counts.rows,
                unknown=min(float(unknown), 1.0),
                has_rare_levels=bool(counts.min() < _RARE_COUNT),
                **_condense(codes, counts, value_counts.rows),
            )
        values = encoding.read_cells(value_counts.cells)
        missing = (
            value_counts.missing + value_counts.counts[np.isnan(values)].sum()
        ) / value_counts.rows
        finite = np.isfinite(values)
        if not finite.any():
            return cls(float(missing))
        order = np.flatnonzero(finite)[np.argsort(values[finite])]
        sized = finite & (values != 0)
        has_sizes = encoding.kind != "date" and sized.any()
        levels = [0.01, 0.5, 0.99] if has_sizes else []
        return cls(
            float(missing),
            (float(values[finite].min()), float(values[finite].max())),
            tuple(weighted_quantiles(np.abs(values[sized]), value_counts.counts[sized], levels)),
            value_counts.zone if encoding.kind == "date" else None,
            **_condense(values[order], value_counts.counts[order], value_counts.rows),
        )

    def draw(self, count: int) -> np.ndarray:
        """Returns evenly spaced quantiles of the stored values, with NaN for the gaps."""
        ends = np.cumsum(self.shares)
        return np.append(self.values, np.nan)[ends.searchsorted((np.arange(count) + 0.5) / count)]


def _count_codes(vocabulary: Vocabulary, value_counts: ValueCounts) -> np.ndarray:
    """Returns the levels' counts, rising, and their codes. Each unknown one stands alone."""
    codes = np.array(vocabulary.codes_of([*value_counts.cells, ""]))
    counts = np.append(value_counts.counts, value_counts.missing)
    is_known = codes != UNKNOWN
    known = np.bincount(codes[is_known], counts[is_known]).astype(int)
    pairs = np.hstack([[known, range(len(known))], [counts[~is_known], codes[~is_known]]]).astype(
        int
    )
    pairs = pairs[:, pairs[0] > 0]
    return pairs[:, np.lexsort(pairs[::-1])]


def _condense(values: np.ndarray, counts: np.ndarray, rows: int) -> dict[str, Any]:
    """Cuts ordered values into runs, and lets each run's median stand for it."""
    ranks = np.cumsum(counts)
    runs = np.arange(len(values))
    if len(values) > _MAX_STORED_VALUES:  # Half by value, or a common 0 would take all the runs.
        places = ((ranks - counts / 2) / ranks[-1] + runs / len(values)) / 2
        runs = np.unique((places * _MAX_STORED_VALUES).astype(int), return_inverse=True)[1]
    sizes = np.bincount(runs, counts)
    medians = values[ranks.searchsorted(sizes.cumsum() - sizes / 2)]
    return {"values": tuple(medians.tolist()), "shares": tuple((sizes / rows).round(7).tolist())}
