"""A picture of a fit."""

from collections.abc import Mapping
from typing import Any

import keras
import numpy as np
from sklearn.utils.validation import check_is_fitted

from keras_numembed.arguments import check_choice
from keras_numembed.estimators.base import NumEmbedEstimator
from keras_numembed.plots import canvas
from keras_numembed.plots.labels import write


def plot_training(source: Any, *, metric: str = "loss", ax: Any = None) -> Any:
    """Draws the training and validation losses by epoch, and marks the least validation loss.

    Args:
        source: A fitted estimator, or the `History` that `fit` or `train` returned, or its dict.
        metric: Another of the history's entries to draw, such as `"rmse"`.
        ax: A Matplotlib Axes. By default, a new figure.

    Returns:
        The Axes.
    """
    history = _read_history(source)
    check_choice("metric", metric, list(dict.fromkeys(n.removeprefix("val_") for n in history)))
    (panel,) = canvas.panels(1, ax)
    for name, label in ((metric, "training"), (f"val_{metric}", "validation")):
        if name in history:
            panel.plot(np.arange(len(history[name])) + 1, history[name], ".-", label=label)
    if np.isfinite(history.get("val_loss", [])).any():
        best = np.nanargmin(history["val_loss"]) + 1
        panel.axvline(best, c="grey", ls=":", label="least validation loss")
    panel.set_xlabel("epoch")
    panel.locator_params(axis="x", integer=True)
    write(panel.yaxis.label, metric)
    panel.legend()
    return panel


def _read_history(source: Any) -> Mapping[str, Any]:
    history = source
    if isinstance(source, NumEmbedEstimator):
        check_is_fitted(source)
        history = source.history_
    elif isinstance(source, keras.callbacks.History):
        history = source.history
    if not isinstance(history, Mapping) or not history:
        raise ValueError(
            "`source` must be a fitted estimator, or the `History` of a fit. "
            f"Received: {type(source).__name__}"
        )
    return history
