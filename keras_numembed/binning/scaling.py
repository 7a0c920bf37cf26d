"""The statistics that the normalising layers hold."""

from typing import Any

import numpy as np
from scipy.special import ndtri

from keras_numembed.binning.edges import merge_edges
from keras_numembed.binning.sorting import map_columns, sort_with_weights
from keras_numembed.data.rows import Rows


def normal_scores(rows: Rows, max_landmarks: int) -> list[tuple[np.ndarray, np.ndarray]]:
    """Returns, for each column, some of its values and the normal score of each one's rank."""

    def fit(column: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        values, cumulative = sort_with_weights(column, rows.weight)
        if len(values) == 0:
            return np.zeros(1), np.zeros(1)
        if cumulative is None:
            cumulative = np.arange(len(values) + 1)
        count = min(max(len(values) // 30, 10), max_landmarks)
        positions = np.linspace(0, cumulative[-1], count)
        chosen = np.searchsorted(cumulative, positions).clip(1, len(values)) - 1
        landmarks = merge_edges(values[chosen])
        below = cumulative[np.searchsorted(values, landmarks)]
        up_to = cumulative[np.searchsorted(values, landmarks, "right")]
        return landmarks, ndtri(np.clip((below + up_to) / (2 * cumulative[-1]), 1e-7, 1 - 1e-7))

    return map_columns(fit, rows.x)


def moments(x: np.ndarray, weight: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """Returns the mean and the standard deviation of each column's finite values."""

    def fit(column: np.ndarray) -> tuple[float, float]:
        finite = np.isfinite(column)
        if not finite.any():
            return 0.0, 0.0
        values, weights = column[finite].astype(float), None if weight is None else weight[finite]
        mean = values[0] + np.average(values - values[0], weights=weights)
        return mean, np.sqrt(np.average((values - mean) ** 2, weights=weights))

    mean, deviation = np.transpose(map_columns(fit, x))
    return mean, deviation


def quantiles(column: np.ndarray, weight: np.ndarray | None, levels: Any) -> np.ndarray:
    """Returns some quantiles of a float32 column's finite values, or zeros if it has none."""
    values, cumulative = sort_with_weights(column.copy(), weight)
    if not len(values):
        return np.zeros(len(levels))
    cumulative = np.arange(len(values) + 1) if cumulative is None else cumulative
    chosen = cumulative.searchsorted(np.multiply(levels, cumulative[-1])).clip(1, len(values)) - 1
    return values[chosen].astype(np.float64)


def robust_spreads(rows: Rows) -> tuple[np.ndarray, np.ndarray]:
    """Returns each column's median, and its interquartile range or else half its range."""
    levels = [0, 0.25, 0.5, 0.75, 1]
    found = map_columns(lambda column: quantiles(column, rows.weight, levels), rows.x)
    least, low, median, high, most = np.transpose(found)
    return median, np.where(high > low, high - low, (most - least) / 2)
