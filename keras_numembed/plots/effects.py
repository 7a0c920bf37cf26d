"""A picture of the prediction against one column."""

from typing import Any

import numpy as np
import pandas as pd

from keras_numembed.arguments import check_selection
from keras_numembed.data.rows import Rows
from keras_numembed.models.explaining.predictor import Predictor
from keras_numembed.plots import canvas
from keras_numembed.plots.labels import show_cell, write, write_ticks

_ROWS = 200
_POINTS = 49
_MAX_LEVELS = 15
_MAX_OUTPUTS = 10
_BAND = "middle half of the rows"


def plot_effect(source: Any, x: Any, column: Any, *, output: Any = None, ax: Any = None) -> Any:
    """Draws the mean prediction as one column is set to each of its values: partial dependence.

    A gap gets its own point. Numbers run from the 1st to the 99th percentile, and of categories
    the 15 commonest are shown. Classes are drawn as probabilities.

    Args:
        source: What `explain` takes.
        x: The rows that give the column's values. Up to 200 of them are averaged over.
        column: A column's name or position, or a list for one panel each.
        output: Of several outputs, the positions to draw. By default the first 10.
        ax: A Matplotlib Axes, or one a column. By default, a new figure.

    Returns:
        The Axes, or an array of them.
    """
    predictor = Predictor(source, x)
    rows = predictor.read(x, "x")
    cells = predictor.cells(x, rows)
    columns = check_selection("column", column, predictor.names)
    outputs = list(range(len(predictor.labels)))[:_MAX_OUTPUTS]
    if output is not None:
        outputs = check_selection("output", output, predictor.labels)
    labels = [predictor.labels[index] for index in outputs]
    subject = labels[0] if len(labels) == 1 else "prediction"
    if all(predictor.scales[index] for index in outputs):
        subject = f"probability of {subject}" if len(labels) == 1 else "probability"

    axes = canvas.panels(len(columns), ax)
    encodings = predictor.schema.columns if predictor.schema else ()
    for index, panel in zip(columns, axes, strict=True):
        values = pd.Series(cells[:, index]).infer_objects()
        is_category = index < len(encodings) and encodings[index].kind == "category"
        is_category = is_category or values.dtype.kind not in "iufMm" or values.isna().all()
        shown = _commonest(values) if is_category else _quantiles(values)
        predicted = _with_each_value(predictor, rows, index, shown.index)[..., outputs]
        draw = _draw_levels if is_category else _draw_curve
        draw(panel, shown, predicted, labels)
        name = predictor.names[index] + (" (seconds)" if values.dtype.kind == "m" else "")
        write((panel.yaxis if is_category else panel.xaxis).label, name)
        write((panel.xaxis if is_category else panel.yaxis).label, subject)
        if panel is axes[0] or (not is_category and shown.isna().any()):
            _add_legend(panel)
    return canvas.returned(axes)


def _commonest(values: pd.Series) -> pd.Series:
    """Returns one row's cell for each level."""
    codes = pd.factorize(values, use_na_sentinel=False)[0]
    _, first, counts = np.unique(codes, return_index=True, return_counts=True)
    return values.iloc[first[np.argsort(-counts, kind="stable")[:_MAX_LEVELS]]]


def _quantiles(values: pd.Series) -> pd.Series:
    """Returns rows' cells in rising order, and then a gap if there is one."""
    known = values.dropna().sort_values()
    if known.nunique() > _MAX_LEVELS:
        known = known.iloc[np.rint(np.linspace(0.01, 0.99, _POINTS) * (len(known) - 1))]
    return values.loc[[*known.drop_duplicates().index, *values.index[values.isna()][:1]]]


def _with_each_value(predictor: Predictor, rows: Rows, column: int, donors: Any) -> np.ndarray:
    """Returns (donors, rows, outputs): predictions with the column taken from each donor row."""
    sample = np.random.default_rng(0).permutation(len(rows))[:_ROWS]
    given, own = rows.take(np.repeat(donors, len(sample))), rows.take(np.tile(sample, len(donors)))
    is_given = np.tile(np.arange(len(predictor.names)) == column, (len(own), 1))
    predicted = predictor.predict(predictor.mix(given, own, is_given))
    return predicted.reshape(len(donors), len(sample), -1)


def _draw_levels(panel: Any, shown: pd.Series, predicted: np.ndarray, labels: list[str]) -> None:
    order = np.argsort(predicted[..., 0].mean(axis=1))
    predicted, places = predicted[order], np.arange(len(order))
    for means, label in zip(predicted.mean(axis=1).T, labels, strict=True):
        panel.plot(means, places, "o", label=label if len(labels) > 1 else "mean")
    if len(labels) == 1:
        low, high = np.quantile(predicted[..., 0], [0.25, 0.75], axis=1)
        panel.hlines(places, low, high, alpha=0.2, linewidth=8, label=_BAND)
    write_ticks(panel.yaxis, list(map(show_cell, shown.iloc[order].tolist())), 24)
    panel.set_ylim(-0.5, len(places) - 0.5)
    panel.locator_params(axis="x", nbins=5)


def _draw_curve(panel: Any, shown: pd.Series, predicted: np.ndarray, labels: list[str]) -> None:
    known = shown.dropna()
    places = known.dt.total_seconds() if known.dtype.kind == "m" else known
    marker = "o" if len(known) <= _MAX_LEVELS else None
    for means, label in zip(predicted.mean(axis=1).T, labels, strict=True):
        own = label if len(labels) > 1 else "mean"
        (line,) = panel.plot(places, means[: len(known)], marker=marker, markersize=4, label=own)
        if len(known) < len(shown):
            gap = "if missing" if label == labels[-1] else None
            panel.axhline(means[-1], color=line.get_color(), linestyle="--", label=gap)
    if len(labels) == 1:
        low, high = np.quantile(predicted[: len(known), :, 0], [0.25, 0.75], axis=1)
        panel.fill_between(places, low, high, alpha=0.2, linewidth=0, label=_BAND)
    if known.dtype.kind == "M":
        dates = canvas.matplotlib("dates")
        locator = dates.AutoDateLocator(minticks=3, maxticks=6)
        panel.xaxis.set(major_locator=locator, major_formatter=dates.ConciseDateFormatter(locator))
    else:
        panel.locator_params(axis="x", nbins=5, integer=bool((places % 1 == 0).all()))


def _add_legend(panel: Any) -> None:
    handles, labels = panel.get_legend_handles_labels()
    legend = panel.legend(handles, [" "] * len(labels), fontsize="small")
    for text, label in zip(legend.get_texts(), labels, strict=True):
        write(text, label)
