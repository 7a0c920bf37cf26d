"""Axes that run along a feature, in its own units."""

from typing import Any

import numpy as np

from keras_numembed.arguments import check_selection
from keras_numembed.plots import canvas
from keras_numembed.plots.labels import write
from keras_numembed.plots.probe import EmbeddingProbe


def feature_panels(
    probe: EmbeddingProbe, feature: Any, span: np.ndarray, ax: Any
) -> tuple[list[int], list[Any]]:
    """Returns the chosen features' positions, and an Axes for each with its x-axis set up."""
    chosen = list(range(len(probe.names)))
    if feature is not None:
        chosen = check_selection("feature", feature, probe.names)
    axes = canvas.panels(len(chosen), ax)
    for index, panel in zip(chosen, axes, strict=True):
        low, high = span[:, index]
        limits = probe.shown(span[:, index] + np.array([-0.02, 0.02]) * (high - low), index)
        panel.set_xlim(*limits)
        write(panel.xaxis.label, probe.names[index])
        if limits.dtype.kind == "M":
            dates = canvas.matplotlib("dates")
            panel.xaxis.set_major_locator(locator := dates.AutoDateLocator(minticks=2, maxticks=5))
            panel.xaxis.set_major_formatter(dates.ConciseDateFormatter(locator))
            panel.xaxis.labelpad = 14  # Clears the date that the ticks leave out.
        else:
            panel.locator_params(axis="x", nbins=5)
    return chosen, axes
