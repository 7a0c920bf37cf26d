"""What a target means: its task, its classes, and their codes."""

import collections
import re
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
import pandas as pd

from keras_numembed.arguments import TASKS, check_choice
from keras_numembed.data.arrays import to_numbers
from keras_numembed.data.cells import detect_notation, to_text
from keras_numembed.exceptions import TargetWarning, warn

MAX_INFERRED_CLASSES = 32
MAX_CLASSES = 1000


def is_indicator(y: np.ndarray) -> bool:
    """Tells whether `y` holds only zeros and ones."""
    return y.dtype.kind in "biuf" and bool(((y == 0) | (y == 1)).all())


def is_one_hot(y: np.ndarray) -> bool:
    """Tells whether each row of `y` holds one 1 among zeros."""
    return y.ndim == 2 and y.shape[1] > 1 and is_indicator(y) and bool((y.sum(1) == 1).all())


def infer_task(y: np.ndarray) -> str:
    """Floats and integers with many values are regression; everything else is classes."""
    if is_one_hot(y):
        return "multiclass"
    if y.ndim > 1 and y.shape[1] > 1 and y.dtype.kind != "f" and is_indicator(y):
        return "multilabel"
    if y.dtype.kind == "f" or y.ndim > 1:
        return "regression"
    if y.dtype.kind in "iu" and len(pd.unique(y)) > MAX_INFERRED_CLASSES:
        return "regression"
    return _task_of_labels(y)


def _task_of_labels(y: np.ndarray) -> str:
    if y.ndim > 1:
        return "multilabel"
    return "binary" if len(set(map(_stripped, pd.unique(y).tolist()))) <= 2 else "multiclass"


def warn_if_like_classes(y: np.ndarray) -> None:
    """Warns of a target of zeros and ones that was taken for regression with no `task` given."""
    if is_indicator(y) and 0 < y.mean() < 1:
        task = "binary" if y.size == len(y) else "multilabel"
        warn(
            "`y` holds only 0 and 1, and is taken for regression. "
            f"Pass `task={task!r}` for classes, or `task='regression'` to confirm.",
            TargetWarning,
        )


@dataclass(frozen=True)
class Target:
    """One output's task and labels. It holds no statistic of y."""

    task: str
    output_dim: int = 1
    classes: tuple[Any, ...] = ()
    """The labels in sorted order, which is that of their codes."""
    dtype: str = "|O"
    """That of the labels."""
    is_flat: bool = True
    """Whether y had one axis."""

    @classmethod
    def infer(cls, y: np.ndarray, task: str | None = None) -> "Target":
        """Describes a checked target, or just its distinct rows."""
        check_choice("task", task, (*TASKS, "classification", None))
        if y.ndim not in (1, 2):
            raise ValueError(f"`y` must have one or two axes. Received: shape {y.shape}")
        is_flat, width = y.ndim == 1, 1 if y.ndim == 1 else y.shape[1]
        y = _decoded(y[:, 0] if y.shape[1:] == (1,) else y)
        if task is None:
            _refuse_numbers_as_text(y)
            task = infer_task(y)
            if task == "regression":
                warn_if_like_classes(y)
        dtype = "<i8"
        if task == "classification" and (task := _task_of_labels(y)) == "multilabel":
            dtype = np.result_type(y, np.int8).str
        if task in ("regression", "multilabel"):
            target = cls(task, width, tuple(range(width * (task == "multilabel"))), dtype, is_flat)
        else:
            labels = np.arange(width) if is_one_hot(y) else _distinct_labels(y.ravel())
            most = 2 if task == "binary" else MAX_CLASSES
            if not 2 <= len(labels) <= most:
                rule = "2" if task == "binary" else f"from 2 to {most:,}"
                raise ValueError(
                    f"For task={task!r}, `y` must have {rule} classes, in rows of positive weight. "
                    f"Received: {len(labels):,} class{'es' * (len(labels) > 1)}"
                )
            width = 1 if task == "binary" else len(labels)
            target = cls(task, width, tuple(labels.tolist()), labels.dtype.str, is_flat)
        target.encode(y)
        return target

    @property
    def has_classes(self) -> bool:
        """Whether each row has one class."""
        return self.task in ("binary", "multiclass")

    @property
    def labels(self) -> np.ndarray:
        """The classes, as an array of the user's dtype."""
        return np.array(self.classes, self.dtype)

    def encode(self, y: np.ndarray, name: str = "y") -> np.ndarray:
        """Returns each label's code, or else float64 of shape (rows, outputs)."""
        if self.task in ("regression", "multilabel"):
            values = to_numbers(y, f"For {self.task}, `{name}`").reshape(len(y), -1)
            if values.shape[1] != self.output_dim:
                raise ValueError(
                    f"For {self.task}, `{name}` must hold {self.output_dim} number(s) a row. "
                    f"Received: shape {y.shape}"
                )
            return values.astype(np.float64)
        if y.shape[1:] == (len(self.classes),) and is_one_hot(y):
            return y.argmax(axis=1)
        if y.size != len(y):
            raise ValueError(f"`{name}` must hold one label a row. Received: shape {y.shape}")
        positions, found = pd.factorize(_decoded(y.ravel()))
        codes = {_stripped(label): code for code, label in enumerate(self.classes)}
        codes |= {label: code for code, label in enumerate(self.classes)}
        labels = [label if label in codes else _stripped(label) for label in found.tolist()]
        if unseen := [label for label in labels if label not in codes]:
            raise ValueError(
                f"`{name}` must hold only labels that training has, {list(self.classes[:20])}. "
                f"Received: {unseen[0]!r}"
            )
        return np.array([codes[label] for label in labels], np.int64)[positions]

    def respell(self, y: np.ndarray) -> np.ndarray:
        """Returns labels with their outer spaces as in `classes`. Unknown ones stay as they are."""
        if y.dtype.kind not in "OU":
            return y
        spellings = {_stripped(label): label for label in self.classes}
        known = set(self.classes)
        labels = [one if one in known else spellings.get(_stripped(one), one) for one in y.flat]
        return np.array(labels, object).reshape(y.shape)

    def get_config(self) -> dict[str, Any]:
        """Returns plain JSON."""
        classes = [
            [float(one.left), float(one.right), one.closed] if isinstance(one, pd.Interval) else one
            for one in self.classes
        ]
        return {**asdict(self), "classes": classes}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "Target":
        """Undoes `get_config`."""
        classes = (pd.Interval(*one) if isinstance(one, list) else one for one in config["classes"])
        return cls(**{**config, "classes": tuple(classes)})


