"""Checks of scalar arguments. Each returns a plain Python value, fit for a JSON config."""

import math
from collections.abc import Collection, Iterable, Sequence
from numbers import Integral, Real
from typing import Any

TASKS = ("regression", "binary", "multiclass", "multilabel")

MAX_SEED = 2**31 - 1
MAX_SIZE = 65_536
"""The most bins, frequencies or units that a layer takes."""


def check_int(name: str, value: Any, low: int = 1, high: float = MAX_SIZE) -> int:
    """Returns `value` if it is an integer from `low` to `high`."""
    if isinstance(value, bool) or not isinstance(value, Integral) or not low <= int(value) <= high:
        rule = f"of at least {low}" if high == math.inf else f"from {low} to {high:,}"
        raise ValueError(f"`{name}` must be an integer {rule}. Received: {name}={value!r}")
    return int(value)


def check_count(name: str, value: Any) -> int:
    """Returns `value` if it is a positive integer, however large."""
    return check_int(name, value, high=math.inf)


def check_float(name: str, value: Any, *, allow_zero: bool = False) -> float:
    """Returns `value` if it is a finite, positive number."""
    is_number = isinstance(value, Real) and not isinstance(value, bool)
    if not is_number or not (0 < value < math.inf or (allow_zero and value == 0)):
        rule = "0 or more" if allow_zero else "above 0"
        raise ValueError(f"`{name}` must be a finite number, {rule}. Received: {name}={value!r}")
    return float(value)


def check_rate(name: str, value: Any) -> float:
    """Returns `value` if it is a dropout rate."""
    if check_float(name, value, allow_zero=True) >= 1:
        raise ValueError(f"`{name}` must be below 1. Received: {name}={value!r}")
    return float(value)


def check_choice(name: str, value: Any, choices: Collection[Any]) -> Any:
    """Returns `value` if it is one of `choices`."""
    if not isinstance(value, str | None) or value not in choices:
        listed = ", ".join(map(repr, choices))
        raise ValueError(f"`{name}` must be one of {listed}. Received: {name}={value!r}")
    return value


def check_selection(name: str, chosen: Any, names: Sequence[Any]) -> list[int]:
    """Returns the positions that a name, a position or a list of them picks. A name wins."""
    is_list = isinstance(chosen, Iterable) and not isinstance(chosen, str)
    items = list(chosen) if is_list else [chosen]
    known = {str(position): position for position in range(len(names))}
    known |= {str(label): position for position, label in enumerate(names)}
    if wrong := [item for item in items if str(item) not in known]:
        raise ValueError(
            f"`{name}` must be among {list(names)}, or their positions. Received: {wrong}"
        )
    return [known[str(item)] for item in items]
