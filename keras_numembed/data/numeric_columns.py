"""Columns of numbers, dates or durations."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from keras_numembed.data.cells import Notation, read_cells, to_text
from keras_numembed.data.dates import CYCLES, looks_like_date, supported_cycles
from keras_numembed.data.tables import Column
from keras_numembed.data.value_counts import ValueCounts, weighted_quantiles

_EXAMPLES = {"number": "1234.5", "date": "2024-01-31", "duration": "01:30:00"}
_MAX_OFFSET = 1000  # In spreads. Beyond it, float32 leaves under 8,000 steps across the column.
_MAX_EXPONENT = 60  # The square must fit in float32 too.


@dataclass(frozen=True)
class OffsetScale:
    """`(value - offset) / scale` in float64: the identity, unless float32 would blur the values."""

    offset: float = 0.0
    scale: float = 1.0

    @classmethod
    def fit(cls, values: np.ndarray, always_center: bool = False) -> "OffsetScale":
        """Returns the shift that suits these float64 values."""
        finite = np.unique(values[np.isfinite(values)])  # A common 0 must not hide the others.
        if not finite.size:
            return cls()
        low, middle, high = np.quantile(finite, [0.25, 0.5, 0.75], method="nearest")
        spread = high - low or np.ptp(finite)
        offset = float(middle) if always_center or abs(middle) > _MAX_OFFSET * spread else 0.0
        exponent = int(np.frexp(spread)[1])
        return cls(offset, 2.0 ** (exponent - 1) if abs(exponent) > _MAX_EXPONENT else 1.0)

    def apply(self, values: np.ndarray) -> np.ndarray:
        """Returns the float32 values that the model sees."""
        with np.errstate(over="ignore"):
            return ((values - self.offset) / self.scale).astype(np.float32)

    def undo(self, values: np.ndarray) -> np.ndarray:
        """Returns float64 values in the table's units."""
        return values.astype(np.float64) * self.scale + self.offset


@dataclass(frozen=True)
class NumericColumn:
    """How one numerical column is encoded."""

    name: str | int
    kind: str
    """A "number", a "date" or "duration" in seconds, or "empty", whose later values are ignored."""
    shift: OffsetScale
    fill: float | None
    """What stands in for a missing value, unless training has some to learn from."""
    median: float = 0.0
    cycles: tuple[str, ...] = ()
    unit: str = ""
    day_first: bool | None = None
    has_thousands: bool = False

    @classmethod
    def infer(cls, value_counts: ValueCounts, notation: Notation) -> "NumericColumn":
        """Describes a column from its training rows."""
        values = _read(value_counts.name, value_counts.cells, notation)
        finite = np.isfinite(values)
        if not finite.any():
            return cls(value_counts.name, "empty", OffsetScale(), None)
        (median,) = weighted_quantiles(values[finite], value_counts.counts[finite], [0.5])
        has_gaps, is_date = value_counts.missing or np.isnan(values).any(), notation.kind == "date"
        return cls(
            value_counts.name,
            notation.kind,
            OffsetScale.fit(values, always_center=is_date),
            None if has_gaps else median,
            median,
            supported_cycles(np.unique(values[finite])) if is_date else (),
            *notation[1:],
        )

    @property
    def features(self) -> dict[str, int]:
        """Each feature's name, and its number of categories: 0 for a number."""
        levels = {cycle: CYCLES[cycle].levels for cycle in self.cycles}
        gap = self.fill is None  # A missing date is one more category.
        cycles = {f"{self.name} ({cycle})": n and n + gap for cycle, n in levels.items()}
        return {str(self.name): 0, **cycles}

    def read(self, column: Column) -> np.ndarray:
        """Returns the column as float64, with NaN for a gap."""
        if column.values.dtype.kind in "biufMm" or self.kind == "empty":
            return self.read_cells(column.values)
        cells, positions = column.factorize()
        return np.append(self.read_cells(cells), np.nan)[positions]

    def read_cells(self, cells: np.ndarray) -> np.ndarray:
        """The same for cells, none of which is None."""
        notation = Notation(self.kind, self.unit, self.day_first, self.has_thousands)
        return _read(self.name, cells, notation)

    def compute(self, values: Any, ops: Any) -> list[Any]:
        """Maps float64 values to features, with NumPy or an export format's like of it."""
        if self.kind == "empty":
            return [ops.zeros_like(values)]
        if self.fill is not None:
            values = ops.where(ops.isnan(values), self.fill, values)
        features = [(values - self.shift.offset) / self.shift.scale]
        for cycle in map(CYCLES.__getitem__, self.cycles):
            place = cycle.place(values, ops.floor)
            is_code = bool(cycle.levels)
            features.append(ops.where(ops.isnan(place), cycle.levels, place) if is_code else place)
        return features

    def describe(self) -> str:
        """Says what the column is taken for."""
        details = [f"in {self.unit}"] if self.unit else []
        details += ["trend", *self.cycles] if self.kind == "date" else []
        return ", ".join(details + ["has gaps"] * (self.fill is None))


def _read(name: str | int, cells: np.ndarray, notation: Notation) -> np.ndarray:
    """Returns float64 values, if each is of this kind or missing."""
    if notation.kind == "empty":
        return np.full(len(cells), np.nan)
    values, is_wrong = read_cells(cells, notation)
    if is_wrong.any():
        cell, unit = to_text(cells[is_wrong][0]), notation.unit and f" in {notation.unit!r}"
        is_unsettled = notation.kind == "date" and looks_like_date(cell.strip())
        cause = ", in one clear order of day and month" if is_unsettled else ""
        raise ValueError(
            f"Column {name!r} is taken for {notation.kind}s{unit}, so each value must be missing "
            f"or like {_EXAMPLES[notation.kind]}{cause}. Convert the column, or name it in "
            f"`categorical_features` at the start. Received: {cell!r}"
        )
    return values
