"""Turns what users pass as x, y and weights into checked NumPy arrays."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from keras_numembed.data.diagnostics import loses_precision, warn_about_columns

MISSING_TEXT = ("", "NA", "na", "N/A", "n/a", "NULL", "null", "?")
"""What stands for a missing number in a table of text."""


@dataclass(frozen=True)
class Rows:
    """Rows to adapt on. The arrays may be the caller's own: never write to them."""

    x: np.ndarray
    """float32, (rows, features)."""
    y: np.ndarray | None = None
    """(rows,) or (rows, outputs), with no missing value."""
    weight: np.ndarray | None = None
    """float64, (rows,), all positive."""
    names: Sequence[Any] | None = None
    """The column names, where x had any."""

    def take(self, index: np.ndarray) -> "Rows":
        """Returns a copy of the rows that `index` selects."""
        y, weight = (None if part is None else part[index] for part in (self.y, self.weight))
        return replace(self, x=self.x[index], y=y, weight=weight)


def read_rows(x: Any, y: Any = None, sample_weight: Any = None) -> Rows:
    """Reads arrays, flattening the leading axes and dropping the rows of weight zero."""
    features = read_features(x)
    if features.size == 0:
        raise ValueError(
            f"`x` must have at least one row and one column. Received: shape {features.shape}"
        )
    leading = features.shape[:-1]
    rows = Rows(features.reshape(-1, features.shape[-1]), names=column_names(x))
    if y is not None:
        rows = replace(rows, y=_one_per_row("y", read_target(y), leading))
    if sample_weight is None:
        return rows
    weight = _one_per_row("sample_weight", read_weights(sample_weight), leading)
    if weight.ndim != 1:
        raise ValueError(f"`sample_weight` must be one number a row. Received: {weight.shape}")
    rows = replace(rows, weight=weight)
    return rows if weight.all() else rows.take(weight > 0)


def column_names(x: Any) -> list[Any] | None:
    """Returns a DataFrame's column names, or None for anything else."""
    return list(x.columns) if hasattr(x, "columns") else None


def read_features(x: Any, name: str = "x") -> np.ndarray:
    """Returns x as float32 of shape (..., features), with NaN for a missing value."""
    names = column_names(x)
    if names is None:
        array = to_numpy(x, name)
        if array.ndim < 2:
            raise ValueError(
                f"`{name}` must have shape (rows, features); for one feature, use "
                f"`x.reshape(-1, 1)`, and for a dataset, batch it. "
                f"Received: {type(x).__name__} of shape {array.shape}"
            )
        if array.dtype == np.float32:
            return array
        shape, columns = array.shape, list(np.moveaxis(array, -1, 0))
    else:
        frame = getattr(x, "iloc", x)  # pandas indexes by position here, Polars on the frame.
        shape, columns = x.shape, [np.asarray(frame[:, i]) for i in range(len(names))]

    labels = range(len(columns)) if names is None else names
    columns = [
        to_numbers(column, f"Column {label!r} of `{name}`")
        for label, column in zip(labels, columns, strict=True)
    ]
    warn_about_columns(
        [loses_precision(column) for column in columns],
        names,
        "hold values that float32, in which Keras computes, cannot tell apart. Subtract an "
        "offset (such as the column's mean) or rescale in float64 first",
    )
    with np.errstate(over="ignore"):
        if names is None and array.dtype != object:
            return array.astype(np.float32)
        features = np.empty(shape, np.float32, order="F")
        for index, column in enumerate(columns):
            features[..., index] = column
    return features


def read_target(y: Any, name: str = "y") -> np.ndarray:
    """Returns y as numbers or as text, refusing missing values."""
    target = to_numpy(y, name)
    if target.dtype == object:
        missing = np.array([is_missing(value) for value in target.flat], bool)
        if not missing.any():
            target = np.array(target.tolist())
            if target.dtype == object:
                target = to_numbers(target, f"`{name}`")
    if target.dtype != object:
        missing = ~np.isfinite(target) if target.dtype.kind == "f" else np.zeros(1, bool)
    if missing.any():
        row = np.unravel_index(missing.argmax(), target.shape)[0] if target.ndim else 0
        raise ValueError(
            f"`{name}` must have no missing or infinite value (NaN, None, inf). "
            f"Received: {missing.sum()} of them, the first in row {row}"
        )
    if target.dtype.kind not in "biufUS":
        raise ValueError(f"`{name}` must hold numbers or text. Received: dtype {target.dtype}")
    return target


def read_weights(sample_weight: Any, name: str = "sample_weight") -> np.ndarray:
    """Returns weights as float64: finite, not negative and not all zero."""
    weight = to_numbers(to_numpy(sample_weight, name), f"`{name}`").astype(np.float64)
    bad = ~(np.isfinite(weight) & (weight >= 0))
    if bad.any():
        raise ValueError(f"`{name}` must be finite and not negative. Received: {weight[bad][0]}")
    if not weight.any():
        raise ValueError(f"`{name}` must have a positive weight. Received: all weights are zero")
    return weight


def to_numpy(value: Any, name: str) -> np.ndarray:
    """Converts an array, a nested list, a Series or a tensor of any backend."""
    if hasattr(value, "detach"):  # PyTorch: NumPy reads neither its gradients nor its bfloat16.
        value = value.detach().cpu()
        if "bfloat16" in str(value.dtype):
            value = value.float()
    if np.ma.is_masked(value):
        return value.astype(np.float64).filled(np.nan)
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise ValueError(f"`{name}` must have rows of equal length. Received: {error}") from None
    if array.dtype.kind == "U" and isinstance(value, list | tuple):
        return np.array(value, object)  # NumPy has made text of any NaN or number among them.
    return array.astype(np.float32) if array.dtype.name == "bfloat16" else array


def to_numbers(array: np.ndarray, subject: str) -> np.ndarray:
    """Returns a numeric array as it is, and Python objects as float64. Refuses text and dates."""
    if array.dtype.kind in "biuf":
        return array

    def convert(value: Any) -> float:
        if is_missing(value):
            return np.nan
        if array.dtype != object or isinstance(value, str) or not hasattr(value, "__float__"):
            raise ValueError(f"{subject} must hold numbers. Received: {value!r}")
        return float(value)

    return np.fromiter(map(convert, array.flat), np.float64, array.size).reshape(array.shape)


def is_missing(value: Any) -> bool:
    """Tells None, NaN, NaT and `pandas.NA` from values, without importing pandas."""
    return value is None or type(value).__name__ == "NAType" or bool(value != value)


def _one_per_row(name: str, array: np.ndarray, leading: tuple[int, ...]) -> np.ndarray:
    """Lines `array` up with x's flattened leading axes, repeating a sequence's one value."""
    if array.shape[: len(leading)] == leading:
        flat = array.reshape(int(np.prod(leading)), -1)
    elif array.shape[:1] == leading[:1]:
        flat = array.reshape(leading[0], -1).repeat(int(np.prod(leading[1:])), axis=0)
    else:
        raise ValueError(
            f"`{name}` must have one entry for each of the {leading[0]} rows of `x`. "
            f"Received: shape {array.shape}"
        )
    return flat[:, 0] if flat.shape[1] == 1 else flat
