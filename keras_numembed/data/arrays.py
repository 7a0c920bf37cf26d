"""Turns what users pass as numbers, targets and weights into checked NumPy arrays."""

import math
from typing import Any

import narwhals as nw
import numpy as np
import pandas as pd
import scipy.sparse

from keras_numembed.data.diagnostics import loses_precision, warn_about_columns

MAX_SPARSE_CELLS = 500_000_000


def read_features(x: Any, name: str = "x") -> np.ndarray:
    """Returns x as float32 of shape (..., features), with NaN for a missing value."""
    series = named_series(x, name)
    if series is None:
        array = to_numpy(x, name)
        if array.ndim == 1 and is_series(x):
            array = array[:, None]
        if array.ndim < 2:
            raise ValueError(
                f"`{name}` must have shape (rows, features); for one feature, use "
                f"`x.reshape(-1, 1)`, and for a dataset, batch it. "
                f"Received: {type(x).__name__} of shape {array.shape}"
            )
        if array.dtype == np.float32:
            return array
        shape, labelled = array.shape, list(enumerate(np.moveaxis(array, -1, 0)))
    else:
        shape, labelled = x.shape, [(label, to_numpy(one, name)) for label, one in series]

    columns = [to_numbers(column, f"Column {label!r} of `{name}`") for label, column in labelled]
    warn_about_columns(
        [loses_precision(column) for column in columns],
        [label for label, _ in labelled],
        "hold values that float32, in which Keras computes, cannot tell apart. Subtract an "
        "offset (such as the column's mean) or rescale in float64 first, as a `Schema` does",
    )
    with np.errstate(over="ignore"):
        if series is None and array.dtype != object:
            return array.astype(np.float32)
        features = np.empty(shape, np.float32, order="F")
        for index, column in enumerate(columns):
            features[..., index] = column
    return features


def read_target(y: Any, name: str = "y") -> np.ndarray:
    """Returns y as numbers or as labels, refusing missing values."""
    target = to_numpy(y, name)
    missing = pd.isna(target)
    if target.dtype == object and not missing.any():
        is_label = [isinstance(value, str | bytes | pd.Interval) for value in target.flat]
        if not any(is_label):  # Labels stay objects: an array of text pads all to the longest.
            target = to_numbers(np.array(target.tolist()), f"`{name}`")
        elif not all(is_label):
            other = target.flat[is_label.index(False)]
            raise ValueError(f"`{name}` must not mix text and numbers. Received: {other!r}")
    if target.dtype.kind == "f":
        missing = ~np.isfinite(target)
    if np.any(missing):
        row = np.unravel_index(missing.argmax(), target.shape)[0] if target.ndim else 0
        raise ValueError(
            f"`{name}` must have no missing or infinite value (NaN, None, inf). Drop those rows, "
            "and a file's empty ones with `dropna(how='all')`. "
            f"Received: {np.sum(missing)} of them, the first in row {row}"
        )
    if target.dtype.kind not in "biufUSO":
        # scikit-learn's checks look for these words.
        cause = " Complex data not supported." * (target.dtype.kind == "c")
        raise ValueError(
            f"`{name}` must hold numbers or text.{cause} Received: dtype {target.dtype}"
        )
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


def named_series(x: Any, name: str = "x") -> list[tuple[Any, Any]] | None:
    """Returns a DataFrame's (name, series) pairs, or None for anything else."""
    if isinstance(x, pd.DataFrame):  # narwhals refuses a repeated name, even one that is unused.
        return list(x.items())
    if type(x).__name__ == "RecordBatch":
        x = nw.from_arrow(x, backend="pyarrow")
    frame = nw.from_native(x, pass_through=True)
    if isinstance(frame, nw.LazyFrame):
        raise ValueError(
            f"`{name}` must be in memory: call `collect`. Received: {type(x).__name__}"
        )
    if not isinstance(frame, nw.DataFrame):
        return None
    return [(series.name, series) for series in frame.iter_columns()]


