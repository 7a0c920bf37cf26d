"""Splits any table into named NumPy columns, and matches them to the columns expected."""

import collections
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
import scipy.sparse
from sklearn.utils import check_array

from keras_numembed.arguments import MAX_SIZE
from keras_numembed.data.arrays import is_series, named_series, to_numpy
from keras_numembed.data.misread_files import check_header
from keras_numembed.data.reader import gather_records, match_names, zone_of
from keras_numembed.exceptions import AlignmentWarning, warn


@dataclass(frozen=True)
class Column:
    """One column. `values` may be the caller's own array: never write to it."""

    name: str | int
    """Its name, or its position if the table has no names."""
    values: np.ndarray
    is_category: bool = False
    """Whether its dtype says that it holds categories, whatever their values look like."""
    dtype_zone: str | None = None
    """The time zone that its dtype had, before the values were turned to UTC."""

    @property
    def zone(self) -> str | None:
        """Its times' zone: "" if they have none, and None if it holds no times."""
        if self.values.dtype.kind == "M":
            return "UTC" if self.dtype_zone in ("Etc/UTC", "+00:00") else self.dtype_zone or ""
        cells = self.values[:100] if self.values.dtype.kind in "OU" else ()
        return next((zone for cell in cells if (zone := zone_of(cell)) is not None), None)

    def take(self, rows: Any) -> "Column":
        """Returns the column's chosen rows."""
        return replace(self, values=self.values[rows])

    def to_series(self) -> pd.Series:
        """Returns the values as pandas holds them, in their time zone."""
        series = pd.Series(self.values, dtype=object if self.values.dtype == object else None)
        if self.dtype_zone is None:
            return series
        return series.dt.tz_localize("UTC").dt.tz_convert(self.dtype_zone)

    def factorize(self) -> tuple[np.ndarray, np.ndarray]:
        """Returns the distinct cells, and each row's position among them: -1 if it is missing."""
        values = self.values.astype(np.float32) if self.values.dtype == np.float16 else self.values
        try:
            positions, cells = pd.factorize(values)
        except TypeError as error:
            raise TypeError(
                f"In column {self.name!r}, each argument must be a string, a number or a date. "
                f"Received: {error}"
            ) from None
        return cells.astype(object) if cells.dtype.kind in "US" else cells, positions


def read_columns(table: Any, name: str = "x", wanted: Sequence[Any] = ()) -> list[Column]:
    """Returns a table's columns, or only the `wanted` ones if it has names and they are names."""
    table = to_numpy(table, name) if scipy.sparse.issparse(table) else table  # One is a dict.
    if isinstance(table, pd.Series) and table.index.isin(wanted).any() and _are_names(wanted):
        table = table.to_dict()  # One row of a frame.
    if isinstance(table, list | tuple) and table and isinstance(table[0], Mapping):
        table = _from_records(table, wanted if _are_names(wanted) else ())
    if getattr(getattr(table, "dtype", None), "names", None):
        table = {key: table[key] for key in table.dtype.names}
    series = list(table.items()) if isinstance(table, Mapping) else named_series(table, name)
    if series is None:
        array = to_numpy(table, name)
        if array.ndim != 2 or not array.size or array.dtype.kind == "c":
            # It refuses these in scikit-learn's words, but is not safe in threads.
            check_array(array, dtype=None, ensure_all_finite=False, input_name=name)
        _check_width(array.shape[1], name)
        return [Column(index, values) for index, values in enumerate(array.T)]
    meant = match_names(wanted if _are_names(wanted) else (), (str(pair[0]) for pair in series))
    if series and not meant:
        check_header(series, name)
    if series and _are_names(wanted):
        kept = [(meant[str(label)], values) for label, values in series if str(label) in meant]
        series = kept or series[:1]
    _check_width(len(series), name)
    columns = [_read_column(str(label), values) for label, values in series]
    lengths = {column.name: len(column.values) for column in columns}
    if len(set(lengths.values())) != 1 or 0 in lengths.values():
        raise ValueError(
            f"`{name}` must have a row and a column, and equally many rows in each column. "
            f"Received: lengths {lengths}"
        )
    return columns