def _decoded(y: np.ndarray) -> np.ndarray:
    """`tf.data` gives labels as bytes."""
    if y.size and isinstance(y.flat[0], bytes):
        return np.array(list(map(to_text, y.flat)), object).reshape(y.shape)
    return y


def _stripped(label: Any) -> Any:
    return label.strip() if isinstance(label, str) else label


def _distinct_labels(y: np.ndarray) -> np.ndarray:
    """Returns the sorted labels. Those that differ only in outer spaces count as one."""
    positions, labels = pd.factorize(y)
    if y.dtype.kind not in "OU":
        return np.sort(labels)
    commonest: dict[Any, Any] = {}
    for label in labels[np.argsort(-np.bincount(positions), kind="stable")].tolist():
        commonest.setdefault(_stripped(label), label)
    kept = list(commonest.values())
    if merged := [label for label in labels.tolist() if commonest[_stripped(label)] != label]:
        warn(
            f"The labels {merged[:8]} differ from others only in outer spaces, and count as "
            f"those: {[commonest[_stripped(label)] for label in merged[:8]]}.",
            TargetWarning,
        )
    folded = collections.Counter(one.casefold() for one in commonest if isinstance(one, str))
    if alike := [one for one in commonest if isinstance(one, str) and folded[one.casefold()] > 1]:
        warn(
            f"The labels {sorted(alike)[:8]} differ only in case, and stay separate classes. "
            "`y.str.lower()` would join them.",
            TargetWarning,
        )
    return np.sort(np.array(kept, y.dtype))


def _refuse_numbers_as_text(y: np.ndarray) -> None:
    """Amounts or dates that were read as text would each become a class."""
    if y.dtype.kind not in "OU" or not y.size or not isinstance(y.flat[0], str):
        return
    cells = pd.unique(y.ravel()).astype(object)
    has_fractions = any(re.search(r"\d[.,]\d", cell) for cell in cells[:100])
    is_many = len(cells) > MAX_INFERRED_CLASSES and (has_fractions or len(cells) > y.size / 4)
    if is_many or (has_fractions and len(cells) == y.size > 8):
        notation = detect_notation("y", cells)
        if notation and notation.kind != "empty":
            raise ValueError(
                f"`y` holds {notation.kind}s as text, in {len(cells):,} spellings. Convert it to "
                f"numbers, or pass `task='multiclass'` if they are classes. Received: {cells[0]!r}"
            )
