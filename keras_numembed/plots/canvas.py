"""Making axes."""

import math
from typing import Any

import numpy as np

from keras_numembed.extras import require

MAX_PANELS = 256


def matplotlib(part: str) -> Any:
    """Returns a module of Matplotlib."""
    require("matplotlib", "`plots`", "plots")
    return require(f"matplotlib.{part}", "`plots`", "plots")


def panels(count: int, ax: Any, height: float = 3.6) -> list[Any]:
    """Returns the given axes, or a new grid of them, each large enough to read."""
    if not count:
        raise ValueError("Choose at least one panel to draw. Received: an empty list")
    if ax is not None:
        axes = list(np.ravel(ax))
        if len(axes) < count:
            raise ValueError(
                f"`ax` must hold one Axes for each of the {count} panels; choose fewer panels. "
                f"Received: {len(axes)}"
            )
        return axes[:count]
    if count > MAX_PANELS:
        raise ValueError(f"A figure holds at most {MAX_PANELS} panels. Received: {count}")
    columns = min(count, 4) if count not in (5, 6, 9) else 3
    rows = math.ceil(count / columns)
    size = (6.0, height) if count == 1 else (3.4 * columns, 2.6 * rows)
    figure = matplotlib("pyplot").figure(figsize=size, layout="constrained")
    return [figure.add_subplot(rows, columns, index + 1) for index in range(count)]


def returned(axes: list[Any]) -> Any:
    """Returns one Axes alone, and several as an array."""
    return axes[0] if len(axes) == 1 else np.array(axes, object)
