"""What a single cell of text or a Python object stands for."""

import datetime
import decimal
import numbers
import re
import unicodedata
from typing import Any

import numpy as np

from keras_numembed.data.arrays import MISSING_TEXT, is_missing
from keras_numembed.estimators.frames import Column

_NUMBER = re.compile(r"[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|inf(inity)?)", re.IGNORECASE | re.ASCII)
# Such as "1,5", "1 200", "$3.50", "(12)" and "12%", whose value would be a guess.
_FORMATTED_NUMBER = re.compile(r"[-+\u2212($€£¥₹ ]*[.,]?\d[\d.,'\u2019\s]*(e[+-]?\d+)?[)%$€£¥₹ ]*")
_NUMBER_WITH_UNIT = re.compile(r"[a-z$]{1,3} -?\d+[.,][\d.,]+|-?\d+[.,][\d.,]+ ?[a-z]{1,3}")
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([T ].+)?")
_WHOLE_NUMBER = re.compile(r"^(-?\d+)\.0+$")
_BOOLEANS = {"true": "1", "false": "0"}
_EPOCH = datetime.datetime(1970, 1, 1, tzinfo=datetime.timezone.utc)
_SECOND = np.timedelta64(1, "s")


def distinct_cells(column: Column) -> tuple[list[Any], np.ndarray]:
    """Returns a column's distinct values, and each row's position among them."""
    if column.values.dtype != object:
        distinct, positions = np.unique(column.values, return_inverse=True)
        return list(distinct), positions
    seen: dict[Any, int] = {}
    try:
        found = [seen.setdefault(value, len(seen)) for value in column.values]
    except TypeError as error:
        raise TypeError(
            f"In column {column.name!r}, each argument must be a string, a number or a date. "
            f"Received: {error}"
        ) from None
    return list(seen), np.array(found, np.intp)


def read_quantity(cell: Any) -> tuple[str, float]:
    """Returns what a cell is and its value, which is in seconds for a date or a duration.

    It is a "number", "date", "duration", "missing", "text" or a "formatted" number.
    """
    if isinstance(cell, bytes):
        cell = cell.decode(errors="replace")
    if isinstance(cell, str):
        return _read_text(cell.strip())
    if is_missing(cell):
        return "missing", np.nan
    if isinstance(cell, np.datetime64 | np.timedelta64):
        kind, seconds = read_times(np.array([cell]))
        return kind, seconds[0]
    if isinstance(cell, numbers.Real | decimal.Decimal | np.bool_):
        return "number", float(cell)
    if isinstance(cell, datetime.timedelta):
        return "duration", cell.total_seconds()
    if isinstance(cell, datetime.time):
        return (
            "duration",
            cell.hour * 3600 + cell.minute * 60 + cell.second + cell.microsecond / 1e6,
        )
    if isinstance(cell, datetime.date):
        if not isinstance(cell, datetime.datetime):
            cell = datetime.datetime.combine(cell, datetime.time())
        return "date", (cell.replace(tzinfo=cell.tzinfo or _EPOCH.tzinfo) - _EPOCH).total_seconds()
    return "text", np.nan


def read_times(values: np.ndarray) -> tuple[str, np.ndarray]:
    """Does what `read_quantity` does, for an array of NumPy's dates or durations."""
    if values.dtype.kind == "m":
        return "duration", values / _SECOND
    return "date", (values - np.datetime64(0, "s")) / _SECOND


def read_level(cell: Any) -> str:
    """Returns a category's name, under which 1, 1.0, "1" and True are equal. Missing is ""."""
    if is_missing(cell):
        return ""
    if not isinstance(cell, str):
        kind, value = read_quantity(cell)
        if kind in ("date", "duration"):
            return f"{value} s"
        if kind == "number" and value.is_integer():
            return str(int(cell))
    text = unicodedata.normalize("NFC", str(cell).strip())
    return _BOOLEANS.get(text.lower()) or _WHOLE_NUMBER.sub(r"\1", text)


def _read_text(text: str) -> tuple[str, float]:
    if text in MISSING_TEXT or text.lower() in ("nan", "nat", "none", "<na>"):
        return "missing", np.nan
    if _NUMBER.fullmatch(text):
        return "number", float(text)
    if _ISO_DATE.fullmatch(text):
        try:
            return read_quantity(datetime.datetime.fromisoformat(text.replace("Z", "+00:00")))
        except ValueError:
            return "text", np.nan
    is_number = any(form.fullmatch(text.lower()) for form in (_FORMATTED_NUMBER, _NUMBER_WITH_UNIT))
    return "formatted" if is_number else "text", np.nan
