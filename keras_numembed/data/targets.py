"""What a target means: its task, its classes, and their codes."""

import numbers
import re
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from keras_numembed.arguments import TASKS, check_choice
from keras_numembed.data.arrays import to_numbers
from keras_numembed.data.categories import case_matters, join_spellings
from keras_numembed.data.notations import detect_kind, infer_notation
from keras_numembed.data.reader import (
    MISSING_TEXT,
    UNKNOWN,
    CellError,
    Levels,
    Notation,
    fold,
    read_level,
    read_values,
    to_text,
)
from keras_numembed.data.tables import Column
from keras_numembed.data.value_counts import ValueCounts

MAX_INFERRED_CLASSES = 32
MAX_CLASSES = 1000
_MISSING = MISSING_TEXT - {"na", "none", "nat"}
_MISSING_BESIDE_ANSWERS = {"na", "none", "-", "--", "."}  # Elsewhere, such a label may be a class.
_ANSWERS = {"yes", "no", "y", "n", "0", "1"}
_CODES = {0: re.compile(r"-(?:[1-9]0*|9+[89]|(\d)\1+)"), -1: re.compile(r"9+[89]")}


def is_indicator(y: np.ndarray) -> bool:
    """Tells whether `y` holds only zeros and ones."""
    return y.dtype.kind in "biuf" and bool(((y == 0) | (y == 1)).all())


def is_one_hot(y: np.ndarray) -> bool:
    """Tells whether each row of `y` holds one 1 among zeros."""
    return y.ndim == 2 and y.shape[1] > 1 and is_indicator(y) and bool((y.sum(1) == 1).all())


def infer_task(y: np.ndarray) -> str:
    """Floats and integers with many values are regression, unless all are 0 or 1."""
    if is_one_hot(y):
        return "multiclass"
    if is_indicator(y) and (y.dtype.kind != "f" or 0 < y.mean() < 1):
        return "binary" if y.size == len(y) else "multilabel"
    if y.dtype.kind == "f" or y.ndim > 1:
        return "regression"
    if y.dtype.kind in "iu" and len(pd.unique(y)) > MAX_INFERRED_CLASSES:
        return "regression"
    return _task_of_labels(y)


def _task_of_labels(y: np.ndarray) -> str:
    if y.ndim > 1:
        return "multilabel"
    return "binary" if len(_distinct_labels(y)) <= 2 else "multiclass"


