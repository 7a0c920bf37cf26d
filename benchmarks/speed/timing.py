"""Timing two sides fairly."""

import statistics
import time
from collections.abc import Callable
from typing import Any

Work = Callable[[], Any]
Result = tuple[str, float | None, list[float]]
"""The work; the ratio of the peer's figure to ours to aim for; the two figures, and any floor."""


def milliseconds(work: Work) -> float:
    """Returns the time of one call."""
    start = time.perf_counter()
    work()
    return (time.perf_counter() - start) * 1000


def alternate(sides: list[Work], rounds: int, turn: float = 0.0) -> list[float]:
    """Runs the sides in turn, each for at least `turn` ms. Returns their median ms a call."""
    times: list[list[float]] = [[] for _ in sides]
    for _ in range(rounds):
        for side, record in zip(sides, times, strict=True):
            time.sleep(0.02)  # The other side's threads spin for a while.
            calls = [milliseconds(side)]
            while sum(calls) < turn:
                calls.append(milliseconds(side))
            record += calls
    return [statistics.median(record) for record in times]
