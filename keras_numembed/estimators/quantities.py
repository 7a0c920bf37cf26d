"""Columns of numbers, dates or durations, as float32."""

import collections
from dataclasses import dataclass

import numpy as np

from keras_numembed.estimators.cells import distinct_cells, read_quantity, read_times
from keras_numembed.estimators.frames import Column

_EXAMPLES = {"number": "1234.5", "date": "2024-01-31", "duration": "a timedelta"}
_MAX_OFFSET = 1000  # In spreads. Beyond it, float32 leaves under 8,000 steps across the column.
_MAX_EXPONENT = 60  # The square must fit in float32 too.


@dataclass(frozen=True)
class Shift:
    """`(value - offset) / scale` in float64: the identity, unless float32 would blur the values."""

    offset: float = 0.0
    scale: float = 1.0

    @classmethod
    def fit(cls, values: np.ndarray, always_center: bool = False) -> "Shift":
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
class Quantity:
    """How one numerical column is encoded."""

    name: str | int
    kind: str
    """A "number", a "date" or "duration" in seconds, or "empty", whose later values are ignored."""
    shift: Shift
    fill: float | None
    """What stands in for a missing value, unless the model has learned a vector for it."""

    @classmethod
    def fit(cls, column: Column, kind: str, keep_missing: bool) -> "Quantity":
        """Fits on training rows. `keep_missing` says whether the model can take NaN."""
        values = _read(column, kind)
        finite = values[np.isfinite(values)]
        if not finite.size:
            return cls(column.name, "empty", Shift(), None)
        is_learned = keep_missing and np.isnan(values).any()
        middle = float(np.quantile(finite, 0.5, method="nearest"))
        shift = Shift.fit(values, always_center=kind == "date")
        return cls(column.name, kind, shift, None if is_learned else middle)

    def encode(self, column: Column) -> np.ndarray:
        """Returns float32 values."""
        if self.kind == "empty":
            return np.zeros(len(column.values), np.float32)
        values = _read(column, self.kind)
        if self.fill is not None:
            values = np.where(np.isnan(values), self.fill, values)
        return self.shift.apply(values)


def quantity_kind(column: Column) -> str | None:
    """Returns what half or more of a column's distinct values are, or None for text and bools."""
    if column.values.dtype.kind in "iuf":
        return "number"
    if column.values.dtype.kind in "Mm":
        return read_times(column.values[:1])[0]
    cells = distinct_cells(column)[0]
    kinds = (read_quantity(cell)[0] for cell in cells if not isinstance(cell, bool | np.bool_))
    counts = collections.Counter(kind.replace("formatted", "number") for kind in kinds)
    del counts["missing"]
    kind = max(_EXAMPLES, key=counts.__getitem__)
    return kind if counts and 2 * counts[kind] >= counts.total() else None


def _read(column: Column, kind: str) -> np.ndarray:
    """Returns float64 values, if each is of this kind or missing."""
    cells: list[object]
    if column.values.dtype.kind in "biufMm":
        is_time = column.values.dtype.kind in "Mm"
        found, values = read_times(column.values) if is_time else ("number", column.values)
        values = values.astype(np.float64)
        cells = [] if found == kind else list(column.values[~np.isnan(values)][:1])
    else:
        distinct, positions = distinct_cells(column)
        kinds, numbers = zip(*map(read_quantity, distinct), strict=True)
        values = np.array(numbers, np.float64)[positions]
        cells = [c for c, k in zip(distinct, kinds, strict=True) if k not in (kind, "missing")]
    if cells:
        raise ValueError(
            f"Column {column.name!r} is taken for {kind}s, so each value must be missing or like "
            f"{_EXAMPLES[kind]}. Convert the column, or name it in `categorical_features` before "
            f"`fit`. Received: {str(cells[0])!r}"
        )
    return values
