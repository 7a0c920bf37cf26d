"""Works out each column's encoding, and the target's, in one pass over a table or a stream."""

import collections
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from keras_numembed.arguments import check_int, check_selection
from keras_numembed.data.arrays import named_series
from keras_numembed.data.categories import MAX_LEVELS, Vocabulary
from keras_numembed.data.cells import Notation, detect_notation
from keras_numembed.data.hints import warn_about_leaks, warn_about_table
from keras_numembed.data.labels import read_labels
from keras_numembed.data.quantities import Quantity
from keras_numembed.data.tables import Column, match_columns, read_columns, repeated_names
from keras_numembed.data.tallies import MAX_CELLS, Tally
from keras_numembed.data.targets import MAX_CLASSES, Target

MAX_CARDINALITY = 10_000_000  # float32 holds every code up to it exactly.


def tally_columns(columns: list[Column]) -> list[Tally]:
    """Counts each column of one table."""
    if repeated := repeated_names(columns):
        raise ValueError(f"`x` must name each column once. Received: several of {repeated}")
    return list(map(Tally.count, columns))


def tally_batches(batches: Iterable[tuple[Any, Any, Any]], task: Any) -> tuple[list[Tally], Any]:
    """Counts a stream's columns in bounded memory. Also returns its target's distinct rows."""
    pending: list[list[Tally]] = []
    targets: dict[str | None, np.ndarray] = {}
    spellings: collections.Counter[Any] = collections.Counter()
    rows = 0
    for x, y, _ in batches:
        names = [tally.name for tally in pending[0]] if pending else []
        columns = read_columns(x, wanted=names)
        columns = match_columns(columns, names, owner="the first batch") if names else columns
        pending.append(tally_columns(columns))
        count = pending[-1][0].rows
        rows += count
        if rows > MAX_CELLS or len(pending) > 256:
            pending, rows = [list(map(Tally.merge, zip(*pending, strict=True)))], 0
        for name, values in read_targets(x, y, task, count).items():
            if name not in targets:
                warn_about_leaks(columns, values)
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
    return list(map(Tally.merge, zip(*pending, strict=True))), targets


def read_targets(table: Any, y: Any, task: Any, num_rows: int) -> dict[str | None, np.ndarray]:
    """Returns y by its outputs' names. A frame is several outputs if `task` is a dict."""
    if isinstance(task, Mapping) and not isinstance(y, Mapping) and (series := named_series(y)):
        y = dict(series)
    names: list[str | None] = [None]
    if isinstance(y, Mapping):
        y = {str(name): values for name, values in y.items()}
        names = list(y)
    targets, _ = read_labels(table, y, None, num_rows, names)
    return {name: one for name, one in zip(names, targets, strict=True) if one is not None}


def infer_targets(
    targets: Mapping[str | None, np.ndarray], task: Any
) -> tuple[tuple[str | None, Target], ...]:
    """Describes what `read_targets` returned."""
    if task is not None and not targets:
        raise ValueError(f"`task` needs the target `y`. Received: task={task!r}, y=None")
    if isinstance(task, Mapping) and not set(task) <= set(targets):
        raise ValueError(f"`task` must name outputs that `y` has. Received: {list(task)}")
    return tuple(
        (name, Target.infer(y, task.get(name) if isinstance(task, Mapping) else task))
        for name, y in targets.items()
    )


def infer_columns(
    tallies: Sequence[Tally],
    categorical_features: Any,
    numerical_features: Any,
    max_categories: int | None,
) -> tuple[Quantity | Vocabulary, ...]:
    """Describes each column."""
    most = MAX_LEVELS
    if max_categories is not None:
        most = check_int("max_categories", max_categories, high=MAX_CARDINALITY)
    names = [tally.name for tally in tallies]
    as_categories = select_columns("categorical_features", categorical_features, names)
    as_numbers = select_columns("numerical_features", numerical_features, names)
    if both := [name for name in names if name in as_categories & as_numbers]:
        raise ValueError(f"A column is either categorical or numerical. Received: {both}")
    columns: list[Quantity | Vocabulary] = []
    for tally in tallies:
        notation = None
        if tally.name in as_numbers or not (tally.is_category or tally.name in as_categories):
            notation = detect_notation(tally.name, tally.cells)
        if tally.name in as_numbers:
            notation = notation or Notation("number")
        columns.append(
            Quantity.infer(tally, notation) if notation else Vocabulary.infer(tally, most)
        )
    warn_about_table(columns, tallies, as_categories | as_numbers, most)
    return tuple(columns)


def select_columns(argument: str, chosen: Any, names: Sequence[str | int]) -> set[str | int]:
    """Returns the names of the columns that a list of names or of positions, or a mask, picks."""
    if chosen is None:
        return set()
    given = np.asarray(chosen, object)
    if given.shape == (len(names),) and all(isinstance(one, bool | np.bool_) for one in given):
        return {names[position] for position in np.flatnonzero(chosen).tolist()}
    return {names[position] for position in check_selection(argument, chosen, names)}
