"""Works out each column's encoding, and the target's, in one pass over a table or a stream."""

import collections
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from keras_numembed.arguments import check_int, check_selection
from keras_numembed.data.arrays import named_series
from keras_numembed.data.categories import MAX_LEVELS, Vocabulary
from keras_numembed.data.cells import Notation, detect_notation
from keras_numembed.data.hints import warn_about_leaks, warn_about_table
from keras_numembed.data.labels import read_labels, rows_with_weight
from keras_numembed.data.numeric_columns import NumericColumn
from keras_numembed.data.tables import (
    Column,
    has_text_names,
    read_columns,
    read_known_columns,
    repeated_names,
)
from keras_numembed.data.targets import MAX_CLASSES, Target
from keras_numembed.data.value_counts import MAX_CELLS, ValueCounts

MAX_CARDINALITY = 10_000_000  # float32 holds every code up to it exactly.


class Survey(NamedTuple):
    """What one pass over a table or a stream has found."""

    counts: list[ValueCounts]
    targets: dict[str | None, np.ndarray]
    """y by its outputs' names. Of a stream, only its distinct rows."""
    has_text_names: bool
    columns: Sequence[Column] = ()
    """A table's rows of positive weight."""
    kept: Any = slice(None)
    """Which rows those are."""


def survey_table(x: Any, y: Any, weight: Any, task: Any) -> Survey:
    """Counts each column of a table in memory."""
    survey = _survey(x, y, weight, task, ())
    if not isinstance(survey.kept, slice):  # Two classes must have weight.
        infer_targets({name: one[survey.kept] for name, one in survey.targets.items()}, task)
    return survey


def survey_stream(batches: Iterable[tuple[Any, Any, Any]], task: Any) -> Survey:
    """Counts a stream's columns in bounded memory."""
    pending: list[list[ValueCounts]] = []
    targets: dict[str | None, np.ndarray] = {}
    spellings: collections.Counter[Any] = collections.Counter()
    rows = 0
    for batch in batches:
        survey = _survey(*batch, task, [one.name for one in pending[0]] if pending else ())
        pending.append(survey.counts)
        rows += survey.counts[0].rows
        if rows > MAX_CELLS or len(pending) > 256:
            pending, rows = [list(map(ValueCounts.merge, zip(*pending, strict=True)))], 0
        for name, values in survey.targets.items():
            if values.dtype == object and len(spellings) <= 4 * MAX_CLASSES:
                spellings.update(values.flat)
            seen = np.concatenate([targets.get(name, values[:0]), values])
            is_new = ~pd.DataFrame(seen.reshape(len(seen), -1)).duplicated().to_numpy()
            targets[name] = seen[is_new][: MAX_CLASSES + 1]
    if not pending:
        raise ValueError("`table` must have at least one row. Received: an empty dataset")
    for name, values in targets.items():  # Of a label's spellings, the first counts as commonest.
        if values.dtype == object:
            counts = [spellings[label] for label in values.reshape(len(values), -1)[:, 0]]
            targets[name] = values[np.argsort(np.negative(counts), kind="stable")]
    merged = list(map(ValueCounts.merge, zip(*pending, strict=True)))
    return Survey(merged, targets, survey.has_text_names)


def _survey(x: Any, y: Any, weight: Any, task: Any, names: Sequence[str | int]) -> Survey:
    """`names` are those of any earlier batch. A frame y is several outputs if `task` is a dict."""
    columns = read_known_columns(x, names) if names else read_columns(x)
    if repeated := repeated_names(columns):
        raise ValueError(f"`x` must name each column once. Received: several of {repeated}")
    if isinstance(task, Mapping) and not isinstance(y, Mapping) and (series := named_series(y)):
        y = dict(series)
    outputs: list[str | None] = [None]
    if isinstance(y, Mapping):
        y = {str(name): values for name, values in y.items()}
        outputs = list(y)
    labels, weights = read_labels(x, y, weight, len(columns[0].values), outputs)
    targets = {name: one for name, one in zip(outputs, labels, strict=True) if one is not None}
    kept = rows_with_weight(weights)
    columns = [column.take(kept) for column in columns]
    for target in () if names else targets.values():
        warn_about_leaks(columns, target[kept])
    return Survey(list(map(ValueCounts.count, columns)), targets, has_text_names(x), columns, kept)


def infer_targets(
    targets: Mapping[str | None, np.ndarray], task: Any
) -> tuple[tuple[str | None, Target], ...]:
    """Describes a survey's targets."""
    if task is not None and not targets:
        raise ValueError(f"`task` needs the target `y`. Received: task={task!r}, y=None")
    if isinstance(task, Mapping) and not set(task) <= set(targets):
        raise ValueError(f"`task` must name outputs that `y` has. Received: {list(task)}")
    return tuple(
        (name, Target.infer(y, task.get(name) if isinstance(task, Mapping) else task))
        for name, y in targets.items()
    )


def infer_columns(
    all_counts: Sequence[ValueCounts],
    categorical_features: Any,
    numerical_features: Any,
    max_categories: int | None,
) -> tuple[NumericColumn | Vocabulary, ...]:
    """Describes each column."""
    most = MAX_LEVELS
    if max_categories is not None:
        most = check_int("max_categories", max_categories, high=MAX_CARDINALITY)
    names = [value_counts.name for value_counts in all_counts]
    as_categories = select_columns("categorical_features", categorical_features, names)
    as_numbers = select_columns("numerical_features", numerical_features, names)
    if both := [name for name in names if name in as_categories & as_numbers]:
        raise ValueError(f"A column is either categorical or numerical. Received: {both}")
    columns: list[NumericColumn | Vocabulary] = []
    for value_counts in all_counts:
        notation = None
        if value_counts.name in as_numbers or not (
            value_counts.is_category or value_counts.name in as_categories
        ):
            notation = detect_notation(value_counts.name, value_counts.cells)
        if value_counts.name in as_numbers:
            notation = notation or Notation("number")
        columns.append(
            NumericColumn.infer(value_counts, notation)
            if notation
            else Vocabulary.infer(value_counts, most)
        )
    warn_about_table(columns, all_counts, as_categories | as_numbers, most)
    return tuple(columns)


def select_columns(argument: str, chosen: Any, names: Sequence[str | int]) -> set[str | int]:
    """Returns the names of the columns that a list of names or of positions, or a mask, picks."""
    if chosen is None:
        return set()
    given = np.asarray(chosen, object)
    if given.shape == (len(names),) and all(isinstance(one, bool | np.bool_) for one in given):
        return {names[position] for position in np.flatnonzero(chosen).tolist()}
    return {names[position] for position in check_selection(argument, chosen, names)}
