"""Works out each column's encoding, and the target's, in one pass over a table or a stream."""

import collections
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from keras_numembed.arguments import check_int, check_selection
from keras_numembed.data import identifiers
from keras_numembed.data.arrays import named_series
from keras_numembed.data.categories import MAX_LEVELS, Vocabulary
from keras_numembed.data.identifiers import LeftOut
from keras_numembed.data.labels import names_of_target, read_groups, read_labels, rows_with_weight
from keras_numembed.data.leaks import check_for_leaks
from keras_numembed.data.misread_files import check_for_header_rows, check_for_totals
from keras_numembed.data.notations import detect_kind
from keras_numembed.data.numeric_columns import NumericColumn
from keras_numembed.data.tables import (
    Column,
    has_text_names,
    read_columns,
    read_known_columns,
    repeated_names,
)
from keras_numembed.data.targets import MAX_CLASSES, Target, check_for_missing_codes
from keras_numembed.data.text import MAX_FITTED_ROWS, TextColumn, is_text
from keras_numembed.data.value_counts import MAX_CELLS, ValueCounts

MAX_CARDINALITY = 10_000_000  # float32 holds every code up to it exactly.
_MAX_SCORED_CLASSES = 64
_MAX_SAMPLED_CELLS = 2_000_000
Encoding = NumericColumn | Vocabulary | TextColumn | LeftOut
"""How one column is read."""


class Batch(NamedTuple):
    """A table's or a batch's rows of positive weight."""

    columns: Sequence[Column]
    targets: dict[str | None, np.ndarray]
    target_names: dict[str | None, tuple[str, ...]]
    """What each y's columns were called, if it was a frame or a named series."""
    groups: np.ndarray | None = None


class Survey(NamedTuple):
    """What one pass over a table or a stream has found."""

    counts: list[ValueCounts]
    targets: dict[str | None, np.ndarray]
    """y by its outputs' names. Of a stream, only its distinct rows."""
    has_text_names: bool
    sample: Batch
    """The whole of a table in memory, or random rows of a stream."""


def survey_table(x: Any, y: Any, weight: Any, groups: Any, task: Any) -> Survey:
    """Counts each column of a table in memory."""
    survey = _survey(x, y, weight, task, (), groups)
    if weight is not None:  # Two classes must have weight.
        infer_targets(survey._replace(targets=survey.sample.targets), task)
    return survey


def survey_stream(batches: Iterable[tuple[Any, Any, Any]], task: Any) -> Survey:
    """Counts a stream's columns in bounded memory."""
    pending: list[list[ValueCounts]] = []
    targets: dict[str | None, np.ndarray] = {}
    spellings: collections.Counter[Any] = collections.Counter()
    rows, sample = 0, _Sample()
    for batch in batches:
        survey = _survey(*batch, task, [one.name for one in pending[0]] if pending else ())
        pending.append(survey.counts)
        sample.add(survey.sample)
        rows += survey.counts[0].rows
        if rows > MAX_CELLS or len(pending) > 256:
            sample.trim()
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
    return Survey(merged, targets, survey.has_text_names, sample.trim())


