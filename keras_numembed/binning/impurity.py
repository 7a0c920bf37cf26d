"""The numbers whose variance a tree reduces."""

import numpy as np
import pandas as pd

from keras_numembed.data.targets import MAX_CLASSES, infer_task, is_one_hot

_MAX_EXACT_CLASSES, _DIRECTIONS = 64, 16


def tree_targets(y: np.ndarray, weight: np.ndarray | None, task: str | None) -> np.ndarray:
    """Returns (outputs, rows) numbers whose summed variance is the tree's impurity.

    That is y standardised for regression, and one-hot y for classes, whose variance is Gini's.
    """
    task = task or infer_task(y)
    if task in ("regression", "multilabel"):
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
    codes, classes = pd.factorize(y, sort=True)
    limit = 2 if task == "binary" else MAX_CLASSES
    if len(classes) > limit:
        raise ValueError(
            f"For task={task!r}, `y` must have at most {limit} classes. Received: {len(classes)}"
        )
    if len(classes) <= 2:  # The two one-hot columns have equal variance, so one will do.
        return np.sqrt(2) * codes[None]
    if len(classes) <= _MAX_EXACT_CLASSES:
        return codes == np.arange(len(classes))[:, None]
    # A random direction a class keeps each split's expected gain, in far less memory.
    signs = np.random.default_rng(0).choice([-1.0, 1.0], (_DIRECTIONS, len(classes)))
    return (signs / np.sqrt(_DIRECTIONS)).astype(np.float32)[:, codes]
