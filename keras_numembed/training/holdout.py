"""The validation rows: choosing some when none are given, and checking those that are."""

import math
import random
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from sklearn.model_selection import train_test_split

from keras_numembed.arguments import check_rate
from keras_numembed.data.diagnostics import warn
from keras_numembed.data.rows import Rows
from keras_numembed.layers.output import Output
from keras_numembed.models.adaptation import numerical_inputs
from keras_numembed.models.inputs import schema_of
from keras_numembed.models.outputs import task_of
from keras_numembed.training.sources import RowSource

_MIN_ROWS = 8  # Fewer say nothing about when to stop.
_MAX_ROWS = 20_000  # More say little more.


def hold_out(
    rows: np.ndarray, fraction: float, *, seed: int | None, classes: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Splits row numbers into those for training and those for validation.

    Args:
        rows: The row numbers.
        fraction: The share to hold out.
        seed: For a random choice of up to 20,000 rows, or of none if they would be under 8. With
            None the last rows are taken, as in Keras.
        classes: Each row's class. The choice keeps their shares, and a rare one whole in training.
    """
    if seed is None:
        start = math.floor(len(rows) * (1 - fraction))
        return rows[:start], rows[start:]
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


def with_validation(
    source: RowSource, data: Any, split: float | None, fraction: float | None = None
) -> tuple[RowSource, RowSource | None]:
    """Returns the training and the validation rows, by the first of the three that is given.

    They are `validation_data`, `validation_split` and `validation_fraction`.
    """
    if data is not None:
        return source, RowSource.for_scoring(source.reader, data, "validation", source.rows.names)
    if split is not None and check_rate("validation_split", split):
        kept, held = hold_out(np.arange(len(source.rows)), split, seed=None)
        if source.stream is not None or not len(kept) or not len(held):
            received = "a dataset" if source.stream is not None else f"{len(source)} rows"
            raise ValueError(
                f"validation_split={split} needs a table with rows for both parts; else give "
                f"`validation_data`. Received: {received}"
            )
    elif fraction and source.stream is None:
        fraction, seed = check_rate("validation_fraction", fraction), random.getrandbits(31)
        kept, held = hold_out(np.arange(len(source)), fraction, seed=seed, classes=_classes(source))
    else:
        return source, None
    return source.take(kept), source.take(held) if len(held) else None


def warn_if_in_other_units(
    model: keras.Model, training: Rows, validation: Rows, outputs: Sequence[Output]
) -> None:
    """Warns of validation data that seems to have missed the training data's preprocessing."""
    if min(len(training), len(validation)) < _MIN_ROWS:
        return
    pairs = zip(numerical_inputs(training), numerical_inputs(validation), strict=True)
    flags = [flag for (one, _), (other, _) in pairs for flag in _are_far(one, other)]
    if schema := schema_of(model):  # Later dates are to be expected.
        flags = [
            f for f, one in zip(flags, schema.numerical, strict=True) if one.column.kind != "date"
        ]
    flags = [flag for flag in flags if flag is not None]
    found = ["features"] if flags.count(True) > len(flags) / 2 else []
    for output, seen, new in zip(outputs, training.y, validation.y, strict=True):
        if output.task == "regression" and any(_are_far(seen, new)):
            found.append("targets")
    if found:
        warn(
            f"The validation {' and '.join(dict.fromkeys(found))} lie far from the training ones, "
            "as if in other units. Transform both alike. In a scikit-learn `Pipeline`, pass "
            "`X_val` and `y_val`, and set `transform_input=['X_val']`; "
            "`TransformedTargetRegressor` leaves `y_val` to you."
        )


def _classes(source: RowSource) -> np.ndarray | None:
    """Returns each row's class, if the model has one output and that is for classes."""
    outputs, y = source.reader.outputs, source.rows.y[0]
    if len(outputs) > 1 or task_of(outputs[0]) not in ("binary", "multiclass") or y.size != len(y):
        return None
    return np.unique(y.ravel(), return_inverse=True)[1]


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
