"""A date's places in the calendar's cycles."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from keras_numembed.data.reader import DAY

_MIN_PERIODS = 1.5  # In less, a cycle cannot be told from the trend.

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