@dataclass(frozen=True)
class Target:
    """One output's task and labels. It holds no statistic of y."""

    task: str
    output_dim: int = 1
    classes: tuple[Any, ...] = ()
    """The labels in the order of their codes: sorted, but with any `pos_label` last."""
    dtype: str = "|O"
    """That of the labels."""
    is_flat: bool = True
    """Whether y had one axis."""
    names: tuple[str, ...] = ()
    """Those of y's columns, if it had several."""
    notations: tuple[Notation, ...] = ()
    """How each of them was written, if they were text."""

    @classmethod
    def infer(
        cls,
        y: np.ndarray,
        task: str | None = None,
        pos_label: Any = None,
        names: tuple[str, ...] = (),
    ) -> "Target":
        """Describes a checked target, or just its distinct rows."""
        check_choice("task", task, (*TASKS, "classification", None))
        if y.ndim not in (1, 2):
            raise ValueError(f"`y` must have one or two axes. Received: shape {y.shape}")
        is_flat, width = y.ndim == 1, 1 if y.ndim == 1 else y.shape[1]
        y = _decoded(y[:, 0] if y.shape[1:] == (1,) else y)
        task = task or ("regression" if _are_amounts(y) else infer_task(y))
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
        if task == "regression" and y.dtype.kind in "OU":
            columns = (_count(column) for column in y.reshape(len(y), -1).T)
            notations = (replace(infer_notation(one, "number"), gaps=()) for one in columns)
            target = replace(target, notations=tuple(notations))
        target.encode(y)
        target = replace(target, names=names if len(names) > 1 else ())
        return target if pos_label is None else target._with_last(pos_label)

    def _with_last(self, pos_label: Any) -> "Target":
        if len(self.classes) != 2 or not self.has_classes:
            raise ValueError(
                f"`pos_label` needs a `y` of two classes. Received: pos_label={pos_label!r} for "
                f"a {self.task} task"
            )
        (code,) = self.encode(np.array([pos_label], object), "pos_label")
        return replace(self, classes=(self.classes[1 - code], self.classes[code]))

    @property
    def has_classes(self) -> bool:
        """Whether each row has one class."""
        return self.task in ("binary", "multiclass")

    @property
    def labels(self) -> np.ndarray:
        """The classes, as an array of the user's dtype."""
        return np.array(self.classes, self.dtype)

    @property
    def sorted_codes(self) -> np.ndarray:
        """The classes' codes, in scikit-learn's order."""
        return np.argsort(self.labels)

    def encode(self, y: np.ndarray, name: str = "y") -> np.ndarray:
        """Returns each label's code, or else float64 of shape (rows, outputs)."""
        if self.task in ("regression", "multilabel"):
            values = y.reshape(len(y), -1)
            if values.shape[1] != self.output_dim:
                raise ValueError(
                    f"For {self.task}, `{name}` must hold {self.output_dim} number(s) a row. "
                    f"Received: shape {y.shape}"
                )
            if y.dtype.kind in "OU" and self.task == "regression":
                notations = self.notations or [Notation()] * self.output_dim
                return np.transpose(
                    list(map(_read_amounts, values.T, notations, [name] * len(notations)))
                )
            return to_numbers(values, f"For {self.task}, `{name}`").astype(np.float64)
        if y.shape[1:] == (len(self.classes),) and is_one_hot(y):
            return y.argmax(axis=1)
        if y.size != len(y):
            raise ValueError(f"`{name}` must hold one label a row. Received: shape {y.shape}")
        positions, found = pd.factorize(_decoded(y.ravel()))
        codes = self._codes_of(found.tolist())
        if UNKNOWN in codes:
            raise ValueError(
                f"`{name}` must hold only labels that training has, {list(self.classes[:20])}. "
                f"Received: {found.tolist()[codes.index(UNKNOWN)]!r}"
            )
        return np.array(codes, np.int64)[positions]

    def respell(self, y: np.ndarray) -> np.ndarray:
        """Returns text as `predict` gives it: as numbers, or as in `classes` if it is known."""
        if y.dtype.kind not in "OU":
            return y
        if not self.has_classes:
            return self.encode(y).reshape(y.shape)
        positions, found = pd.factorize(y.ravel())
        pairs = zip(found, self._codes_of(found.tolist()), strict=True)
        labels = [label if code == UNKNOWN else self.classes[code] for label, code in pairs]
        dtype = object if np.dtype(self.dtype).kind in "OU" else None
        return np.array(labels, dtype)[positions].reshape(y.shape)

    def _codes_of(self, labels: list[Any]) -> list[int]:
        """Finds each label's class: as it is spelled, or else the only one that it can mean."""
        exact = {label: code for code, label in enumerate(self.classes)}
        levels = Levels(list(map(read_level, self.classes)))
        return [exact[label] if label in exact else levels.code_of(label) for label in labels]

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
        parts: dict[str, Any] = {
            "classes": tuple(classes),
            "names": tuple(config.get("names", ())),
            "notations": tuple(map(Notation.from_config, config.get("notations", ()))),
        }
        return cls(**config | parts)


def _decoded(y: np.ndarray) -> np.ndarray:
    """`tf.data` gives labels as bytes."""
    if y.size and isinstance(y.flat[0], bytes):
        return np.array(list(map(to_text, y.flat)), object).reshape(y.shape)
    return y


def _count(y: np.ndarray) -> ValueCounts:
    return ValueCounts.count(Column("y", y))


