"""The target, left among the columns."""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import pandas as pd

from keras_numembed.data.tables import Column
from keras_numembed.exceptions import LeakWarning, warn

_MIN_ROWS = 20
_MIN_VALUES_FOR_ORDER = 30
_MIN_ROWS_OF_OTHER_CLASSES = 10  # With fewer, a rare flag could match by chance.


def check_for_leaks(
    columns: Sequence[Column], y: np.ndarray, y_names: Collection[Any], declared: Collection[Any]
) -> None:
    """Refuses a named column that is a checked target. Warns of one that only may be.

    Args:
        y_names: The names that y had in its frame, if any.
        declared: The columns whose kind the user has given, and so has looked at.
    """
    if len(y) < _MIN_ROWS:
        return
    rows = np.arange(0, len(y), len(y) // 2000 + 1)
    sample = [column.take(rows) for column in columns]
    leaks: dict[Any, bool] = {}
    for target in y[rows].reshape(len(rows), -1).T[:32]:
        for column in _columns_like(sample, target):
            is_certain = column.name in y_names or _is_copy(column.values, target)
            can_drop = isinstance(column.name, str) and column.name not in declared
            leaks[column.name] = leaks.get(column.name) or (is_certain and can_drop)
    if len(columns) > 1 and (refused := [name for name in leaks if leaks[name]]):
        raise ValueError(
            f"Columns {refused} hold the target itself, perhaps in another coding, so a model "
            "would learn nothing else. Drop them. If they will be known when you predict, name "
            "them in `numerical_features` or `categorical_features`."
        )
    if leaks:
        warn(
            f"Columns {list(leaks)} give the target away. Drop them, unless they will be known "
            "when you predict.",
            LeakWarning,
        )


def _is_copy(values: np.ndarray, y: np.ndarray) -> bool:
    """Tells y itself, its classes under other names, or what it is the logarithm of."""
    counts = np.bincount(pd.factorize(y)[0])
    if len(y) - counts.max() < _MIN_ROWS_OF_OTHER_CLASSES:
        return False
    if len(counts) <= _MIN_VALUES_FOR_ORDER or {values.dtype.kind, y.dtype.kind} - set("biuf"):
        return True
    with np.errstate(all="ignore"):
        forms = (form(values.astype(float)) for form in (np.positive, np.log, np.log1p, np.log10))
        return any(np.allclose(form, y) for form in forms)


def _columns_like(columns: Sequence[Column], y: np.ndarray) -> list[Column]:
    """Returns the columns that decide y, and that y decides."""
    codes, labels = pd.factorize(y)
    if len(labels) < 2:
        return []
    is_numeric, repeats = y.dtype.kind in "biuf", len(y) >= 4 * len(labels)
    order = np.argsort(y if is_numeric else codes, kind="stable")
    steps_of_y = codes[order][1:] != codes[order][:-1]
    found = []
    for column in columns:
        values = column.values[order]
        if values.dtype.kind in "biuf":
            steps = np.diff(values.astype(np.float64))
            changes = steps != 0
        else:
            changes = np.diff(column.factorize()[1][order]) != 0
            steps = np.full(1, np.nan)
        if not np.array_equal(changes, steps_of_y):  # It changes just where y does.
            continue
        is_recoding = repeats and len(column.factorize()[0]) == len(labels)
        is_ordered = is_numeric and ((steps >= 0).all() or (steps <= 0).all())
        if y.dtype.kind == "f" or len(labels) > _MIN_VALUES_FOR_ORDER:
            is_recoding = is_recoding and len(labels) == 2
        is_equal = is_ordered and np.allclose(values, y[order])
        if is_recoding or is_equal or (is_ordered and len(labels) >= _MIN_VALUES_FOR_ORDER):
            found.append(column)
    return found