def column_names(x: Any) -> list[Any] | None:
    """Returns a DataFrame's column names, or None for anything else."""
    series = named_series(x)
    return None if series is None else [label for label, _ in series]


def is_series(value: Any) -> bool:
    """Tells whether a value is one column of any DataFrame library."""
    return isinstance(value, nw.Series) or nw.dependencies.is_into_series(value)


def to_numpy(value: Any, name: str) -> np.ndarray:
    """Converts an array, a nested list, a Series, a sparse matrix or a tensor of any backend."""
    if is_series(value):
        return _series_to_numpy(nw.from_native(value, series_only=True))
    if scipy.sparse.issparse(value):
        if math.prod(value.shape) > MAX_SPARSE_CELLS:
            raise ValueError(
                f"A sparse `{name}` is filled in, so it may have at most {MAX_SPARSE_CELLS:,} "
                f"cells. Pass it as a stream of batches. Received: shape {value.shape}"
            )
        return value.toarray()
    if hasattr(type(value), "detach"):  # PyTorch: NumPy reads neither its gradients nor bfloat16.
        value = value.detach().cpu()
        if "bfloat16" in str(value.dtype):
            value = value.float()
    if isinstance(value, np.ma.MaskedArray) and value.mask.any():
        return np.ma.filled(value.astype(np.float64), np.nan)
    if isinstance(value, list | tuple) and any(isinstance(cell, str) for cell in value[:1]):
        return np.array(value, object)
    try:
        array = np.asarray(value)
    except (ValueError, TypeError, NotImplementedError) as error:
        if hasattr(value, "dtype"):
            raise ValueError(
                f"`{name}` must hold values, and a symbolic tensor has none. Call "
                "`schema.transform` before making a dataset, or in a generator, and not inside "
                f"`Dataset.map` or a model. Received: {type(value).__name__}"
            ) from None
        raise ValueError(f"`{name}` must have rows of equal length. Received: {error}") from None
    if array.dtype.kind == "U" and isinstance(value, list | tuple):
        return np.array(value, object)  # NumPy has made text of any NaN or number among them.
    return array.astype(np.float32) if array.dtype.name == "bfloat16" else array


def to_numbers(array: np.ndarray, subject: str) -> np.ndarray:
    """Returns a numeric array as it is, and Python objects as float64. Refuses text and dates."""
    if array.dtype.kind in "biuf":
        return array

    def convert(value: Any) -> float:
        if pd.isna(value) is True:
            return np.nan
        if array.dtype != object or isinstance(value, str) or not hasattr(value, "__float__"):
            raise ValueError(f"{subject} must hold numbers. Received: {value!r}")
        return float(value)

    return np.fromiter(map(convert, array.flat), np.float64, array.size).reshape(array.shape)


def _series_to_numpy(series: nw.Series) -> np.ndarray:
    native, dtype = series.to_native(), series.dtype
    if isinstance(getattr(native, "dtype", None), pd.PeriodDtype):
        return native.dt.to_timestamp().to_numpy()
    is_pandas = isinstance(native, pd.Series)
    if is_pandas and _holds_packed_text(native.dtype):
        positions, texts = pd.factorize(native)  # One Python string for each text, not each row.
        return np.append(texts.to_numpy(object), np.nan)[positions]
    if dtype in (nw.Int128, nw.UInt128) or (dtype == nw.Categorical and not is_pandas):
        return np.array(series.to_list(), object)  # Polars panics, and Arrow drops the gaps.
    values = np.asarray(native) if is_pandas and dtype != nw.Datetime else series.to_numpy()
    if values.dtype.kind == "f" and not dtype.is_float() and (np.abs(values) > 2**53).any():
        return np.array(series.to_list(), object)  # Integers, made floats by a missing value.
    return values


def _holds_packed_text(dtype: Any) -> bool:
    if isinstance(dtype, pd.CategoricalDtype):
        dtype = dtype.categories.dtype
    return isinstance(dtype, pd.StringDtype)
