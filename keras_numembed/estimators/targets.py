"""From a user's target to a model's, and back."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from sklearn.utils import column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from keras_numembed.data.arrays import read_target, to_numbers, to_numpy
from keras_numembed.data.targets import MAX_CLASSES
from keras_numembed.estimators.quantities import Shift


@dataclass(frozen=True)
class Values:
    """A regression target: one number a row, or several."""

    shifts: list[Shift]
    is_flat: bool
    task = "regression"

    @staticmethod
    def read(y: Any, name: str) -> np.ndarray:
        """Returns checked float64 values."""
        values = to_numbers(read_target(y, name), f"For regression, `{name}`").astype(np.float64)
        if values.ndim not in (1, 2):
            raise ValueError(f"`{name}` must have one or two axes. Received: shape {values.shape}")
        return values

    @classmethod
    def fit(cls, y: np.ndarray, weight: np.ndarray | None) -> "Values":
        """Fits on what `read` returned."""
        kept = y.reshape(len(y), -1)[slice(None) if weight is None else weight > 0]
        return cls([Shift.fit(column) for column in kept.T], y.ndim == 1)

    @property
    def output_dim(self) -> int:
        """The model's number of outputs."""
        return len(self.shifts)

    def encode(self, y: np.ndarray, name: str) -> np.ndarray:
        """Returns float32 of shape (rows, outputs)."""
        columns = y.reshape(len(y), -1).T
        if len(columns) != self.output_dim:
            raise ValueError(
                f"`{name}` must hold {self.output_dim} number(s) a row. Received: shape {y.shape}"
            )
        return np.stack([s.apply(c) for s, c in zip(self.shifts, columns, strict=True)], 1)

    def decode(self, outputs: np.ndarray) -> np.ndarray:
        """Returns predictions in the units and the shape of y."""
        values = np.stack([s.undo(c) for s, c in zip(self.shifts, outputs.T, strict=True)], 1)
        return values[:, 0] if self.is_flat else values

    def to_json(self) -> dict[str, Any]:
        """Returns plain lists, dicts and numbers."""
        return asdict(self)

    @classmethod
    def from_json(cls, state: dict[str, Any]) -> "Values":
        """Undoes `to_json`."""
        return cls([Shift(**shift) for shift in state["shifts"]], state["is_flat"])


@dataclass(frozen=True)
class Classes:
    """A target of labels."""

    labels: np.ndarray
    """In sorted order, which is that of their codes."""

    @staticmethod
    def read(y: Any, name: str) -> np.ndarray:
        """Returns checked labels, of shape (rows,)."""
        given = to_numpy(y, name)
        labels = column_or_1d(read_target(given, name), warn=True)
        if labels.dtype.kind == "S":
            raise ValueError(f"`{name}` must hold numbers or text, not bytes. Decode it first.")
        if labels.dtype.kind == "f":
            check_classification_targets(labels)
        if given.dtype == object and labels.dtype.kind == "U":
            if other := [label for label in given.flat if not isinstance(label, str)]:
                raise ValueError(f"`{name}` must not mix text and numbers. Received: {other[0]!r}")
            return labels.astype(object)
        return labels

    @classmethod
    def fit(cls, y: np.ndarray, weight: np.ndarray | None) -> "Classes":
        """Fits on what `read` returned."""
        labels = np.unique(y)
        count = len(labels if weight is None else np.unique(y[weight > 0]))
        if count < 2 or len(labels) > MAX_CLASSES:
            received = "1 class" if count < 2 else f"{len(labels):,} classes"
            raise ValueError(
                f"`y` must have from 2 to {MAX_CLASSES:,} classes, in rows of positive weight. "
                f"Received: {received}"
            )
        return cls(labels)

    @property
    def task(self) -> str:
        """The task, as the builders name it."""
        return "binary" if len(self.labels) == 2 else "multiclass"

    @property
    def output_dim(self) -> int:
        """The model's number of outputs."""
        return 1 if self.task == "binary" else len(self.labels)

    def encode(self, y: np.ndarray, name: str) -> np.ndarray:
        """Returns each label's code."""
        codes = {label: code for code, label in enumerate(self.labels.tolist())}
        try:
            return np.array([codes[label] for label in y.tolist()])
        except KeyError as error:
            raise ValueError(
                f"`{name}` must hold only labels that `y` has. Received: {error.args[0]!r}"
            ) from None

    def decode(self, outputs: np.ndarray) -> np.ndarray:
        """Returns one probability a class, summing to 1 in float64."""
        if self.task == "binary":
            return np.hstack([1 - outputs, outputs])
        return outputs / outputs.sum(axis=1, keepdims=True)

    def to_json(self) -> dict[str, Any]:
        """Returns plain lists, text and numbers."""
        return {"labels": self.labels.tolist(), "dtype": self.labels.dtype.str}

    @classmethod
    def from_json(cls, state: dict[str, Any]) -> "Classes":
        """Undoes `to_json`."""
        return cls(np.array(state["labels"], state["dtype"]))
