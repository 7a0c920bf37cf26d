"""Which rows validate a fit, and which rows the final model learns from."""

import math
import random
import time
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.model_selection import train_test_split

from keras_numembed.arguments import check_rate
from keras_numembed.data.labels import rows_with_weight
from keras_numembed.data.rows import Rows, flatten, hash_whole_rows
from keras_numembed.data.sampling import concatenate
from keras_numembed.exceptions import TrainingWarning, warn
from keras_numembed.models.tasks import decide_task
from keras_numembed.training.sources import RowSource

_MIN_ROWS = 16  # Fewer say little about when to stop.
_MAX_ROWS = 20_000  # More say little more.
_TIME_BEFORE_REFIT = 0.55
_MIN_DISTINCT_ROWS = 50
_MAX_CONFLICTS = 0.02


class Split(NamedTuple):
    """The rows of one fit."""

    training: RowSource
    validation: RowSource | None = None
    whole: RowSource | None = None
    """Both together, if the final model is to learn from them."""
    held_out: np.ndarray | None = None
    """The validation rows' numbers among the given rows, if they were held out."""

    def first_deadline(self, deadline: float) -> float:
        """Returns when the validated part of the fit must end, to leave time for any refit."""
        if self.whole is None or deadline == math.inf:
            return deadline
        now = time.monotonic()
        return min(now + (deadline - now) * _TIME_BEFORE_REFIT, deadline)


def split_rows(
    source: RowSource,
    *,
    validation_data: Any = None,
    validation_split: float | None = None,
    validation_fraction: float | None = None,
    refit: bool = False,
) -> Split:
    """Takes the validation rows by the first of the three arguments that is given.

    Rows that `validation_fraction` holds out are always learned from in the end.
    """
    numbers = np.arange(len(source.rows))  # Each row's, among those that were given.
    if source.stream is None and not validation_split:  # That counts its share by position.
        numbers = numbers[kept_rows := rows_with_weight(source.rows.weight)]
        source = source.take(kept_rows)
    if validation_data is not None:
        validation = RowSource.for_scoring(
            source.encoder, validation_data, "validation", source.rows.names
        )
        return _split_for_refit(source, validation) if refit else Split(source, validation)

    rows, groups = np.arange(len(source.rows)), source.rows.groups
    if validation_split is not None and check_rate("validation_split", validation_split):
        kept, held = hold_out(rows, validation_split, seed=None, groups=groups)
        if source.stream is not None or not len(kept) or not len(held):
            received = "a dataset" if source.stream is not None else f"{len(source)} rows"
            raise ValueError(
                f"validation_split={validation_split} needs a table with rows for both parts; "
                f"else give `validation_data`. Received: {received}"
            )
        return Split(source.take(kept), source.take(held), source if refit else None, held)

    if not validation_fraction or source.stream is not None:
        return Split(source)
    fraction = check_rate("validation_fraction", validation_fraction)
    merged, first_copies = merge_copies(source.rows)
    whole = replace(source, rows=merged)
    options = {"classes": _classes(whole), "groups": merged.groups}
    kept, held = hold_out(rows[: len(merged)], fraction, seed=random.getrandbits(31), **options)
    if not len(held):
        if merged.groups is not None:
            warn(
                "No group could be held out without taking a class away from training, so the fit "
                "has no early stopping or calibration. Check `groups`, or give validation rows.",
                TrainingWarning,
            )
        return Split(whole)
    return Split(whole.take(kept), whole.take(held), whole, numbers[first_copies[held]])


