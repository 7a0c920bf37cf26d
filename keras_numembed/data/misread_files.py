"""What `pd.read_csv` makes of a file that is more than a header and rows of commas."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

_TOTALS = [
    spell(word) + colon
    for word in ("total", "totals", "grand total", "sum")
    for spell in (str.lower, str.upper, str.title, str.capitalize)
    for colon in ("", ":")
]
_MIN_SUMMED = 5


def check_header(series: Sequence[tuple[Any, Any]], name: str) -> None:
    """Refuses a frame's columns if their names show that its file was not split as it should be."""
    labels, first = [str(label) for label, _ in series], series[0][1]
    unnamed = [
        cells
        for label, (_, cells) in zip(labels[1:], series[1:], strict=True)
        if label.startswith("Unnamed: ") and isinstance(cells, pd.Series)
    ]
    has_title = 2 * len(unnamed) >= len(labels) and all(map(_starts_with_text, unnamed[:1]))
    separator = re.search(r"[;\t|]", labels[0]) if isinstance(first, pd.Series) else None
    if labels[0].lstrip('\ufeff"').lower().startswith("sep="):
        cause = "a `sep=` line before its header. Give `pd.read_csv` `skiprows=1`, and that `sep`"
    elif (separator and first[:5].astype(str).str.contains(separator[0], regex=False).any()) or (
        separator and len(labels) == 1
    ):
        cause = f"cells parted by {separator[0]!r}. Give `pd.read_csv` `sep={separator[0]!r}`"
    elif has_title or (len(labels) == 1 and _has_header_in_index(first)):
        cause = "a title above its header. Give `pd.read_csv` the lines to skip, as `skiprows`"
    else:
        return
    raise ValueError(
        f"`{name}` seems to come from a file with {cause}. Received: columns {labels[:4]}"
    )


def check_for_header_rows(columns: Mapping[Any, np.ndarray]) -> None:
    """Refuses a row that repeats the header, as in files that were joined end to end."""
    if len(columns) < 2 or any(cells.dtype != object for cells in columns.values()):
        return
    is_header = np.all([pd.Series(cells).isin([name]) for name, cells in columns.items()], axis=0)
    if is_header.any():
        raise ValueError(
            f"Row {is_header.argmax()} of `x` repeats the header. Drop it, or read each file "
            "alone and join them with `pd.concat`."
        )


def check_for_totals(numbers: Mapping[Any, np.ndarray], texts: Sequence[np.ndarray]) -> None:
    """Refuses a row of sums. `numbers` are the columns and targets that could have one."""
    labelled = [np.flatnonzero(pd.Series(cells).isin(_TOTALS)) for cells in texts]
    named = {int(rows[0]) for rows in labelled if len(rows) == 1}
    rows = len(next(iter(numbers.values()), ()))
    for row in sorted(named | {0, rows - 1}) if rows > _MIN_SUMMED else ():
        sums, greatest = [], []
        for name, values in numbers.items():
            if not abs(values[row]) > np.fmax.reduce(np.abs(values[row - 3 : row]), initial=0):
                continue  # Most columns need no second look.
            others = np.nan_to_num(np.delete(values, row).astype(float), posinf=0, neginf=0)
            if abs(values[row]) > 2 * abs(others).max() and np.count_nonzero(others) >= _MIN_SUMMED:
                greatest.append(name)
                sums += [name] * bool(np.isclose(values[row], others.sum(), rtol=1e-3))
        # In a shuffled part of the file, the other rows no longer add up to it.
        if len(sums) > 1 or (row in named and (sums or len(greatest) > 1)):
            raise ValueError(
                f"Row {row} of `x` holds the totals of {(sums or greatest)[:8]}. Drop it, as "
                "`pd.read_csv` does with `skipfooter=1`."
            )


def _starts_with_text(cells: pd.Series) -> bool:
    """A header is text, where the unnamed columns of a ragged file are empty."""
    return any(isinstance(cell, str) for cell in cells[:5])


def _has_header_in_index(cells: Any) -> bool:
    """Under a title with no comma, pandas makes an index of all but the last column."""
    if not isinstance(cells, pd.Series) or any(cells.index.names):
        return False
    is_text = cells.index.nlevels > 1 or isinstance(cells.index[0], str)
    return (
        is_text
        and _starts_with_text(cells)
        and (cells.index.nlevels > 1 or pd.to_numeric(cells[1:6], errors="coerce").notna().all())
    )
