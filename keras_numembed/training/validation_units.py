"""Noticing validation rows that are in other units than the training rows."""

import itertools
from collections.abc import Sequence

import keras
import numpy as np

from keras_numembed.data.rows import Rows
from keras_numembed.exceptions import DriftWarning, warn
from keras_numembed.models.adaptation import numerical_inputs
from keras_numembed.models.inputs import schema_of
from keras_numembed.tabular.heads.output import Output

_MIN_ROWS = 8


def warn_if_in_other_units(
    model: keras.Model, training: Rows, validation: Rows, outputs: Sequence[Output]
) -> None:
    """Warns of validation data that seems to have missed the training data's preprocessing."""
    if min(len(training), len(validation)) < _MIN_ROWS:
        return
    pairs = zip(numerical_inputs(training), numerical_inputs(validation), strict=True)
    schema = schema_of(model)
    skipped = set()  # Later dates are to be expected, and codes have no units.
    if schema:
        skipped = {
            one.name for one in schema.features if one.cardinality or one.column.kind == "date"
        }
    flags = []
    for (seen, labels), (new, _) in pairs:
        for label, is_far in zip(
            labels or itertools.repeat(None), _are_far(seen, new), strict=False
        ):
            if is_far is not None and str(label) not in skipped:
                flags.append(is_far)
    found = ["features"] if flags.count(True) > len(flags) / 2 else []
    for output, seen, new in zip(outputs, training.y, validation.y, strict=True):
        if output.task == "regression" and any(_are_far(seen, new)):
            found.append("targets")
    if found:
        warn(
            f"The validation {' and '.join(dict.fromkeys(found))} lie far from the training ones, "
            "as if in other units. Transform both alike. In a scikit-learn `Pipeline`, pass "
            "`X_val` and `y_val`, and set `transform_input=['X_val']`; "
            "`TransformedTargetRegressor` leaves `y_val` to you.",
            DriftWarning,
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
