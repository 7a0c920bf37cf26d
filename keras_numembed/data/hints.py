"""Signs of a mistake in a training table. None of them changes how a column is read."""

import collections
import re
import time
from collections.abc import Sequence

import numpy as np
import pandas as pd

from keras_numembed.data import dates
from keras_numembed.data.categories import Vocabulary
from keras_numembed.data.cells import to_text
from keras_numembed.data.numeric_columns import NumericColumn
from keras_numembed.data.tables import Column
from keras_numembed.data.value_counts import ValueCounts
from keras_numembed.exceptions import ColumnWarning, LeakWarning, warn

_SURVEYED = 500
_MANY_UNKNOWN = 0.1
_MIN_ROWS_FOR_LEAK = 20
_MIN_VALUES_FOR_ORDER = 30

_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
_UNREAD_FORMS = {
    r"[0-3]\d([-.])[0-3]\d\1\d\d(?: .*)?|\d\d?-\d\d?-\d\d|\d\d([-./])\d\d\2\d\d": (
        "dates with a two-digit year",
        "pd.to_datetime(column, format='%d-%m-%y')",
    ),
    rf"(?:19|20)\d\d[-/][01]\d|[01]?\d[-/](?:19|20)\d\d|{_MONTH}[ -]\d\d(?:\d\d)?": (
        "dates without a day",
        "pd.to_datetime(column, format='%Y-%m')",
    ),
    r"\d\d?:[0-5]\d(?:(?::\d\d)? ?[ap]m)?": (
        "times of day or durations",
        "pd.to_timedelta(column + ':00')",
    ),
}


def warn_about_table(
    encodings: Sequence[NumericColumn | Vocabulary],
    all_counts: Sequence[ValueCounts],
    declared: set[str | int],
    max_categories: int,
) -> None:
    """Gives one warning for each kind of hint. The user has `declared` some columns' kinds."""
    found = collections.defaultdict(list)
    for encoding, value_counts in zip(encodings, all_counts, strict=True):
        if isinstance(encoding, Vocabulary):
            hints = [
                _spelling_hint(encoding) if value_counts.rows > len(encoding.levels) else None,
                None if value_counts.name in declared else _form_hint(value_counts),
                _rare_levels_hint(encoding, value_counts, max_categories),
            ]
        else:
            hints = [
                None if value_counts.name in declared else _row_number_hint(encoding, value_counts),
                _century_hint(encoding, value_counts),
            ]
        for hint in filter(None, hints):
            found[hint].append(value_counts.name)
    for hint, names in found.items():
        warn(f"Columns {names} {hint}.", ColumnWarning)


