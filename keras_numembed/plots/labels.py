"""Putting users' text on a figure as it is."""

import functools
import textwrap
from typing import Any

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


@functools.cache
def _characters(font_file: str) -> frozenset[int]:
    try:
        return frozenset(matplotlib("font_manager").get_font(font_file).get_charmap())
    except (OSError, RuntimeError):  # Such as a font that has been removed.
        return frozenset()
