"""Columns of numbers, dates or durations."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from keras_numembed.data.cycles import CYCLES, supported_cycles
from keras_numembed.data.notations import infer_notation
from keras_numembed.data.reader import CellError, Notation, read_values, to_zone
from keras_numembed.data.tables import Column
from keras_numembed.data.value_counts import ValueCounts, weighted_quantiles
from keras_numembed.migrations.configs import upgrade_numeric_column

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
    notation: Notation = Notation()  # noqa: RUF009

    @classmethod
    def infer(cls, value_counts: ValueCounts, kind: str) -> "NumericColumn":
        """Describes a column from its training rows."""
        notation = infer_notation(value_counts, kind)
        values = _read(value_counts.name, value_counts.cells, kind, notation)
        finite = np.isfinite(values)
        if not finite.any():
            return cls(value_counts.name, "empty", OffsetScale(), None)
        (median,) = weighted_quantiles(values[finite], value_counts.counts[finite], [0.5])
        has_gaps, is_date = value_counts.missing or np.isnan(values).any(), kind == "date"
        return cls(
            value_counts.name,
            kind,
            OffsetScale.fit(values, always_center=is_date),
            None if has_gaps else median,
            median,
            supported_cycles(np.unique(values[finite])) if is_date else (),
            notation,
        )

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "NumericColumn":
        """Undoes `dataclasses.asdict`."""
        parts: dict[str, Any] = {
            "shift": OffsetScale(**config["shift"]),
            "cycles": tuple(config.get("cycles", ())),
            "notation": Notation.from_config(config["notation"]),
        }
        return cls(**config | parts)

    def __setstate__(self, state: dict[str, Any]) -> None:
        if isinstance((state := upgrade_numeric_column(state))["notation"], dict):
            state["notation"] = Notation.from_config(state["notation"])
        self.__dict__.update(state)

    @property
    def features(self) -> dict[str, int]:
        """Each feature's name, and its number of categories: 0 for a number."""
        levels = {cycle: CYCLES[cycle].levels for cycle in self.cycles}
        gap = self.fill is None  # A missing date is one more category.
        cycles = {f"{self.name} ({cycle})": n and n + gap for cycle, n in levels.items()}
        return {str(self.name): 0, **cycles}

    def read(self, column: Column) -> np.ndarray:
        """Returns the column as float64, with NaN for a gap."""
        if column.values.dtype.kind == "M" and not column.zone and self.notation.zone != "":
            return self.read_cells(self._to_utc(column.values))
        if column.values.dtype.kind in "biufMm" or self.kind == "empty":
            return self.read_cells(column.values)
        cells, positions = column.factorize()
        return np.append(self.read_cells(cells), np.nan)[positions]

    def read_cells(self, cells: np.ndarray) -> np.ndarray:
        """The same for cells."""
        return _read(self.name, cells, self.kind, self.notation)

    def _to_utc(self, local: np.ndarray) -> np.ndarray:
        """Does for a whole column what the reader does for a time with no zone."""
        if self.notation.zone is None:
            return local.astype("M8[us]").astype(object)  # The reader says what is wrong.
        rules = {"ambiguous": np.ones(len(local), bool), "nonexistent": pd.Timedelta(hours=1)}
        times = pd.DatetimeIndex(local).tz_localize(to_zone(self.notation.zone), **rules)
        return times.tz_convert(None).to_numpy()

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
        notation = self.notation
        details = {
            f"in {notation.unit}": notation.unit,
            "decimal comma": notation.decimal == ",",
            f"{notation.thousands!r} parts thousands": notation.thousands,
            "k and M multiply": notation.has_multipliers,
            "day first" if notation.day_first else "month first": notation.day_first is not None,
            "year first": notation.year_first,
            f"years up to {notation.last_year}": notation.last_year != Notation.last_year,
            f"in {notation.zone}": notation.zone,
            "hours and minutes": not notation.has_seconds,
            ", ".join(["trend", *self.cycles]): self.kind == "date",
            "has gaps": self.fill is None and not notation.gaps,
            f"has gaps, such as {list(notation.gaps[:4])}": notation.gaps,
        }
        return ", ".join(filter(details.get, details))


def _read(name: str | int, cells: np.ndarray, kind: str, notation: Notation) -> np.ndarray:
    try:
        return read_values(cells, kind, notation)
    except CellError as error:
        rule, _, received = str(error).partition(" Received: ")
        raise ValueError(
            f"Column {name!r} is taken for {kind}s. {rule} If it holds categories, name it in "
            f"`categorical_features` at the start. Received: {received}"
        ) from None