def hold_out(
    rows: np.ndarray,
    fraction: float,
    *,
    seed: int | None,
    classes: np.ndarray | None = None,
    groups: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Splits row numbers into those for training and those for validation.

    Args:
        rows: The numbers from 0.
        fraction: The share to hold out.
        seed: For a random choice, of up to 20,000 rows and of at least 16 or else a third. With
            None the last rows are taken, as in Keras.
        classes: Each row's class. The choice keeps their shares, and every class in training.
        groups: Each row's group, numbered in the order of appearance. None is divided.
    """
    if groups is not None and np.ptp(groups) == 0:
        raise ValueError(
            "`groups` must have two groups or more, to hold one out. A copy of a row counts in "
            "that row's group. Received: 1"
        )
    if seed is None:
        start = math.floor(len(rows) * (1 - fraction))
        if groups is None:
            return rows[:start], rows[start:]
        ends = np.bincount(groups).cumsum()
        is_held = groups > np.abs(ends[:-1] - start).argmin()
        return rows[~is_held], rows[is_held]

    fraction = min(max(fraction, min(_MIN_ROWS / len(rows), 1 / 3)), _MAX_ROWS / len(rows))
    if groups is not None:
        held = _choose_groups(groups, fraction, classes, np.random.default_rng(seed))
    else:
        held = _choose_rows(rows, fraction, classes, seed)
    return np.setdiff1d(rows, held), held


def merge_copies(rows: Rows) -> tuple[Rows, np.ndarray]:
    """Makes one weighted row of exact copies, as oversampling gives. Also returns their numbers.

    Where features take few values, rows repeat by nature and with different targets. They stay.
    """
    by_features = _number_distinct(flatten(rows.x))
    distinct = by_features.max() + 1
    unchanged = rows, np.arange(len(rows))
    if not _MIN_DISTINCT_ROWS <= distinct < len(rows):
        return unchanged
    copies = _number_distinct([by_features, *flatten(rows.y)])
    has_one_weight = all(weight.ndim == 1 for weight in flatten(rows.weight))
    if copies.max() + 1 > distinct * (1 + _MAX_CONFLICTS) or not has_one_weight:
        return unchanged
    first = np.unique(copies, return_index=True)[1]
    weights = [np.bincount(copies, weight).astype(np.float64) for weight in rows.weight]
    return replace(rows.take(first), weight=weights), first


def _choose_rows(
    rows: np.ndarray, fraction: float, classes: np.ndarray | None, seed: int
) -> np.ndarray:
    if classes is not None:  # A rare class stays whole in training.
        rows = rows[np.bincount(classes)[classes] * min(fraction, 1 - fraction) >= 1]
    count = int(len(rows) * fraction + 1e-9)
    if count < 2:
        return rows[:0]
    strata = None if classes is None else classes[rows]
    return np.sort(train_test_split(rows, test_size=count, stratify=strata, random_state=seed)[1])


def _choose_groups(
    groups: np.ndarray, fraction: float, classes: np.ndarray | None, rng: np.random.Generator
) -> np.ndarray:
    """Lines the groups up by their rarest class and their size, and takes them at even steps."""
    groups = pd.factorize(groups)[0]
    sizes = np.bincount(groups)
    rarity = np.zeros(len(groups)) if classes is None else np.bincount(classes)[classes]
    strata = pd.Series(rarity).groupby(groups).min().to_numpy()
    order = np.lexsort([rng.random(len(sizes)), sizes, strata])
    order = order[sizes[order] <= len(groups) / 2]
    count = min(max(round(len(order) * fraction), 1), len(sizes) - 1)
    chosen = order[((np.arange(count) + rng.random()) * len(order) / count).astype(int)]
    is_held = np.isin(groups, chosen)
    if classes is not None:
        is_lost = ~np.isin(classes, classes[~is_held])
        is_held &= ~np.isin(groups, groups[is_lost])
    return np.flatnonzero(is_held)


def _number_distinct(arrays: list[np.ndarray]) -> np.ndarray:
    """Gives equal rows one number, counting in the order of appearance."""
    return pd.factorize(hash_whole_rows(*arrays))[0]


def _classes(source: RowSource) -> np.ndarray | None:
    """Returns each row's class, if the model has one output and that is for classes."""
    outputs, y = source.encoder.outputs, source.rows.y[0]
    if (
        len(outputs) > 1
        or decide_task(outputs[0]) not in ("binary", "multiclass")
        or y.size != len(y)
    ):
        return None
    return np.unique(y.ravel(), return_inverse=True)[1]


def _split_for_refit(training: RowSource, validation: RowSource) -> Split:
    """Leaves a class that training lacks to the refit: its loss would end the first fit at once."""
    whole = _join(training, validation)
    is_multiclass = decide_task(training.encoder.outputs[0]) == "multiclass"
    if is_multiclass and (classes := _classes(whole)) is not None:
        is_known = np.isin(classes[len(training) :], classes[: len(training)])
        if is_known.any() and not is_known.all():
            validation = validation.take(np.flatnonzero(is_known))
    return Split(training, validation, whole)


def _join(training: RowSource, validation: RowSource) -> RowSource:
    """Returns both sets of rows together. Each validation row is a group of its own."""
    if training.stream is not None or validation.stream is not None:
        raise ValueError("`refit=True` needs the rows in memory. Received: a dataset")
    first, second = training.rows, validation.rows
    if [y is None for y in first.y] != [y is None for y in second.y]:
        return training  # The objective refuses that, and names the outputs.
    parts = []
    for rows in (first, second):
        # Without weights, a validation row counts as much as an average training row.
        weights = [
            own if own is not None else np.full(len(rows), 1.0 if usual is None else usual.mean())
            for own, usual in zip(rows.weight, first.weight, strict=True)
        ]
        targets = [y if y is None or y.ndim > 1 else y[:, None] for y in rows.y]
        parts.append(Rows(rows.x, targets, weights, rows.names))
    joined = concatenate(parts)
    if not flatten([first.weight, second.weight]):
        joined = replace(joined, weight=first.weight)
    if first.groups is not None:
        later = first.groups.max() + 1 + np.arange(len(second))
        joined = replace(joined, groups=np.concatenate([first.groups, later]))
    return replace(training, rows=joined)
