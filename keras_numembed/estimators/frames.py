"""Splits an array or a pandas or Polars DataFrame into named NumPy columns."""

import collections
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.utils import check_array

from keras_numembed.data.arrays import column_names, to_numpy


@dataclass(frozen=True)
class Column:
    """One column. `values` may be the caller's own array: never write to it."""

    name: str | int
    """Its name, or its position if the table has no names."""
    values: np.ndarray
    is_category: bool = False
    """Whether its dtype says that it holds categories, whatever their values look like."""

    def take(self, rows: np.ndarray) -> "Column":
        """Returns the column's chosen rows."""
        return replace(self, values=self.values[rows])


def read_columns(x: Any) -> list[Column]:
    """Returns a table's columns. It must have a row and a column."""
    if hasattr(x, "collect"):
        raise ValueError(f"`x` must be in memory: call `collect`. Received: {type(x).__name__}")
    names = column_names(x)
    if names is None:
        if isinstance(x, list | tuple) or hasattr(x, "detach") or np.ma.is_masked(x):
            x = to_numpy(x, "x")
        array = check_array(x, dtype=None, ensure_all_finite=False, input_name="x")
        return [Column(index, values) for index, values in enumerate(array.T)]
    if 0 in x.shape:
        raise ValueError(f"`x` must have a row and a column. Received: shape {x.shape}")
    frame = getattr(x, "iloc", x)  # pandas indexes by position here, Polars on the frame.
    return [_read_series(str(name), frame[:, index]) for index, name in enumerate(names)]


def repeated_names(columns: list[Column]) -> list[str | int]:
    """Returns the names that several columns have."""
    counts = collections.Counter(column.name for column in columns)
    return [name for name, count in counts.items() if count > 1]


def _read_series(name: str, series: Any) -> Column:
    dtype = str(series.dtype).lower()
    if getattr(series.dtype, "tz", None) is not None:  # NumPy would make an object of each value.
        series = series.dt.tz_convert(None)
    elif dtype.startswith("period"):
        series = series.dt.to_timestamp()
    values = np.asarray(series)
    if values.dtype.kind == "f" and "float" not in dtype and (np.abs(values) > 2**53).any():
        values = np.array(series.to_list(), object)  # Integers, made floats by a missing value.
    if values.ndim != 1:
        raise ValueError(f"Column {name!r} must hold one value a row. Received: {series.dtype}")
    return Column(name, values, dtype.startswith(("categor", "enum", "dictionary")))
