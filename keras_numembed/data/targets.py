"""What a target means: its task, and the numbers whose variance a tree reduces."""

import numpy as np

MAX_INFERRED_CLASSES = 32
MAX_CLASSES = 1000


def is_one_hot(y: np.ndarray) -> bool:
    """Tells whether each row of `y` holds one 1 among zeros."""
    if y.ndim != 2 or y.shape[1] < 2 or y.dtype.kind not in "biuf":
        return False
    return bool(((y == 0) | (y == 1)).all() and (y.sum(axis=1) == 1).all())


def infer_task(y: np.ndarray) -> str:
    """Floats and integers with many values are regression; everything else is classes."""
    if is_one_hot(y):
        return "multiclass"
    if y.dtype.kind == "f" or y.ndim > 1:
        return "regression"
    count = len(np.unique(y))
    if y.dtype.kind in "iu" and count > MAX_INFERRED_CLASSES:
        return "regression"
    return "binary" if count <= 2 else "multiclass"


def tree_targets(y: np.ndarray, weight: np.ndarray | None, task: str | None) -> np.ndarray:
    """Returns (outputs, rows) numbers whose summed variance is the tree's impurity.

    That is y standardised for regression, and one-hot y for classes, whose variance is Gini's.
    """
    task = task or infer_task(y)
    if task == "regression":
        if y.dtype.kind not in "biuf":
            raise ValueError(f"For regression, `y` must hold numbers. Received: {y.flat[0]!r}")
        targets = np.array(y.reshape(len(y), -1).T, np.float64, order="C")
        targets -= targets[:, :1]  # Makes a constant y exactly zero.
        targets -= np.average(targets, axis=1, weights=weight)[:, None]
        variance = np.average(targets**2, axis=1, weights=weight)[:, None]
        return targets / np.sqrt(np.where(variance > 0, variance, 1) * len(targets))
    if y.ndim > 1:
        if not is_one_hot(y):
            raise ValueError(f"For classes, `y` must be labels or one-hot. Received: {y.shape}")
        y = y.argmax(axis=1)
    classes, codes = np.unique(y, return_inverse=True)
    limit = 2 if task == "binary" else MAX_CLASSES
    if len(classes) > limit:
        raise ValueError(
            f"For task={task!r}, `y` must have at most {limit} classes. Received: {len(classes)}"
        )
    if len(classes) <= 2:  # The two one-hot columns have equal variance, so one will do.
        return np.sqrt(2) * codes[None]
    return codes == np.arange(len(classes))[:, None]
