"""What a column's cells stand for: numbers, dates, durations or categories."""

import collections
import datetime
import decimal
import numbers
import re
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from keras_numembed.data import dates
from keras_numembed.exceptions import ColumnWarning, warn

MISSING_TEXT = frozenset(["", "na", "n/a", "#n/a", "<na>", "null", "none", "nan", "nat", "?"])
"""What stands for a missing number, in lower case."""

_SURVEYED = 2000
_MANY_NUMBERS = 20  # Among fewer, a word is one more category and not a slip.
_MAX_UNPARSEABLE_FRACTION = 0.05
_NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?"
_PLAIN = re.compile(rf"[+-]?(?:{_NUMBER}|inf|infinity)", re.IGNORECASE | re.ASCII)
# Letters before a number make an ID, so only a currency may come first.
_WITH_UNIT = re.compile(
    r"(?P<sign>[+-]?)(?P<before>[A-Z]{0,2}[$€£¥₹]|(?:USD|EUR|GBP|JPY|CHF|INR) )?\s*"
    rf"(?P<number>[+-]?(?:[1-9]\d{{0,2}}(?:,\d{{3}})+(?:\.\d+)?|{_NUMBER}))\s*"
    r"(?P<after>(?:[^\W\d_]|[%°$€£¥₹])(?:[^\W\d_]|[/. ])*[23]?)?"
)
# Such as "1,5", "1 200" and "(12)", whose value would be a guess.
_FORMATTED = re.compile(
    r"(?:[A-Z]{0,2}[$€£¥₹] ?)?(?:[+-]?\d[\d.]*(?:[,'\u2019\s]\d+)+(?:\.\d+)?|\([\d.,$]+\))"
    r"(?: ?[%$€£¥₹]| [A-Za-z]{1,3})?"
)
_DURATION = re.compile(r"-?\d+ days?(?:,? \+?\d\d?:\d\d:[\d.]+)?|\d\d?:\d\d:\d\d(?:\.\d+)?")
_EPOCH = datetime.datetime(1970, 1, 1, tzinfo=datetime.timezone.utc)
_BOOLEANS = {"true": "1", "false": "0"}


class Notation(NamedTuple):
    """How a column of quantities is written."""

    kind: str
    """A "number", a "date", a "duration" or "empty"."""
    unit: str = ""
    day_first: bool | None = None
    has_thousands: bool = False