class _Sample:
    """Random rows of a stream, in their order: those that have drawn the lowest numbers."""

    def __init__(self) -> None:
        self.batches: list[Batch] = []
        self.draws: list[np.ndarray] = []
        self.rng = np.random.default_rng(0)

    def add(self, batch: Batch) -> None:
        self.batches.append(batch)
        self.draws.append(self.rng.random(len(batch.columns[0].values)))

    def trim(self) -> Batch:
        first, draws = self.batches[0], np.concatenate(self.draws)
        most = min(MAX_FITTED_ROWS, _MAX_SAMPLED_CELLS // len(first.columns))
        kept = np.sort(np.argsort(draws)[:most])
        columns = []
        for parts in zip(*(batch.columns for batch in self.batches), strict=True):
            joined = pd.concat([pd.Series(one.values, dtype=one.values.dtype) for one in parts])
            columns.append(replace(parts[0], values=joined.to_numpy()[kept]))
        targets = {
            name: np.concatenate([batch.targets[name] for batch in self.batches])[kept]
            for name in first.targets
        }
        self.batches, self.draws = [Batch(columns, targets, first.target_names)], [draws[kept]]
        return self.batches[0]


def _survey(
    x: Any, y: Any, weight: Any, task: Any, names: Sequence[str | int], groups: Any = None
) -> Survey:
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
    check_for_header_rows({column.name: column.values for column in columns})
    labels, weights = read_labels(x, y, weight, len(columns[0].values), outputs)
    targets = {name: one for name, one in zip(outputs, labels, strict=True) if one is not None}
    kept = rows_with_weight(weights)
    batch = Batch(
        [column.take(kept) for column in columns],
        {name: one[kept] for name, one in targets.items()},
        {name: names_of_target(y if name is None else y[name]) for name in targets},
        None
        if groups is None
        else np.asarray(read_groups(x, groups, len(columns[0].values)))[kept],
    )
    return Survey(list(map(ValueCounts.count, batch.columns)), targets, has_text_names(x), batch)


def infer_targets(
    survey: Survey, task: Any, pos_label: Any = None
) -> tuple[tuple[str | None, Target], ...]:
    """Describes a survey's targets."""
    targets = []
    for argument, given in {"task": task, "pos_label": pos_label}.items():
        if given is not None and not survey.targets:
            raise ValueError(
                f"`{argument}` needs the target `y`. Received: {argument}={given!r}, y=None"
            )
        if isinstance(given, Mapping) and not set(given) <= set(survey.targets):
            raise ValueError(
                f"`{argument}` must name outputs that `y` has. Received: {list(given)}"
            )
    for name, y in survey.targets.items():
        own = [one.get(name) if isinstance(one, Mapping) else one for one in (task, pos_label)]
        targets.append((name, Target.infer(y, own[0], own[1], survey.sample.target_names[name])))
    return tuple(targets)


def read_declared_kinds(survey: Survey, **chosen: Any) -> dict[str | int, str]:
    """Returns the kind of each column that an argument such as `categorical_features` names."""
    names, kinds = [column.name for column in survey.counts], dict[str | int, str]()
    for argument, given in chosen.items():
        selected, kind = select_columns(argument, given, names), argument.removesuffix("_features")
        if both := [name for name in kinds if name in selected]:
            raise ValueError(f"A column is either {kinds[both[0]]} or {kind}. Received: {both}")
        kinds |= dict.fromkeys(selected, kind)
    return kinds


def infer_columns(
    survey: Survey,
    outputs: Mapping[str | None, Target],
    declared: Mapping[str | int, str],
    max_categories: int | None,
) -> tuple[Encoding, ...]:
    """Describes each column. IDs are left out, unless there is nothing else."""
    most = MAX_LEVELS
    if max_categories is not None:
        most = check_int("max_categories", max_categories, high=MAX_CARDINALITY)
    columns: list[Any] = []
    for counts, sample in zip(survey.counts, survey.sample.columns, strict=True):
        kind = _decide_kind(counts, declared.get(counts.name))
        if kind == "text":
            y = _as_numbers(survey.sample.targets, outputs)
            columns.append(TextColumn.infer(counts, sample, y, survey.sample.groups, most))
        elif kind == "category":
            keeps_codes = counts.name in declared or counts.is_category
            columns.append(Vocabulary.infer(counts, most, keeps_codes))
        else:
            columns.append(NumericColumn.infer(counts, kind))
    left_out = [
        None if column.name in declared else identifiers.as_identifier(column, counts)
        for column, counts in zip(columns, survey.counts, strict=True)
    ]
    if all(left_out):
        return tuple(columns)
    identifiers.report(list(filter(None, left_out)))
    return tuple(one or column for one, column in zip(left_out, columns, strict=True))


def _decide_kind(counts: ValueCounts, declared: str | None) -> str:
    if declared == "numerical":
        return detect_kind(counts, is_declared=True)
    if declared:
        return "text" if declared == "text" else "category"
    kind = "category" if counts.is_category else detect_kind(counts)
    return "text" if kind == "category" and is_text(counts) else kind


def _as_numbers(
    targets: Mapping[str | None, np.ndarray], outputs: Mapping[str | None, Target]
) -> np.ndarray | None:
    """Returns (rows, outputs), with a column for each of the commonest classes but the first."""
    parts = []
    for name, y in targets.items():
        values = outputs[name].encode(y)
        if outputs[name].has_classes:
            commonest = np.argsort(-np.bincount(values), kind="stable")[1:_MAX_SCORED_CLASSES]
            values = values[:, None] == commonest
        parts.append(values)
    return np.hstack(parts).astype(np.float64) if parts else None


def check_rows(
    batch: Batch,
    columns: Sequence[Encoding],
    outputs: Mapping[str | None, Target],
    declared: Collection[str | int],
) -> None:
    """Refuses what a model would learn in silence: y as a column, totals, or a code for a gap."""
    numbers = {
        encoding.name: column.values if column.values.dtype.kind in "iuf" else encoding.read(column)
        for encoding, column in zip(columns, batch.columns, strict=True)
        if isinstance(encoding, NumericColumn) and encoding.kind == "number"
    }
    read = [replace(one, values=numbers.get(one.name, one.values)) for one in batch.columns]
    for name, y in batch.targets.items():
        if outputs[name].task == "regression":
            y = outputs[name].encode(y)
            check_for_missing_codes(y)
        if y.dtype.kind in "iuf":
            numbers[name or "y"] = y.reshape(len(y), -1)[:, 0]
        check_for_leaks(read, y, batch.target_names[name], declared)
    check_for_totals(numbers, [one.values for one in batch.columns if one.values.dtype == object])


def select_columns(argument: str, chosen: Any, names: Sequence[str | int]) -> set[str | int]:
    """Returns the names of the columns that a list of names or of positions, or a mask, picks."""
    if chosen is None:
        return set()
    given = np.asarray(chosen, object)
    if given.shape == (len(names),) and all(isinstance(one, bool | np.bool_) for one in given):
        return {names[position] for position in np.flatnonzero(chosen).tolist()}
    return {names[position] for position in check_selection(argument, chosen, names)}
