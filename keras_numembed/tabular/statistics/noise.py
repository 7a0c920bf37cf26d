"""How much of a target is noise, and how much feature dropout that calls for."""

import math

import numpy as np
from sklearn.ensemble import ExtraTreesRegressor

from keras_numembed.binning.impurity import tree_targets
from keras_numembed.data.rows import Rows

_TREES, _MAX_ROWS, _MAX_TRIED_FEATURES = 40, 3000, 32
_MIN_ROWS = 32
_NOISE_RANGE = (0.3, 0.4)  # The dropout sets in at the first, and is full at the second.
_ROWS_RANGE = (30_000, 60_000)  # It fades out: a larger table is seldom overfitted.
_MIN_FEATURES = 5  # With fewer, one hidden feature is much of what a row has.


def feature_dropout_strength(rows: Rows, task: str | None) -> float:
    """Returns from 0 to 1, for one array of features and their target."""
    by_size = np.interp(len(rows), _ROWS_RANGE, (1, 0))
    if not by_size or rows.x.shape[1] < _MIN_FEATURES:
        return 0.0
    return round(float(by_size * np.interp(noise_share(rows, task), _NOISE_RANGE, (0, 1))), 2)


def noise_share(rows: Rows, task: str | None) -> float:
    """Returns the share of the target's variance that a small forest misses, out of bag."""
    counted = np.arange(len(rows)) if rows.weight is None else np.flatnonzero(rows.weight)
    rows = rows.take(np.random.default_rng(0).permutation(counted)[:_MAX_ROWS])
    y = rows.y.reshape(len(rows), -1)
    has_labels = y.shape[1] == 1 and (task == "multiclass" or y.dtype.kind not in "biuf")
    y = tree_targets(
        y[:, 0] if has_labels else y, rows.weight, task if has_labels else "regression"
    )
    y = y.T.astype(np.float64)
    variance = y.var(axis=0).sum()
    if len(rows) < _MIN_ROWS or not variance > 0:
        return 0.0
    forest = ExtraTreesRegressor(
        _TREES,
        max_features=min(math.ceil(rows.x.shape[1] / 2), _MAX_TRIED_FEATURES),
        bootstrap=True,
        oob_score=True,
        random_state=0,
    )
    # Ranks, so that neither gaps nor units matter.
    x = np.stack([np.unique(column, return_inverse=True)[1] for column in rows.x.T], axis=1)
    errors = forest.fit(x, y.squeeze()).oob_prediction_.reshape(y.shape) - y
    return float(np.average(np.square(errors).sum(axis=1), weights=rows.weight) / variance)