def _distinct_labels(y: np.ndarray) -> np.ndarray:
    """Returns the sorted labels, each in its commonest spelling."""
    found = _count(y)
    if y.dtype.kind not in "OU" or not isinstance(found.cells[0], str):
        return np.sort(found.cells)
    levels = list(map(read_level, found.cells))
    joined = join_spellings(levels, found.counts)
    if len(set(joined)) == 2 or not case_matters(levels, joined):
        levels = joined
    others = {fold(level) for level in levels} - _MISSING_BESIDE_ANSWERS
    marks = _MISSING | (
        _MISSING_BESIDE_ANSWERS if len(others) == 2 and others <= _ANSWERS else set()
    )
    commonest: dict[str, str] = {}
    for index in np.argsort(-found.counts, kind="stable"):
        if fold(levels[index]) in marks:
            raise ValueError(
                "`y` must have no missing label. Drop those rows, or rename the label if it is a "
                f"class. Received: {found.cells[index]!r} in {found.counts[index]:,} rows"
            )
        commonest.setdefault(levels[index], found.cells[index])
    return np.sort(np.array(list(commonest.values()), y.dtype))


def _are_amounts(y: np.ndarray) -> bool:
    """Tells numbers that were read as text from classes that are named by numbers."""
    if y.dtype.kind not in "OU" or not y.size or not isinstance(y.flat[0], str):
        return False
    found = _count(y.ravel())
    count = len(found.cells)
    is_measured = any(re.search(r"\d[.,]\d*[1-9]|[$€£%]", cell) for cell in found.cells[:100])
    is_many = count > MAX_INFERRED_CLASSES and (is_measured or count > y.size / 4)
    return (is_many or (is_measured and count == y.size > 8)) and detect_kind(found) != "category"


def _read_amounts(cells: np.ndarray, notation: Notation, name: str) -> np.ndarray:
    positions, distinct = pd.factorize(cells, use_na_sentinel=False)
    try:
        values = read_values(distinct.astype(object), "number", notation)
    except CellError as error:
        message = str(error).replace("missing, or ", "")
        raise ValueError(f"For regression, `{name}` must hold numbers. {message}") from None
    if not (is_finite := np.isfinite(values)).all():
        raise ValueError(
            f"`{name}` must have no missing or infinite value. Drop those rows. "
            f"Received: {distinct[is_finite.argmin()]!r}"
        )
    return values[positions]


def check_for_missing_codes(y: np.ndarray) -> None:
    """Refuses a number such as -200 or 9999 that many rows have, far from all the others."""
    for column in y.T[:32]:
        values, counts = np.unique(column, return_counts=True)
        if len(values) <= MAX_INFERRED_CLASSES:
            continue
        low, high = np.diff(values[[0, 1, -2, -1]])[[0, 2]]
        spread, spacing = values[-2] - values[1], np.median(np.diff(values))
        is_below = values[0] < 0 and (low > spread or (values[1] >= 0 and low > 10 * spacing))
        for end, is_apart in {0: is_below, -1: high > spread}.items():
            code = _CODES[end].fullmatch(f"{values[end]:.10g}")
            if code and is_apart and counts[end] >= max(5, len(column) / 200):
                raise ValueError(
                    f"`y` is {code[0]} in {counts[end]:,} rows, far from all its other values, as "
                    "a code for a missing reading would be. Drop those rows. If it is a real "
                    "value, train on `y + 0.5`."
                )


def check_threshold(threshold: Any, target: Target | None) -> float | None:
    """Returns a threshold on a probability, if the target is one that can have it."""
    if threshold is None:
        return None
    if not (target and (len(target.classes) == 2 or target.task == "multilabel")):
        raise ValueError(
            f"`threshold` needs a `y` of two classes, or of several labels a row. "
            f"Received: threshold={threshold!r}"
        )
    if not isinstance(threshold, numbers.Real) or not 0 <= float(threshold) <= 1:
        raise ValueError(f"`threshold` must be from 0 to 1. Received: threshold={threshold!r}")
    return float(threshold)
