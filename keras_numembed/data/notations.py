"""Works out whether a column's cells are numbers, dates or durations, and how they are written.

The rule: a column is of the kind that most of its distinct cells are, and its notation is the one
that fits them all. Where two fit, it stays open, and the reader refuses a cell that depends on it.
"""

import collections
import contextlib
import datetime
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from keras_numembed.data import reader
from keras_numembed.data.reader import Date, Notation, Number
from keras_numembed.data.value_counts import ValueCounts
from keras_numembed.exceptions import ColumnWarning, warn

_SURVEYED = 2000
_MANY_VALUES = 20  # Fewer values that repeat lose nothing as categories.
_MAX_STRAY_SHARE = 0.1
_MAX_UNITS = 5
_POINT_CURRENCIES = ("$", "us$", "£", "¥", "₹", "usd", "gbp")
_ORDINALS = ("st", "nd", "rd", "th")
_FOREIGN_DATE = re.compile(
    r"\d\d?\.?[ -](?:de )?[^\W\d_]{3,}\.?[ -](?:de )?\d{4}|\d{4}-\d\d-\d\d[ T]\d\d:.*"
)
_YEARS_AHEAD, _YEARS_BACK = 10, 110


def detect_kind(column: ValueCounts, is_declared: bool = False) -> str:
    """Returns "number", "date", "duration", "empty" or, unless it is declared none, "category"."""
    kind = _commonest_kind(column, warns=not is_declared)
    return "number" if is_declared and kind == "category" else kind