def warn_about_leaks(columns: Sequence[Column], y: np.ndarray) -> None:
    """Warns of the columns that hold a checked target, in any coding or unit."""
    if len(y) < _MIN_ROWS_FOR_LEAK:
        return
    rows = np.arange(0, len(y), len(y) // 2000 + 1)
    sample = [column.take(rows) for column in columns]
    leaks = [
        column.name
        for target in y[rows].reshape(len(rows), -1).T[:32]
        for column in _columns_like(sample, target)
    ]
    if leaks:
        warn(
            f"Columns {list(dict.fromkeys(leaks))} hold the target itself, perhaps in another "
            "coding. Drop them, unless they will be known when you predict.",
            LeakWarning,
        )


def _columns_like(columns: Sequence[Column], y: np.ndarray) -> list[Column]:
    codes, labels = pd.factorize(y)
    if len(labels) < 2:
        return []
    is_numeric, repeats = y.dtype.kind in "biuf", len(y) >= 4 * len(labels)
    order = np.argsort(y if is_numeric else codes, kind="stable")
    steps_of_y = codes[order][1:] != codes[order][:-1]
    found = []
    for column in columns:
        values = column.values[order]
        if values.dtype.kind in "biuf":
            steps = np.diff(values.astype(np.float64))
            changes = steps != 0
        else:
            changes = np.diff(column.factorize()[1][order]) != 0
            steps = np.full(1, np.nan)
        if not np.array_equal(changes, steps_of_y):  # It changes just where y does.
            continue
        is_recoding = repeats and len(column.factorize()[0]) == len(labels)
        is_ordered = is_numeric and ((steps >= 0).all() or (steps <= 0).all())
        if y.dtype.kind == "f" or len(labels) > _MIN_VALUES_FOR_ORDER:
            is_recoding = is_recoding and len(labels) == 2
        is_equal = is_ordered and np.allclose(values, y[order])
        if is_recoding or is_equal or (is_ordered and len(labels) >= _MIN_VALUES_FOR_ORDER):
            found.append(column)
    return found


def _texts(value_counts: ValueCounts) -> list[str]:
    cells = (
        value_counts.cells[:: len(value_counts.cells) // _SURVEYED + 1]
        if value_counts.cells.dtype == object
        else ()
    )
    return [to_text(cell).strip() for cell in cells if isinstance(cell, str | bytes)]


def _spelling_hint(vocabulary: Vocabulary) -> str | None:
    first_spelling: dict[str, str] = {}
    for level in vocabulary.levels:
        other = first_spelling.setdefault(" ".join(level.casefold().split()), level)
        if other != level:
            return (
                f"have levels that differ only in case or spaces, such as {other!r} and {level!r}. "
                "They stay apart; `column.str.lower()` would join them"
            )
    return None


def _form_hint(value_counts: ValueCounts) -> str | None:
    texts = list(filter(None, _texts(value_counts)))
    for pattern, (kind, cure) in _UNREAD_FORMS.items() if len(texts) >= 5 else ():
        if sum(bool(re.fullmatch(pattern, text, re.I)) for text in texts) >= 0.9 * len(texts):
            return (
                f"look like {kind}, such as {texts[0]!r}, but are taken for categories. Convert "
                f"them in the manner of `{cure}`, or name them in `categorical_features`"
            )
    return None


def _rare_levels_hint(
    vocabulary: Vocabulary, value_counts: ValueCounts, max_categories: int
) -> str | None:
    if vocabulary.unknown_share <= _MANY_UNKNOWN:
        return None
    texts = _texts(value_counts)
    if texts and np.mean([max(len(text.split()), len(text) / 20) for text in texts]) >= 3:
        return (
            "look like free text, of which a category keeps next to nothing. Turn them into "
            "numbers first: docs/inputs.md, under 'Free text', does so with TF-IDF"
        )
    return (
        "have many rare values, as IDs would. Only those that repeat are kept, "
        f"up to max_categories={max_categories:,}, and the others count as unknown"
    )


def _row_number_hint(column: NumericColumn, value_counts: ValueCounts) -> str | None:
    count = len(value_counts.cells)
    if column.kind != "number" or column.unit or count < 100 or value_counts.counts.max() > 1:
        return None
    values = column.read_cells(value_counts.cells)
    if not np.isfinite(values).all() or (values % 1).any():
        return None
    if count**2 < 2 * 8 * np.ptp(values):  # Measurements so spread need not have had ties.
        return None
    return (
        "hold a different whole number in every row, as IDs or row numbers do. A model can learn "
        "the order of the file from them: drop them, or name them in `numerical_features`"
    )


def _century_hint(column: NumericColumn, value_counts: ValueCounts) -> str | None:
    if column.kind != "date":
        return None
    texts = [text for text in _texts(value_counts) if dates.has_short_year(text)]
    if not texts:
        return None
    seconds = column.read_cells(np.array(texts, object))
    if np.nanmax(seconds) < time.time() + dates.YEAR and np.ptp(seconds) < 50 * dates.YEAR:
        return None
    latest = np.nanargmax(seconds)
    return (
        f"have two-digit years, whose century is a guess: {texts[latest]!r} is read as a day in "
        f"{1970 + int(seconds[latest] // dates.YEAR)}. Write the years in full"
    )
