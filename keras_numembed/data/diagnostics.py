"""Warnings about columns that can be used, but probably not as the caller meant."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from keras_numembed.exceptions import ColumnWarning, warn

_PRECISION_SAMPLE = 4096


def list_columns(flags: Any, names: Sequence[Any] | None) -> list[Any]:
    """Returns the names, or else the positions, of the flagged columns."""
    return [i if names is None else names[i] for i in np.flatnonzero(flags).tolist()]


def warn_about_columns(flags: Any, names: Sequence[Any] | None, problem: str) -> None:
    """Gives one warning that lists every flagged column."""
    if np.any(flags):
        warn(f"Columns {list_columns(flags, names)} {problem}.", ColumnWarning)


def warn_about_constants(flags: Any, names: Sequence[Any] | None) -> None:
    """Warns of columns with fewer than two distinct finite values."""
    warn_about_columns(
        flags, names, "are constant or all missing, so nothing is learned from their values"
    )


def finite_range(x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns each column's least and greatest finite value: inf and -inf where it has none."""
    finite = np.isfinite(x)
    return x.min(0, where=finite, initial=np.inf), x.max(0, where=finite, initial=-np.inf)


def loses_precision(column: np.ndarray) -> bool:
    """Tells whether float32 merges enough of a column's values to blur its shape.

    Any long float64 column has a few values that collide in float32, so this also asks that
    float32's spacing be coarse next to the column's spread.
    """
    if column.dtype.itemsize < 4 or column.dtype == np.float32:
        return False
    values = np.unique(column[:: max(1, len(column) // _PRECISION_SAMPLE)])
    values = values[np.isfinite(values)]
    with np.errstate(over="ignore"):
        rounded = values.astype(np.float32)
    if not np.isfinite(rounded).all():
        return True
    if len(np.unique(rounded)) >= 0.99 * len(values):
        return False
    low, middle, high = np.quantile(values.astype(np.float64), [0.05, 0.5, 0.95])
    return bool(np.spacing(np.float32(abs(middle))) > 1e-5 * (high - low))