def read_known_columns(
    table: Any, names: Sequence[str | int], name: str = "x", optional: Collection[Any] = ()
) -> list[Column]:
    """Returns these columns of a table, in this order. An `optional` one may be all gaps."""
    columns = read_columns(table, name, names)
    if optional and isinstance(columns[0].name, str) and _are_names(names):
        gaps, given = np.full(len(columns[0].values), np.nan), {one.name for one in columns}
        columns += [Column(one, gaps) for one in optional if one not in given]
    return _match_columns(columns, names, name)


def _from_records(records: Sequence[Mapping[Any, Any]], wanted: Sequence[str]) -> dict[Any, Any]:
    """In training, keys that differ in case are one column, unless a record has both."""
    layouts = dict.fromkeys(map(tuple, records))
    keys = {str(key): key for layout in layouts for key in layout}
    if not wanted:
        names: dict[str, None] = {}
        for layout in layouts:
            meant = match_names(names, map(str, layout))
            names |= dict.fromkeys(str(key) for key in layout if str(key) not in meant)
        table, _ = gather_records(records, list(names))
        return {keys[name]: cells for name, cells in table.items()}
    table, lacking = gather_records(records, wanted)
    if lacking := [name for name in lacking if name in table]:  # The others are refused later.
        warn(
            f"Some records lack the keys {lacking}, which count as missing there. Give None "
            "for a missing value.",
            AlignmentWarning,
        )
    return table or gather_records(records, list(keys)[:1])[0]


def _match_columns(columns: list[Column], names: Sequence[str | int], name: str) -> list[Column]:
    """Returns the expected columns: by name if both sides have names, else by position."""
    if _are_names(names) and isinstance(columns[0].name, str):
        by_name = {column.name: column for column in columns}
        absent = [one for one in names if one not in by_name]
        repeated = [one for one in repeated_names(columns) if one in names]
        if absent or repeated:
            problem = f"none of {absent}" if absent else f"several of {repeated}"
            raise ValueError(
                f"`{name}` must have each column that the schema was made with, once. "
                f"For a missing value, give None. Received: {problem}"
            )
        return [by_name[one] for one in names]
    if len(columns) != len(names):
        raise ValueError(  # In scikit-learn's words, which its checks look for.
            f"X has {len(columns)} features, but Schema is expecting {len(names)} "
            "features as input."
        )
    if _are_names(names) and list(names) != list(map(str, range(len(columns)))):
        warn(
            f"`{name}` has no column names, so its columns are taken to be {list(names)}.",
            AlignmentWarning,
        )
    return [replace(column, name=one) for one, column in zip(names, columns, strict=True)]


def repeated_names(columns: list[Column]) -> list[str | int]:
    """Returns the names that several columns have."""
    counts = collections.Counter(column.name for column in columns)
    return [name for name, count in counts.items() if count > 1]


def has_text_names(table: Any) -> bool:
    """Tells whether all of a table's column names were text before `read_columns` made them so."""
    names = table.columns if isinstance(table, pd.DataFrame) else table
    return not isinstance(names, pd.Index | Mapping) or all(isinstance(one, str) for one in names)


def _check_width(count: int, name: str) -> None:
    if count > MAX_SIZE:
        raise ValueError(f"`{name}` may have at most {MAX_SIZE:,} columns. Received: {count:,}")


def _are_names(names: Sequence[Any]) -> bool:
    return bool(names) and isinstance(names[0], str)


def _read_column(name: str, given: Any) -> Column:
    if isinstance(given, pd.Index | pd.api.extensions.ExtensionArray):
        given = pd.Series(given)
    if (pyarrow := nw.dependencies.get_pyarrow()) and isinstance(given, pyarrow.Array):
        given = pyarrow.chunked_array([given])
    if isinstance(given, list | tuple) and any(isinstance(cell, bool | np.bool_) for cell in given):
        given = np.array(given, object)  # Beside NaN, NumPy would make numbers of them.
    values = np.atleast_1d(to_numpy(given, name))
    values = values[:, 0] if values.shape[1:] == (1,) else values
    if values.ndim != 1:
        raise ValueError(f"Column {name!r} must hold one value a row. Received: {values.shape}")
    dtype = nw.from_native(given, series_only=True).dtype if is_series(given) else None
    zone = dtype.time_zone if isinstance(dtype, nw.Datetime) else None
    return Column(name, values, dtype in (nw.Categorical, nw.Enum), zone)