def _commonest_kind(column: ValueCounts, warns: bool) -> str:
    cells = column.cells
    if not len(cells):
        return "empty"
    if cells.dtype != object:
        return {"M": "date", "m": "duration", "b": "category"}.get(cells.dtype.kind, "number")
    texts = sorted(reader.to_text(cell) for cell in cells if isinstance(cell, str | bytes))
    others = [cell for cell in cells if not isinstance(cell, str | bytes)]
    step = max(len(cells) // _SURVEYED, 1)
    texts = [text for text in map(reader.clean, texts[::step]) if not reader.is_gap(text)]
    kinds = list(map(_kind_of_text, texts))
    found = collections.Counter(kinds + list(map(_kind_of_object, others[::step])))
    if not found:  # Marks alone, such as "+" and "-", are levels.
        is_empty = all(
            reader.to_text(cell).strip().lower() in reader.MISSING_TEXT for cell in cells
        )
        return "empty" if is_empty else "category"
    kind = max(("number", "date", "duration"), key=found.__getitem__)
    count, own = found[kind], [t for t, one in zip(texts, kinds, strict=True) if one == kind]
    if 2 * count <= found.total() and (found.total() > 2 or not found["other"] or not count):
        return "category"
    is_few = count < _MANY_VALUES
    # One word can stand for a gap, and lose nothing. So can a few among many values.
    words = found["word"] * (found["word"] > (1 if is_few else _MAX_STRAY_SHARE * count))
    strays = found.total() - count - found["word"] + words
    if kind == "number":
        numbers = list(filter(None, map(reader.split_number, own)))
        if _are_codes(numbers, count):
            return "category"
        strays += _count_other_units(numbers)
        is_plain = any(
            re.search("[.,]", one.digits) or len(one.before + one.after) > 1 for one in numbers
        )
    else:
        is_plain = any(len(re.findall(r"\d", text)) >= 7 for text in own)
    if not strays or (not is_few and strays <= _MAX_STRAY_SHARE * count):
        return kind
    if is_plain and not (is_few and column.rows >= 2 * len(cells)):
        return kind  # The reader will name a stray cell.
    if warns and not is_few:
        warn(
            f"Column {column.name!r} has {kind}s among many cells that are none, so it is taken "
            "for codes. Name it in `categorical_features` if it is, or else mend those cells.",
            ColumnWarning,
        )
    return "category"


def infer_notation(column: ValueCounts, kind: str) -> Notation:
    """Returns the notation that fits a column of this kind."""
    zones, texts = {column.zone}, []
    gaps: tuple[str, ...] = ()
    if column.cells.dtype == object:
        texts = [reader.clean(cell) for cell in column.cells if isinstance(cell, str | bytes)]
        words = {text.lower() for text in texts if _is_word(text) and not reader.is_gap(text)}
        gaps = tuple(sorted(words)) if 2 * len(words) < len(column.cells) else ()
        zones = set(map(reader.zone_of, column.cells[:: len(column.cells) // _SURVEYED + 1]))
    if kind == "number":
        notation = _number_notation(list(filter(None, map(reader.split_number, texts))))
    elif kind == "date":
        notation = _date_notation(column.name, texts, _shared_zone(zones))
    else:
        matches = filter(None, map(reader.split_duration, texts))
        notation = Notation(has_seconds=not texts or any(one["seconds"] for one in matches))
    return replace(notation, gaps=gaps)


def _is_word(text: str) -> bool:
    is_value = text.lower().lstrip("+-") in ("true", "false", "inf", "infinity")
    return not is_value and not re.search(r"\d", text)


def _kind_of_text(text: str) -> str:
    if _is_word(text):
        return "word"
    if reader.split_number(text) or text.lower().lstrip("+-") in ("inf", "infinity"):
        return "number"
    if (date := reader.split_date(text)) and (date.days(Notation()) or date.day("ymd", 2068)):
        return "date"
    if _FOREIGN_DATE.fullmatch(text):
        return "date"  # The reader will refuse it, which is better than a category.
    return "duration" if reader.split_duration(text) else "other"


def _kind_of_object(cell: Any) -> str:
    return "other" if isinstance(cell, bool | np.bool_) else reader.read_object(cell)[0]


def _are_codes(numbers: Sequence[Number], count: int) -> bool:
    """Tells postcodes, seats such as "12A" and streets' addresses from amounts."""
    if any(re.search("[.,]", one.digits) for one in numbers):
        return False
    units = set(_count_units(numbers)) - {""}
    if len(units) > _MAX_UNITS or (
        len(units) > 1 and all(one in _ORDINALS or re.fullmatch("[a-z]", one) for one in units)
    ):
        return True
    padded = sum(one.digits.startswith("0") and len(one.digits) > 1 for one in numbers)
    has_one_length = len({len(one.digits) for one in numbers}) == 1 and len(numbers[0].digits) > 3
    is_slip = count >= _MANY_VALUES and padded <= max(count / 100, 1) and not has_one_length
    return not units and bool(padded) and not is_slip


def _has_multipliers(numbers: Sequence[Number]) -> bool:
    return any(one.after and one.unit(False)[1] for one in numbers)


def _count_units(numbers: Sequence[Number]) -> collections.Counter[str]:
    has_multipliers = _has_multipliers(numbers)
    return collections.Counter(one.unit(has_multipliers)[0] for one in numbers)


def _main_unit(numbers: Sequence[Number]) -> str:
    """A letter after a few of the numbers, as in "12b", is no unit."""
    units = _count_units(numbers)
    bare = units.pop("", 0)
    unit = max(sorted(units), key=units.__getitem__, default="")
    return "" if re.fullmatch("[a-z]", unit) and units[unit] < bare else unit


def _count_other_units(numbers: Sequence[Number]) -> int:
    own = "", reader.singular(_main_unit(numbers))
    return sum(n for unit, n in _count_units(numbers).items() if reader.singular(unit) not in own)


def _number_notation(numbers: Sequence[Number]) -> Notation:
    unit = _main_unit(numbers)
    settled = [one for one in numbers if len(one.readings) == 1]
    marks = {mark for one in settled for mark in one.readings}
    if not marks and unit in _POINT_CURRENCIES:
        marks = {"."}
    elif not marks:
        marks = _marks_by_habit(numbers, unit)
    mark = marks.pop() if len(marks) == 1 else ""
    other = {".": ",", ",": ".", "": ""}[mark]
    is_grouped = unit in _POINT_CURRENCIES or any(other in one.digits for one in numbers)
    notation = Notation(unit, mark, other * is_grouped, _has_multipliers(numbers))
    if unit != "%":
        return notation
    most = max(abs(float(one.readings.get(mark) or min(one.readings.values()))) for one in numbers)
    return replace(notation, max_fraction=max(most / 100, 1.0))


def _marks_by_habit(numbers: Sequence[Number], unit: str) -> set[str]:
    """Returns the decimal marks that fit where three digits follow every mark.

    Decimals are written to a fixed length, or without zeros at the end, and then few numbers are
    whole. So "1.250" beside "950" has none.
    """
    marked = [one.digits for one in numbers if len(set(one.readings.values())) > 1]
    marks = {digits[-4] for digits in marked}
    if len(marks) != 1:
        return marks
    whole = [int(one.digits) for one in numbers if one.digits.isdecimal()]
    hundreds = sum(value >= 100 for value in whole)
    if hundreds >= (1 if any(digits.endswith("0") for digits in marked) else 3):
        return {".", ","} - marks
    return marks if marks == {"."} and not any(whole) and unit not in ("€", "eur") else set()


def _date_notation(name: str | int, texts: Sequence[str], zone: str | None) -> Notation:
    texts = [text for text in texts if not re.match(r"\d{4}\D", text)]  # Those have one reading.
    notation = Notation(day_first=reader.settle_day_first(texts), zone=zone)
    dates = filter(None, map(reader.split_date, texts))
    if not (short := [one for one in dates if not re.search(r"\d{4}", " ".join(one.fields))]):
        return notation
    if _has_year_first(short):
        notation = replace(notation, year_first=True, day_first=None)
    years = {day.year % 100 for date in short for day in date.days(notation)}
    return replace(notation, last_year=_last_year(name, years)) if years else notation


def _has_year_first(dates: Sequence[Date]) -> bool:
    """Both ends of 24.10.22 could be the year. It is the last, unless the first varies far less."""
    if not all(date.day("ymd", 2068) for date in dates):
        return False
    if not all(date.days(Notation()) for date in dates):
        return True
    first, last = (np.ptp([int(date.fields[end]) for date in dates]) + 1 for end in (0, 2))
    return bool(3 * first < last) and len({date.fields[0] for date in dates}) < len(dates) / 4


def _last_year(name: str | int, years: set[int]) -> int:
    """Returns the end of the hundred years that have these in their middle.

    They are taken for one run, which starts after their widest gap.
    """
    ordered = np.array(sorted(years))
    gaps = np.diff(ordered, prepend=ordered[-1] - 100)
    span, now = 100 - int(gaps.max()), datetime.date.today().year
    # The latest run that has begun. If it ends far in the future, it may be a century older.
    first = now + 1 - (now + 1 - int(ordered[gaps.argmax()])) % 100
    if first + span > now + _YEARS_AHEAD and first - 100 >= now - _YEARS_BACK:
        raise ValueError(
            f"Column {name!r} has years of two digits, which could run from {first} to "
            f"{first + span}, or a century earlier. Write the years in full."
        )
    if first + span + 100 <= now + _YEARS_AHEAD:
        first += 100
    return first + span + (99 - span) // 2


def _shared_zone(zones: set[str | None]) -> str | None:
    zone, *others = zones - {None, ""} or {""}
    if zone in ("", "UTC") and not others:
        return ""
    with contextlib.suppress(ValueError, KeyError):
        return None if others or not reader.to_zone(zone) else zone
    return None
