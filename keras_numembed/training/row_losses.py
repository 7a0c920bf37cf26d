"""Scoring many predictions of the same rows in one call: a call costs more than rows do."""

from collections.abc import Callable
from typing import Any

import keras
import numpy as np

from keras_numembed.backends import as_one_graph


def mean_losses(
    loss: Any, y: np.ndarray, weight: np.ndarray | None
) -> Callable[[np.ndarray], np.ndarray]:
    """Returns a function from (predictions, rows, units) to each prediction's mean loss."""
    loss = keras.losses.get(loss)
    by_row = as_one_graph(lambda pair: getattr(loss, "call", loss)(*pair))

    def score(predictions: np.ndarray) -> np.ndarray:
        is_nan = np.isnan(predictions)  # PyTorch's cross-entropy would raise.
        values = np.where(is_nan, 0.5, predictions).reshape(-1, predictions.shape[2])
        pair = np.concatenate([y] * len(predictions)), values
        losses = keras.ops.convert_to_numpy(by_row(tuple(map(keras.ops.convert_to_tensor, pair))))
        losses = losses.reshape(len(predictions), len(y), -1).mean(axis=2, dtype=np.float64)
        return np.where(is_nan.any(axis=(1, 2)), np.nan, np.average(losses, axis=1, weights=weight))

    return score
