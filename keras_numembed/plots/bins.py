"""The picture of a feature's bins, rows and target."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.stats import rankdata

from keras_numembed.data.rows import read_rows
from keras_numembed.data.targets import infer_task, is_one_hot
from keras_numembed.plots import canvas
from keras_numembed.plots.feature_axes import feature_panels
from keras_numembed.plots.labels import write
from keras_numembed.plots.probe import EmbeddingProbe

_BARS = 40
_MAX_CLASSES = 10


def plot_bins(
    source: Any,
    x: Any,
    y: Any = None,
    *,
    feature: Any = None,
    names: Sequence[Any] | None = None,
    ax: Any = None,
) -> Any:
    """Draws a feature's bin edges over its histogram and the target's local mean.

    The horizontal axis is in the feature's own units, even behind a normaliser, and spans the
    central 99% of the rows.

    Args:
        source: A layer with bins, or a model or a fitted estimator that has one.
        x: Rows, as the source takes them. One with a schema takes a raw table.
        y: Their target. Classes are drawn as shares.
        feature: A name or a position among the numerical features, or a list. By default, all.
        names: The numerical features' names, if neither `x` nor the source has them.
        ax: A Matplotlib Axes, or one a feature. By default, a new figure.

    Returns:
        The Axes, or an array of them.

    Example:
        >>> x, y = kne.datasets.load("synthetic").train
        >>> layer = kne.PiecewiseLinearEncoding(8, strategy="tree")
        >>> layer.adapt(x, y)
        >>> plot_bins(layer, x, y, feature=0).get_xlabel()
        'feature 0'
    """
    probe = EmbeddingProbe(source, x, names)
    if probe.x is None:
        raise ValueError("`plot_bins` needs the rows `x`. Received: x=None")
    edges, span = probe.edges(), probe.span()
    label, targets = ("", {}) if y is None else _targets(read_rows(probe.x, y).y, probe.task)
    chosen, axes = feature_panels(probe, feature, span, ax)
    for index, panel in zip(chosen, axes, strict=True):
        column, on_frame = probe.x[:, index], panel.get_xaxis_transform()
        counts, bounds = _histogram(column[np.isfinite(column)].astype(float), *span[:, index])
        heights = np.append(counts, 0) * 0.9 / max(counts.max(), 1)
        own: Any = np.empty(0, np.float32) if edges[index] is None else edges[index]
        bounds, cuts = probe.shown(bounds, index), probe.shown(own, index)
        panel.fill_between(bounds, heights, step="post", color="0.85", lw=0, transform=on_frame)
        panel.vlines(cuts, 0, 1, color="0.25", lw=0.6, alpha=0.7, transform=on_frame)
        for target in targets.values():
            places, means = _local_means(column, target, span[:, index])
            panel.plot(probe.shown(places, index), means, ".-", markersize=4)
        if own.size > 2 and (own[0] > span[1, index] or own[-1] < span[0, index]):
            ends = probe.shown(np.sort([*own[[0, -1]], *span[:, index]])[[0, -1]], index)
            panel.set_xlim(*ends)  # The rows miss the bins, which the picture must show.
        panel.set_title(
            f"{max(len(cuts) - 1, 0)} bin{'s' * (len(cuts) != 2)}", fontsize="small", loc="right"
        )
        write(panel.yaxis.label, label or "rows", 24)
        if not targets:
            panel.set_yticks([])
    if len(targets) > 1:
        legend = axes[0].legend(axes[0].lines[-len(targets) :], ["-"] * len(targets), fontsize=8)
        for text, name in zip(legend.get_texts(), targets, strict=True):
            write(text, name, 16)
    return canvas.returned(axes)


def _targets(y: Any, task: str | None) -> tuple[str, dict[Any, np.ndarray]]:
    """Returns an axis label, and the values to average for each line."""
    y = y.argmax(axis=1) if is_one_hot(y) else y
    if (task or infer_task(y)) == "regression":
        return "mean target", {f"output {i}": c for i, c in enumerate(y.reshape(len(y), -1).T)}
    labels, counts = np.unique(y, return_counts=True)
    if len(labels) <= 2:
        return f"share of {labels[-1]}", {labels[-1]: y == labels[-1]}
    commonest = labels[np.sort(np.argsort(-counts, kind="stable")[:_MAX_CLASSES])]
    return "share of each class", {label: y == label for label in commonest}


def _histogram(values: np.ndarray, low: float, high: float) -> tuple[np.ndarray, np.ndarray]:
    """Gives every bar equally many whole numbers, since others would show false peaks."""
    if high - low < 10 or (values % 1).any():
        return np.histogram(values, _BARS, (low, high))
    step = np.ceil((high - low) / _BARS)
    return np.histogram(values, np.arange(np.floor(low) - 0.5, high + step, step))


def _local_means(column: np.ndarray, target: np.ndarray, span: np.ndarray) -> list[np.ndarray]:
    """Averages the feature and the target in groups of about equally many rows."""
    inside = (column >= span[0]) & (column <= span[1])
    column, target = column[inside], target[inside]
    if not column.size:
        return [column, column]
    count = int(np.clip(np.sqrt(len(column)) / 2, 2, 50))
    # Equal values share their middle rank, and so a group.
    groups = ((rankdata(column) - 0.5) / len(column) * count).astype(int)
    groups = np.unique(groups, return_inverse=True)[1]
    return [np.bincount(groups, values) / np.bincount(groups) for values in (column, target)]
