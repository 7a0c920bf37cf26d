"""Making axes, and putting users' text on them as it is."""

import functools
import math
import textwrap
from collections.abc import Iterable, Sequence
from numbers import Integral
from typing import Any

import numpy as np

from keras_numembed.binning.diagnostics import warn
from keras_numembed.extras import require

MAX_PANELS = 256


def matplotlib(part: str) -> Any:
    """Returns a module of Matplotlib."""
    require("matplotlib", "`plots`", "plots")
    return require(f"matplotlib.{part}", "`plots`", "plots")


def choose(argument: str, chosen: Any, names: Sequence[Any]) -> list[int]:
    """Returns the positions of a name or a position, of a list of them, or of all for None."""
    if chosen is None:
        return list(range(len(names)))
    known: dict[Any, int] = {position: position for position in range(len(names))}
    known |= {name: position for position, name in enumerate(names) if isinstance(name, str)}
    items = (
        list(chosen) if isinstance(chosen, Iterable) and not isinstance(chosen, str) else [chosen]
    )
    if not items or not all(isinstance(item, str | Integral) and item in known for item in items):
        raise ValueError(
            f"`{argument}` must be among {list(names)} or their positions. Received: {chosen!r}"
        )
    return [known[item] for item in items]


def panels(count: int, ax: Any) -> list[Any]:
    """Returns the given axes, or a new grid of them, each large enough to read."""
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
    size = (6.0, 3.6) if count == 1 else (3.4 * columns, 2.6 * rows)
    figure = matplotlib("pyplot").figure(figsize=size, layout="constrained")
    return [figure.add_subplot(rows, columns, index + 1) for index in range(count)]


def returned(axes: list[Any]) -> Any:
    """Returns one Axes alone, and several as an array."""
    return axes[0] if len(axes) == 1 else np.array(axes, object)


def write(text: Any, content: Any, width: int = 36) -> None:
    """Fills a Matplotlib `Text` with wrapped content that is never read as mathematics."""
    lines = textwrap.wrap(str(content), width, max_lines=2, placeholder="…")
    families = list(text.get_fontfamily())
    default = matplotlib("font_manager").findfont(text.get_fontproperties())
    absent = {char for char in "".join(lines) if ord(char) not in _characters(default)}
    for font in matplotlib("font_manager").fontManager.ttflist if absent else ():
        covered = {char for char in absent if ord(char) in _characters(font.fname)}
        if covered and "Last Resort" not in font.name:
            families.append(font.name)
            absent -= covered
        if not absent:
            break
    if absent:
        warn(f"No installed font can draw {content!r}, so code points are shown. Try Noto Sans.")
        escaped = "".join(ascii(char)[1:-1] if char in absent else char for char in str(content))
        lines = textwrap.wrap(escaped, width, max_lines=2, placeholder="…")
    text.set(text="\n".join(lines), fontfamily=families, parse_math=False, usetex=False)


@functools.cache
def _characters(font_file: str) -> frozenset[int]:
    try:
        return frozenset(matplotlib("font_manager").get_font(font_file).get_charmap())
    except (OSError, RuntimeError):  # Such as a font that has been removed.
        return frozenset()
