"""Pictures of which columns matter, over many rows and in one."""

from typing import Any

import numpy as np
from scipy.special import expit, logit

from keras_numembed.arguments import check_count, check_int, check_selection
from keras_numembed.estimators.base import NumEmbedEstimator
from keras_numembed.models.explaining.explanation import Explanation, explain, importances
from keras_numembed.plots import canvas
from keras_numembed.plots.labels import show_cell, show_number, write, write_ticks

_UP, _DOWN = "C3", "C0"
_PAPER = {"facecolor": "white", "edgecolor": "none", "pad": 0.5}


def plot_importance(source: Any, x: Any = None, *, max_columns: int = 15, ax: Any = None) -> Any:
    """Ranks the columns by how far they move the prediction, on average.

    Args:
        source: An `Explanation`, or what `explain` takes.
        x: The rows to explain, if `source` is a model. An estimator needs none.
        max_columns: The most bars. The last then stands for all other columns.
        ax: A Matplotlib Axes. By default, a new figure.

    Returns:
        The Axes.
    """
    if isinstance(source, NumEmbedEstimator) and x is None:
        sizes, names = 100 * source.feature_importances_, source.schema_.names
        subject = "share of the importance (%)"
    else:
        found = _explanation(source, x)
        sizes, names = importances(found.values), found.feature_names
        outputs = found.output_names if found.values.ndim == 2 else "outputs, summed"
        subject = f"mean effect on the {outputs}"
    sizes, labels = _largest(sizes, list(map(str, names)), max_columns)
    (panel,) = canvas.panels(1, ax, _height(len(sizes)))
    bars = panel.barh(range(len(sizes)), sizes)
    panel.bar_label(bars, list(map(show_number, sizes)), padding=3, fontsize="small")
    _finish(panel, labels, subject)
    return panel


def plot_explanation(
    source: Any,
    x: Any = None,
    *,
    row: int = 0,
    output: Any = None,
    max_columns: int = 10,
    ax: Any = None,
) -> Any:
    """Draws how one row's columns take its prediction away from a typical row's.

    Args:
        source, x, max_columns, ax: As in `plot_importance`.
        row: The row's position.
        output: Of several outputs, the position or the name. By default the row's greatest.

    Returns:
        The Axes.
    """
    found = _explanation(source, x)
    row = check_int("row", row, -len(found.values), len(found.values) - 1)
    values, base, subject = found.values[row], found.base_values[row], found.output_names
    if values.ndim == 2:
        greatest = int(np.argmax(base + values.sum(axis=0)))
        (index,) = check_selection("output", greatest if output is None else output, subject)
        values, base, subject = values[:, index], base[index], subject[index]
    pairs = zip(found.feature_names, found.data[row].tolist(), strict=True)
    values, labels = _largest(values, [f"{n} = {show_cell(c)}" for n, c in pairs], max_columns)
    ends = base + values[::-1].cumsum()[::-1]

    (panel,) = canvas.panels(1, ax, _height(len(values)) + 0.4)
    colours = np.where(values > 0, _UP, _DOWN)
    panel.barh(range(len(values)), values, left=ends - values, color=colours)
    # Every number stands right of its bar. On the left it could run into the column's name.
    beside = {"xytext": (3, 0), "textcoords": "offset points", "va": "center", "bbox": _PAPER}
    for position, (value, end) in enumerate(zip(values, ends, strict=True)):
        signed = ("+" if value > 0 else "") + show_number(value)
        panel.annotate(signed, (max(end, end - value), position), fontsize="small", **beside)
    usual, own = (_show_prediction(value, str(subject)) for value in (base, ends[0]))
    panel.axvline(base, c="grey", ls=":", zorder=0, label=f"typical row: {usual}")
    panel.axvline(ends[0], c="black", lw=0.8, zorder=0, label=f"this row: {own}")
    if found.threshold is not None:
        label = f"threshold: {found.threshold:.1%}"
        panel.axvline(logit(found.threshold), c="C1", ls="--", lw=0.8, zorder=0, label=label)
    panel.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=2, frameon=False, fontsize="small")
    panel.use_sticky_edges = False
    _finish(panel, labels, str(subject))
    return panel


def _show_prediction(value: float, subject: str) -> str:
    if subject.startswith("log-odds of"):
        return f"{value:.2f} ({expit(value):.1%})"
    return show_number(value, 4)


def _explanation(source: Any, x: Any) -> Explanation:
    if isinstance(source, Explanation) != (x is None):
        raise ValueError("Give an `Explanation` alone, or a model and the rows `x` to explain.")
    return source if x is None else explain(source, x)


def _largest(values: np.ndarray, labels: list[str], most: int) -> tuple[np.ndarray, list[str]]:
    """Sorts by size, and adds up those that do not fit."""
    order = np.argsort(-np.abs(values), kind="stable")
    values, labels = values[order], [labels[index] for index in order]
    kept = check_count("max_columns", most) - 1
    if len(values) <= most:
        return values, labels
    rest = f"{len(values) - kept} other columns"
    return np.append(values[:kept], values[kept:].sum()), [*labels[:kept], rest]


def _height(bars: int) -> float:
    return 1 + 0.28 * bars


def _finish(panel: Any, labels: list[str], subject: str) -> None:
    write_ticks(panel.yaxis, labels)
    write(panel.xaxis.label, subject, 60)
    panel.margins(x=0.2)
    panel.locator_params(axis="x", nbins=5)
    panel.set_ylim(len(labels) - 0.4, -0.6)
