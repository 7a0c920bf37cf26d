"""Checked rows: the one record that everything below the public functions takes."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import keras
import numpy as np
import pandas as pd

from keras_numembed.data.arrays import column_names, read_features
from keras_numembed.data.labels import read_labels


@dataclass(frozen=True)
class Rows:
    """Arrays with one entry a row. They may be the caller's own: never write to them."""

    x: Any
    """float32 of shape (rows, features) for a layer; for a model, as it takes its inputs."""
    y: Any = None
    """With no missing value. For a model, a list with an entry, or None, for each output."""
    weight: Any = None
    """float64 of shape (rows,). For a model, such a list."""
    names: Sequence[Any] | None = None
    """The columns' names, if any. For a model, one such list for each input."""
    groups: np.ndarray | None = None
    """A number for each row. Rows that share one stay on one side of every holdout and fold."""

    def __len__(self) -> int:
        return len(flatten(self.x)[0])

    @property
    def parts(self) -> tuple[Any, Any, Any]:
        """x, y and the weights."""
        return self.x, self.y, self.weight

    def take(self, index: Any) -> "Rows":
        """Returns the rows that `index` selects."""
        x, y, weight = map_arrays(lambda array: array[index], self.parts)
        return Rows(x, y, weight, self.names, None if self.groups is None else self.groups[index])

    def for_output(self, index: int) -> "Rows":
        """Returns a model's rows with only one output's target and weights."""
        return replace(self, y=self.y[index], weight=self.weight[index])


def map_arrays(function: Callable[..., Any], *structures: Any) -> Any:
    """As `keras.tree.map_structure`, but None stays None."""
    return keras.tree.map_structure(lambda *a: None if a[0] is None else function(*a), *structures)


def flatten(structure: Any) -> list[Any]:
    """As `keras.tree.flatten`, without any None."""
    return [one for one in keras.tree.flatten(structure) if one is not None]


def read_rows(x: Any, y: Any = None, sample_weight: Any = None) -> Rows:
    """Reads the arrays that a layer adapts on."""
    features = read_features(x)
    if features.size == 0:
        raise ValueError(
            f"`x` must have at least one row and one column. Received: shape {features.shape}"
        )
    (target,), (weight,) = read_labels(x, y, sample_weight, len(features))
    return feature_rows(Rows(features, target, weight, column_names(x)))


def feature_rows(rows: Rows) -> Rows:
    """Flattens the leading axes of (..., features), and drops the rows of weight zero."""
    leading = rows.x.shape[:-1]
    y = None if rows.y is None else _one_per_row("y", rows.y, leading)
    weight = None if rows.weight is None else _one_per_row("sample_weight", rows.weight, leading)
    if weight is not None and weight.ndim != 1:
        raise ValueError(f"`sample_weight` must be one number a row. Received: {weight.shape}")
    groups = None if rows.groups is None else _one_per_row("groups", rows.groups, leading)
    rows = Rows(rows.x.reshape(-1, rows.x.shape[-1]), y, weight, rows.names, groups)
    return rows if weight is None or weight.all() else rows.take(weight > 0)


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


def hash_whole_rows(*arrays: np.ndarray) -> np.ndarray:
    """Returns an int64 for each row, which is the same for rows that are equal in every array."""
    frames = [pd.DataFrame(array.reshape(len(array), -1)) for array in arrays]
    joined = pd.concat(frames, axis=1, ignore_index=True)
    return pd.util.hash_pandas_object(joined, index=False, categorize=False).to_numpy().view("i8")
