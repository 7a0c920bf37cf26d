"""The validation rows: choosing some when none are given, and checking those that are."""

from collections.abc import Mapping
from typing import Any

import keras
import numpy as np
from sklearn.model_selection import train_test_split

from keras_numembed.data.diagnostics import warn
from keras_numembed.data.rows import Rows
from keras_numembed.models.adaptation import numerical_inputs
from keras_numembed.models.inputs import schema_of

_MIN_ROWS = 8  # Fewer say nothing about when to stop.
_MAX_ROWS = 20_000  # More say little more.


def hold_out(
    rows: np.ndarray, classes: np.ndarray | None, fraction: float, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """Splits `rows` in two, keeping the classes' shares. A rare class stays whole in training."""
    offered, fraction = rows, min(fraction, _MAX_ROWS / len(rows))
    if classes is not None:
        counts = np.bincount(classes[rows])[classes[rows]]
        offered = rows[counts * min(fraction, 1 - fraction) >= 1]
    count = int(len(offered) * fraction)
    if count < _MIN_ROWS:
        return rows, rows[:0]
    _, held = train_test_split(
        offered,
        test_size=count,
        stratify=None if classes is None else classes[offered],
        random_state=seed,
    )
    return np.setdiff1d(rows, held), np.sort(held)


def warn_if_in_other_units(
    model: keras.Model, training: Rows, validation: Rows, tasks: Mapping[Any, str]
) -> None:
    """Warns of validation rows that a transformation of the training rows has passed by."""
    if min(len(training), len(validation)) < _MIN_ROWS:
        return
    schema, pairs = (
        schema_of(model),
        zip(*map(numerical_inputs, (training, validation)), strict=True),
    )
    flags = [flag for (one, _), (other, _) in pairs for flag in _are_far(one, other)]
    if schema:  # Later dates are to be expected.
        flags = [
            f for f, one in zip(flags, schema.numerical, strict=True) if one.column.kind != "date"
        ]
    flags = [flag for flag in flags if flag is not None]
    found = ["features"] if flags.count(True) > len(flags) / 2 else []
    for name in (name for name, task in tasks.items() if task == "regression"):
        if any(_are_far(training.for_output(name).y, validation.for_output(name).y)):
            found.append("targets")
    if found:
        warn(
            f"The validation {' and '.join(dict.fromkeys(found))} lie far from the training ones, "
            "as if in other units. Transform both alike. In a scikit-learn `Pipeline`, pass "
            "`X_val` and `y_val`, and set `transform_input=['X_val']`; "
            "`TransformedTargetRegressor` leaves `y_val` to you."
        )


def _are_far(training: np.ndarray, validation: np.ndarray) -> list[bool | None]:
    """Flags each column that is mostly out of range, or far wider or narrower. None cannot tell."""
    flags: list[bool | None] = []
    samples = (a[:: len(a) // 2000 + 1].reshape(-1, a.shape[-1]).T for a in (training, validation))
    for pair in zip(*samples, strict=True):
        seen, new = (column[np.isfinite(column)].astype(np.float64) for column in pair)
        if min(len(seen), len(new)) < _MIN_ROWS or not np.ptp(seen):
            flags.append(None)
            continue
        spreads = sorted(np.ptp(np.quantile(column, [0.1, 0.9])) for column in (seen, new))
        is_outside = np.mean((new < seen.min()) | (new > seen.max())) > 0.5
        flags.append(bool(is_outside or 0 < 10 * spreads[0] < spreads[1]))
    return flags
