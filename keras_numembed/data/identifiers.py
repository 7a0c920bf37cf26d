"""Columns that only tell rows apart. A model would learn the order of the file from them."""

import re
from dataclasses import dataclass

import numpy as np

from keras_numembed.data.categories import Vocabulary
from keras_numembed.data.numeric_columns import NumericColumn
from keras_numembed.data.text import TextColumn
from keras_numembed.data.value_counts import ValueCounts
from keras_numembed.exceptions import ColumnWarning, warn

_SAVED_INDEX = re.compile(r"unnamed: \d+(?:\.\d+)?|__index_level_\d+__|\ufeff?")
_ID_WORDS = {"id", "idx", "row", "rownames", "rowid", "key", "no", "nr", "serial"}
_TIME_WORD = re.compile(
    r"(?:t|time|timestamp|epoch|date|day|week|month|quarter|year|hour|minute|second|step|period"
    r"|trend|age)s?"
)
_MIN_ROWS, _MIN_ROWS_WITH_NAME = 100, 20


@dataclass(frozen=True)
class LeftOut:
    """A column that gives no feature. New rows need not have it."""

    name: str | int
    reason: str
    kind = "left out"

    @property
    def features(self) -> dict[str, int]:
        """None."""
        return {}

    def describe(self) -> str:
        """Says why."""
        return self.reason


def as_identifier(
    column: NumericColumn | Vocabulary | TextColumn, counts: ValueCounts
) -> LeftOut | None:
    """Returns what stands in for a column of row numbers or IDs, and None for any other."""
    if isinstance(column, TextColumn):
        return None
    name = str(column.name)
    is_saved_index = bool(_SAVED_INDEX.fullmatch(name.lower()))
    if isinstance(column, Vocabulary):
        if any(column.levels) or counts.missing > counts.rows / 2:
            return None
        return LeftOut(column.name, "IDs: no value repeats")
    if column.kind == "empty":
        return LeftOut(column.name, "no name and no value") if is_saved_index else None
    if column.kind != "number" or column.notation.unit or counts.missing:
        return None
    words = re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())
    has_id_name = bool(words) and (words[0] == "id" or words[-1] in _ID_WORDS or words == ["index"])
    count = len(counts.cells)
    if not is_saved_index and (counts.counts.max() > 1 or any(map(_TIME_WORD.fullmatch, words))):
        return None
    values = column.read_cells(counts.cells)
    if not np.isfinite(values).all() or (values % 1).any():
        return None
    # Measurements that are widely spread need not have had ties.
    is_dense = count >= _MIN_ROWS and count**2 >= 16 * np.ptp(values)
    if not (is_saved_index or is_dense or (has_id_name and count >= _MIN_ROWS_WITH_NAME)):
        return None
    return LeftOut(column.name, "row numbers or IDs; `numerical_features` would keep it")


def report(left_out: list[LeftOut]) -> None:
    """An estimator's user may never print the schema, so this names all but a saved index."""
    if names := [one.name for one in left_out if not _SAVED_INDEX.fullmatch(str(one.name).lower())]:
        warn(
            f"Columns {names} have another value in every row, as IDs and row numbers do, and are "
            "left out. To keep one, name it in `numerical_features` or `categorical_features`.",
            ColumnWarning,
        )
