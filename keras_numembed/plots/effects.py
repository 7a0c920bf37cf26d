"""A picture of the prediction against one column."""

from typing import Any

import numpy as np
import pandas as pd

from keras_numembed.arguments import check_selection
from keras_numembed.data.rows import Rows
from keras_numembed.models.explaining.predictor import SEVERAL_VALUES, Predictor
from keras_numembed.plots import canvas
from keras_numembed.plots.labels import shorten, show_cell, write, write_ticks

_ROWS = 200
_POINTS = 49
_MAX_LEVELS = 15
_MAX_OUTPUTS = 10
_MAX_WRAPPED_LEVELS, _LABEL_WIDTH = 5, 28


def plot_effect(source: Any, x: Any, column: Any, *, output: Any = None, ax: Any = None) -> Any:
    """Draws the mean prediction as one column is set to each of its values: partial dependence.

    A gap gets its own line. Numbers run from the 1st to the 99th percentile, and of categories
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
        if index >= len(encodings) and cells[0, index] is SEVERAL_VALUES:
            raise ValueError(
                f"`column` must hold one value a row. Received: {predictor.names[index]!r}"
            )
        is_category = index < len(encodings) and encodings[index].kind == "category"
        is_category = is_category or values.dtype.kind not in "iufMm" or values.isna().all()
        shown = _commonest(values) if is_category else _quantiles(values)
        means = _mean_with_each_value(predictor, rows, index, shown.index)[:, outputs]
        draw = _draw_levels if is_category else _draw_curve
        draw(panel, shown, means, labels)
        name = predictor.names[index] + (" (seconds)" if values.dtype.kind == "m" else "")
        write((panel.yaxis if is_category else panel.xaxis).label, name)
        write((panel.xaxis if is_category else panel.yaxis).label, subject)
        if len(labels) > 1 or (not is_category and shown.isna().any()):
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


def _mean_with_each_value(predictor: Predictor, rows: Rows, column: int, donors: Any) -> np.ndarray:
    """Returns (donors, outputs): the mean prediction with the column taken from each donor row."""
    sample = np.random.default_rng(0).permutation(len(rows))[:_ROWS]
    given, own = rows.take(np.repeat(donors, len(sample))), rows.take(np.tile(sample, len(donors)))
    is_given = np.tile(np.arange(len(predictor.names)) == column, (len(own), 1))
    predicted = predictor.predict(predictor.mix(given, own, is_given))
    return predicted.reshape(len(donors), len(sample), -1).mean(axis=1)


def _draw_levels(panel: Any, shown: pd.Series, means: np.ndarray, labels: list[str]) -> None:
    order, places = np.argsort(means[:, 0]), np.arange(len(shown))
    for own, label in zip(means[order].T, labels, strict=True):
        panel.plot(own, places, "o", label=f" {label}")
    panel.grid(axis="y", alpha=0.3)
    cells = list(map(show_cell, shown.iloc[order].tolist()))
    if len(cells) > _MAX_WRAPPED_LEVELS:  # Labels of two lines would overlap.
        cells = [shorten(cell, _LABEL_WIDTH) for cell in cells]
    write_ticks(panel.yaxis, cells, _LABEL_WIDTH)
    panel.set_ylim(-0.5, len(places) - 0.5)
    panel.locator_params(axis="x", nbins=5)


def _draw_curve(panel: Any, shown: pd.Series, means: np.ndarray, labels: list[str]) -> None:
    known = shown.dropna()
    places = known.dt.total_seconds() if known.dtype.kind == "m" else known
    for own, label in zip(means.T, labels, strict=True):
        name = f" {label}" if len(labels) > 1 else "with this value"
        (line,) = panel.plot(places, own[: len(known)], ".-", markersize=4, label=name)
        if len(known) < len(shown):
            gap = "if missing" if label == labels[-1] else None
            panel.axhline(own[-1], color=line.get_color(), linestyle="--", label=gap)
    if known.dtype.kind == "M":
        dates = canvas.matplotlib("dates")
        panel.margins(x=0)  # A margin beyond the year 9999 could not be drawn.
        locator = dates.AutoDateLocator(minticks=3, maxticks=6)
        panel.xaxis.set(major_locator=locator, major_formatter=dates.ConciseDateFormatter(locator))
    else:
        panel.locator_params(axis="x", nbins=5, integer=bool((places % 1 == 0).all()))


def _add_legend(panel: Any) -> None:
    handles, labels = panel.get_legend_handles_labels()
    legend = panel.legend(handles, [" "] * len(labels), fontsize="small")
    for text, label in zip(legend.get_texts(), labels, strict=True):
        write(text, label.strip())  # Without the space, a leading `_` would hide it.