def detect_notation(name: str | int, cells: np.ndarray) -> Notation | None:
    """Returns how a column's distinct cells are written, or None if they are categories."""
    if not len(cells):
        return Notation("empty")
    if cells.dtype != object:
        kind = {"M": "date", "m": "duration", "b": None}.get(cells.dtype.kind, "number")
        return Notation(kind) if kind else None
    texts = np.array([_clean(cell) for cell in cells if isinstance(cell, str | bytes)], object)
    others = [cell for cell in cells if not isinstance(cell, str | bytes)]
    surveyed = np.sort(texts)[:: max(len(texts) // _SURVEYED, 1)]
    found = collections.Counter(map(_text_notation, surveyed))
    for cell in others[:_SURVEYED]:
        found[Notation("text" if isinstance(cell, bool | np.bool_) else read_object(cell)[0])] += 1
    del found[Notation("empty")]
    if not found:
        return Notation("empty")
    kinds: collections.Counter[str] = collections.Counter()
    for notation, count in found.items():
        kinds[notation.kind] += count
    kind = max(("number", "date", "duration"), key=kinds.__getitem__)
    kind = "number" if kinds["formatted"] > kinds[kind] else kind
    count = kinds[kind] + (kinds["formatted"] if kind == "number" else 0)
    slips = found.total() - count
    if slips and (count < _MANY_NUMBERS or slips > max(_MAX_UNPARSEABLE_FRACTION * count, 2)):
        return None
    if kind == "date":
        return _date_notation(name, texts)
    return _number_notation(texts, found) if kind == "number" else Notation(kind)


def read_cells(cells: np.ndarray, notation: Notation) -> tuple[np.ndarray, np.ndarray]:
    """Returns float64 values, in seconds for times, and flags the cells of another kind."""
    if cells.dtype != object:
        is_time = cells.dtype.kind in "Mm"
        kind = {"M": "date", "m": "duration"}.get(cells.dtype.kind, "number")
        values = dates.to_seconds(cells) if is_time else cells.astype(np.float64)
        return values, ~np.isnan(values) & (kind != notation.kind)
    values, is_wrong = np.full(len(cells), np.nan), np.zeros(len(cells), bool)
    is_text = np.array([isinstance(cell, str | bytes) for cell in cells], bool)
    for index in np.flatnonzero(~is_text):
        kind, values[index] = read_object(cells[index])
        is_wrong[index] = kind != notation.kind
    if is_text.any():
        texts = np.array(list(map(_clean, cells[is_text])), object)
        values[is_text] = found = _parse(texts, notation)
        unread = np.flatnonzero(is_text)[np.isnan(found)]
        is_wrong[unread] = [text.lower() not in MISSING_TEXT for text in texts[np.isnan(found)]]
    return values, is_wrong


def read_object(cell: Any) -> tuple[str, float]:
    """Returns the kind and the value of a cell that is not text."""
    if isinstance(cell, np.datetime64 | np.timedelta64):
        kind = "date" if isinstance(cell, np.datetime64) else "duration"
        return kind, dates.to_seconds(np.array([cell]))[0]
    if isinstance(cell, numbers.Real | decimal.Decimal | np.bool_):
        return "number", float(cell)
    if isinstance(cell, datetime.time):
        cell = datetime.datetime.combine(_EPOCH, cell, _EPOCH.tzinfo) - _EPOCH
    if isinstance(cell, datetime.timedelta):
        return "duration", cell.total_seconds()
    if isinstance(cell, pd.Period):
        cell = cell.to_timestamp()
    if isinstance(cell, datetime.date):
        if not isinstance(cell, datetime.datetime):
            cell = datetime.datetime.combine(cell, datetime.time())
        return "date", (cell.replace(tzinfo=cell.tzinfo or _EPOCH.tzinfo) - _EPOCH).total_seconds()
    return "text", np.nan


def to_text(cell: Any) -> str:
    """Returns a cell as text. `tf.data` gives bytes."""
    return cell.decode(errors="replace") if isinstance(cell, bytes) else str(cell)


def _clean(cell: str | bytes) -> str:
    text = to_text(cell).strip().replace("\u2212", "-")
    return text if len(text) <= dates.MAX_VALUE_LENGTH else "a long text"


def _unit(match: re.Match[str]) -> str:
    return f"{match['before'] or ''}{match['after'] or ''}".strip().lower()


def _text_notation(text: str) -> Notation:
    if text.lower() in MISSING_TEXT:
        return Notation("empty")
    if _PLAIN.fullmatch(text):
        return Notation("number")
    if dates.looks_like_date(text):
        return Notation("date")
    if _DURATION.fullmatch(text) and ":" in text:
        return Notation("duration")
    if match := _WITH_UNIT.fullmatch(text):
        return Notation("number", _unit(match))
    return Notation("formatted" if _FORMATTED.fullmatch(text) else "text")


def _number_notation(texts: np.ndarray, found: collections.Counter[Notation]) -> Notation | None:
    units = collections.Counter({one.unit: n for one, n in found.items() if one.kind == "number"})
    unit, count = units.most_common(1)[0] if units else ("", 0)
    if not unit and any(re.fullmatch(r"0\d+", text) for text in texts):
        return None  # A code, such as a postcode.
    is_slip = count >= _MANY_NUMBERS and units.total() - count <= max(
        _MAX_UNPARSEABLE_FRACTION * count, 2
    )
    if len(units) > 1 and not is_slip and not any("." in text for text in texts):
        return None  # Such as seats "1A" and "2B". With decimals, they are mixed units: refused.
    # "1,200" could be 1.2, unless a cell has a point or a second comma.
    has_thousands = any(re.search(r",\d{3}[.,]\d", text) for text in texts) or unit in ("$", "£")
    return Notation("number", unit, has_thousands=has_thousands)


def _date_notation(name: str | int, texts: np.ndarray) -> Notation | None:
    notation = Notation("date", day_first=dates.settle_day_first(texts))
    if notation.day_first is None:
        unread = texts[np.isnan(dates.parse_dates(texts, None))]
        either = dates.parse_dates(unread, True), dates.parse_dates(unread, False)
        if (unsettled := unread[~np.isnan(either).all(axis=0)]).size:
            warn(
                f"Column {name!r} has dates such as {unsettled[0]!r} that do not settle whether "
                "the day or the month comes first, so it is taken for categories. Convert it "
                "with `pd.to_datetime(column, dayfirst=...)`.",
                ColumnWarning,
            )
            return None
    return notation


def _parse(texts: np.ndarray, notation: Notation) -> np.ndarray:
    """Returns NaN for text that is missing or is not in this notation."""
    if notation.kind == "date":
        return dates.parse_dates(texts, notation.day_first)
    if notation.kind == "duration":
        spelled = [text if _DURATION.fullmatch(text) else "" for text in texts]
        return dates.to_seconds(pd.to_timedelta(spelled, errors="coerce").to_numpy())
    values = pd.to_numeric(texts, errors="coerce").astype(np.float64)
    for index in np.flatnonzero(np.isnan(values)):
        match = _WITH_UNIT.fullmatch(_BOOLEANS.get(texts[index].lower(), texts[index]))
        is_ours = match and _unit(match) in (notation.unit, "")
        if match and is_ours and (notation.has_thousands or "," not in match["number"]):
            sign = -1 if match["sign"] == "-" else 1
            values[index] = sign * float(match["number"].replace(",", ""))
    return values
