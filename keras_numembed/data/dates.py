"""Dates: reading them from text, and their places in the calendar's cycles."""

import datetime
import re
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

MAX_VALUE_LENGTH = 200
"""A longer cell is no number or date. A pattern could take minutes to find that out."""
DAY = 86_400
YEAR = 365.25 * DAY
_MIN_PERIODS = 1.5  # In less, a cycle cannot be told from the trend.

_TIME = r"((?:,? |T)\d{1,2}:\d\d.*)?"
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_YEAR_FIRST = re.compile(r"\d{4}[-/.]\d\d?[-/.]\d\d?" + _TIME)
_YEAR_LAST = re.compile(r"(\d\d?)[-/.](\d\d?)(?:[-/.](\d{4})|/(\d\d))" + _TIME)
_NAMED_MONTH = re.compile(
    rf"(?:[a-z]+,? )?(?:\d\d?[ -]{_MONTH}[ -]|{_MONTH} \d\d?,? )\d\d(?:\d\d)?{_TIME}", re.IGNORECASE
)
_ZONE = re.compile(r":\d\d(?:\.\d+)?(?: ?[AaPp][Mm])? ?(Z|UTC|GMT|[+-]\d\d(?::?\d\d)?)$")
_OTHER_ZONE = re.compile(r":\d\d.*\b(?!(?:AM|PM|UTC|GMT)\b)[A-Z]{2,5}\b")


def looks_like_date(text: str) -> bool:
    """Tells whether text spells out a day, a month and a year."""
    forms = _YEAR_FIRST, _YEAR_LAST, _NAMED_MONTH
    return len(text) <= MAX_VALUE_LENGTH and any(form.fullmatch(text) for form in forms)


def has_short_year(text: str) -> bool:
    """Tells whether a date's year has two digits."""
    return looks_like_date(text) and not re.search(r"\d{4}", re.sub(r"\d\d?:\d\d.*", "", text))


def zone_of(cell: Any) -> str | None:
    """Returns a date's time zone, "" if it has none, and None if the cell is no date."""
    if isinstance(cell, datetime.datetime) and cell is not pd.NaT and cell.tzinfo:
        return "UTC" if str(cell.tzinfo) in ("UTC", "Etc/UTC", "tzutc()") else str(cell.tzinfo)
    if isinstance(cell, datetime.date | np.datetime64):
        return None if pd.isna(cell) else ""
    if not isinstance(cell, str) or not looks_like_date(cell.strip()):
        return None
    suffix = match[1] if (match := _ZONE.search(cell.strip())) else ""
    return "UTC" if suffix and not suffix.strip("+-0:ZUTCGM") else suffix


def settle_day_first(texts: np.ndarray) -> bool | None:
    """Returns whether dates such as 31/01/2024 have the day first, or None if they do not say."""
    found = [match for match in map(_YEAR_LAST.fullmatch, texts) if match]
    first, second = (any(int(match[field]) > 12 for match in found) for field in (1, 2))
    return None if first == second else first


def parse_dates(texts: np.ndarray, day_first: bool | None) -> np.ndarray:
    """Returns Unix seconds, with NaN for text that is no date or could be two."""
    seconds = _parse(texts, "ISO8601")
    seconds[[len(text) < 7 or text[4] not in "-/." for text in texts]] = np.nan  # Such as "2024".
    others = [i for i in np.flatnonzero(np.isnan(seconds)) if looks_like_date(texts[i])]
    if others:
        day_first = settle_day_first(texts[others]) if day_first is None else day_first
        ordered = np.array([_put_year_first(text, day_first) for text in texts[others]], object)
        found = _parse(ordered, "ISO8601")
        # Of a zone such as "EST", which has several meanings, pandas would warn.
        is_unread = np.isnan(found) & [not _OTHER_ZONE.search(text) for text in ordered]
        found[is_unread] = _parse(ordered[is_unread], "mixed")  # The slow parser.
        seconds[others] = found
    return seconds


def to_seconds(values: np.ndarray) -> np.ndarray:
    """Returns NumPy's dates as Unix seconds, or its durations as seconds."""
    if values.dtype.kind == "M":
        values = values - np.datetime64(0, "s")
    return values / np.timedelta64(1, "s")


def _parse(texts: np.ndarray, form: str) -> np.ndarray:
    parsed = pd.to_datetime(texts, format=form, utc=True, errors="coerce", cache=False)
    return to_seconds(parsed.tz_convert(None).to_numpy())


def _put_year_first(text: str, day_first: bool | None) -> str:
    """Left to guess, pandas would swap the day and the month in some rows alone."""
    if not (match := _YEAR_LAST.fullmatch(text)):
        return text
    first, second, year, short_year, time = match.groups("")
    day, month = map(int, (first, second) if day_first else (second, first))
    if month > 12 or (day_first is None and day != month):
        return ""
    year = year or ("19" if int(short_year) > 68 else "20") + short_year
    return f"{year}-{month:02}-{day:02}{time.lstrip(',')}"


# The cycles use only arithmetic and `floor`, so that an exported graph can compute them too.
Floor = Callable[[Any], Any]


def _divide(whole: Any, by: int, floor: Floor) -> Any:
    return floor((whole + 0.5) / by)  # The half makes it exact even through a reciprocal.


def _days(seconds: Any, floor: Floor) -> Any:
    return floor((seconds + 1e-5) / DAY)


def _remainder(whole: Any, by: int, floor: Floor) -> Any:
    return whole - _divide(whole, by, floor) * by


def _days_since_march(seconds: Any, floor: Floor) -> Any:
    """In a year that starts on 1 March, the leap day comes last and moves no other."""
    day = _remainder(_days(seconds, floor) + 719_468, 146_097, floor)  # The leap years repeat.
    leaps = _divide(day, 1460, floor) - _divide(day, 36_524, floor) + _divide(day, 146_096, floor)
    year = _divide(day - leaps, 365, floor)
    return day - year * 365 - _divide(year, 4, floor) + _divide(year, 100, floor)


def _hour(seconds: Any, floor: Floor) -> Any:
    return (seconds - _days(seconds, floor) * DAY) / 3600


def _weekday(seconds: Any, floor: Floor) -> Any:
    return _remainder(_days(seconds, floor) + 3, 7, floor)


def _day_of_month(seconds: Any, floor: Floor) -> Any:
    day = _days_since_march(seconds, floor)
    month = _divide(day * 5 + 2, 153, floor)  # Every five months have 153 days.
    return day - _divide(month * 153 + 2, 5, floor) + 1


def _season(seconds: Any, floor: Floor) -> Any:
    return _remainder(_days_since_march(seconds, floor) + 60, 366, floor) + 1


class Cycle(NamedTuple):
    """One cycle of the calendar."""

    days: float
    place: Callable[[Any, Floor], Any]
    levels: int = 0
    """Its number of categories, or 0 if a place in it is a number."""


CYCLES = {
    "hour": Cycle(1, _hour),
    "weekday": Cycle(7, _weekday, levels=7),
    "day of month": Cycle(30.4, _day_of_month),
    "season": Cycle(365.25, _season),
}


def supported_cycles(seconds: np.ndarray) -> tuple[str, ...]:
    """Names the cycles that sorted, distinct dates go round, and sample finely enough."""
    if len(seconds) < 2:
        return ()
    span, step = np.ptp(seconds) / DAY, np.diff(seconds).min() / DAY
    return tuple(
        name
        for name, cycle in CYCLES.items()
        if span >= _MIN_PERIODS * cycle.days
        and step <= 0.51 * cycle.days
        and np.ptp(cycle.place(seconds, np.floor)) > 0
    )
