"""Putting users' text on a figure as it is."""

import functools
import textwrap
from collections.abc import Sequence
from typing import Any

import pandas as pd

from keras_numembed.exceptions import FileWarning, warn
from keras_numembed.plots.canvas import matplotlib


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
        warn(
            f"No installed font can draw {content!r}, so code points are shown. Try Noto Sans.",
            FileWarning,
        )
        escaped = "".join(ascii(char)[1:-1] if char in absent else char for char in str(content))
        lines = textwrap.wrap(escaped, width, max_lines=2, placeholder="…")
    text.set(text="\n".join(lines), fontfamily=families, parse_math=False, usetex=False)


def write_ticks(axis: Any, contents: Sequence[Any], width: int = 36) -> None:
    """Gives an axis one tick for each content, at 0, 1 and so on."""
    axis.set_ticks(range(len(contents)), labels=[""] * len(contents))
    texts = axis.get_ticklabels()
    for text, content in zip(texts, contents, strict=True):
        write(text, content, width)
    axis.set_ticklabels([text.get_text() for text in texts])


def shorten(content: str, width: int) -> str:
    """Cuts text to one line, in the middle: long names often differ only at their ends."""
    content, end = " ".join(content.split()), width // 3
    return content if len(content) <= width else f"{content[: width - end - 1]}…{content[-end:]}"


def show_number(value: float, digits: int = 3) -> str:
    """Formats a number without an exponent, unless it is extreme."""
    return f"{value:,.0f}" if 10**digits <= abs(value) < 1e12 else f"{value:.{digits}g}"


def show_cell(cell: Any) -> str:
    """Formats one of a table's values."""
    if pd.isna(cell):
        return "missing"
    if isinstance(cell, float):
        return show_number(cell, 4) if abs(cell) >= 1e4 else f"{cell:.5g}"  # A year has no comma.
    return str(cell).removesuffix(" 00:00:00")


@functools.cache
def _characters(font_file: str) -> frozenset[int]:
    try:
        return frozenset(matplotlib("font_manager").get_font(font_file).get_charmap())
    except (OSError, RuntimeError):  # Such as a font that has been removed.
        return frozenset()
