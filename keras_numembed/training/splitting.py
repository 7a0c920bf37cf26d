"""Which rows validate a fit, and which rows the final model learns from."""

import math
import random
import time
from dataclasses import replace
from typing import Any, NamedTuple

import keras
import numpy as np

from keras_numembed.arguments import check_rate
from keras_numembed.data.labels import rows_with_weight
from keras_numembed.data.reader import UNKNOWN
from keras_numembed.data.rows import Rows, flatten
from keras_numembed.data.sampling import concatenate
from keras_numembed.exceptions import TrainingWarning, warn
from keras_numembed.models.encoding import BatchEncoder
from keras_numembed.models.inputs import named_inputs, schema_of
from keras_numembed.models.outputs import describe_outputs
from keras_numembed.models.row_order import order_for_validation_split
from keras_numembed.models.tasks import decide_task
from keras_numembed.training import holdout
from keras_numembed.training.sources import RowSource

VALIDATION_FRACTION = 0.15
MAX_VALIDATED_ROWS = 24_000
_TIME_BEFORE_REFIT = 0.55


class Split(NamedTuple):
    """The rows of one fit."""

    training: RowSource
    validation: RowSource | None = None
    whole: RowSource | None = None
    """Both together, if the final model is to learn from them."""
    is_held_out: bool = False
    """Whether the validation rows were taken from among the others, and not given apart."""
    validation_numbers: np.ndarray | None = None
    """Their numbers among the given rows, counting on from x into any validation rows."""
    whole_numbers: np.ndarray | None = None
    """The same for `whole`, unless the validation rows are a random part of it."""

    @property
    def growth(self) -> float:
        """How many times as many rows a refit has."""
        return len(self.whole or self.training) / len(self.training)

    def at_random(self) -> "Split":
        """Returns a split of `whole`, for when these validation rows cannot judge a fit."""
        assert self.whole is not None and self.whole_numbers is not None
        return _split_at_random(self.whole, VALIDATION_FRACTION, self.whole_numbers)

    def for_model(self, model: keras.Model) -> "Split":
        """Returns the same rows for another model, which reads them alike."""
        encoder = BatchEncoder(model, describe_outputs(model))
        encoder.y_names = self.training.encoder.y_names
        return self._replace(
            training=replace(self.training, encoder=encoder),
            validation=self.validation and replace(self.validation, encoder=encoder),
            whole=self.whole and replace(self.whole, encoder=encoder),
        )

    def with_few_validation_rows(self) -> "Split":
        """Returns a split with no more of them than it takes to judge a fit."""
        rows = self.validation
        if not rows or rows.stream is not None or len(rows) <= MAX_VALIDATED_ROWS:
            return self
        order = np.random.default_rng(0).permutation(len(rows))
        return self._replace(validation=rows.take(order[:MAX_VALIDATED_ROWS]))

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
    numbers = np.arange(given := len(source.rows))  # Each row's, among those that were given.
    if source.stream is None and not validation_split:  # That counts its share by position.
        numbers = numbers[kept_rows := rows_with_weight(source.rows.weight)]
        source = source.take(kept_rows)
    if validation_data is not None:
        validation = RowSource.for_scoring(
            source.encoder, validation_data, "validation", source.rows.names
        )
        later = given + np.arange(len(validation))
        if not refit:
            return Split(source, validation, validation_numbers=later)
        whole, numbers = _join(source, validation), np.concatenate([numbers, later])
        return _able_to_judge_a_refit(Split(source, validation, whole, False, later, numbers))
    if validation_split is not None and check_rate("validation_split", validation_split):
        groups = source.rows.groups
        if groups is None and source.stream is None:
            numbers = order_for_validation_split(source.encoder.outputs, source.rows)
        kept, held = holdout.hold_out(numbers, validation_split, seed=None, groups=groups)
        if source.stream is not None or not len(kept) or not len(held):
            received = "a dataset" if source.stream is not None else f"{len(source)} rows"
            raise ValueError(
                f"validation_split={validation_split} needs a table with rows for both parts; "
                f"else give `validation_data`. Received: {received}"
            )
        split = Split(source.take(kept), source.take(held), None, True, held)
        if not refit:
            return split
        return _able_to_judge_a_refit(split._replace(whole=source, whole_numbers=np.arange(given)))
    if not validation_fraction or source.stream is not None:
        return Split(source)
    return _split_at_random(source, check_rate("validation_fraction", validation_fraction), numbers)


def _split_at_random(source: RowSource, fraction: float, numbers: np.ndarray) -> Split:
    merged, first_copies = holdout.merge_copies(source.rows)
    whole = replace(source, rows=merged)
    options = {"classes": _classes(whole), "groups": merged.groups}
    kept, held = holdout.hold_out(
        np.arange(len(merged)), fraction, seed=random.getrandbits(31), **options
    )
    if not len(held):
        if merged.groups is not None:
            warn(
                "No group could be held out without taking a class away from training, so the fit "
                "has no early stopping or calibration. Check `groups`, or give validation rows.",
                TrainingWarning,
            )
        return Split(whole)
    return Split(whole.take(kept), whole.take(held), whole, True, numbers[first_copies[held]])


def _able_to_judge_a_refit(split: Split) -> Split:
    """Keeps rows that the first fit cannot predict from choosing an epoch that has learned nothing.

    A category that many validation rows have, and no others, takes steps of its own to learn, so
    rows are then held out at random. A class that only they have is left to the refit.
    """
    training, validation = split.training, split.validation
    assert validation and split.whole and split.validation_numbers is not None
    if split.whole is training:  # They could not be joined.
        return split
    if training.rows.groups is None:  # New groups are meant to bring new categories.
        for seen, codes in zip(_codes(training), _codes(validation), strict=True):
            new = codes[~np.isin(codes, [*np.unique(seen), UNKNOWN])].astype(np.intp)
            if np.bincount(new).max(initial=0) >= max(holdout.MIN_ROWS, len(validation) / 20):
                return split.at_random()
    classes = _classes(split.whole)
    if classes is None or decide_task(training.encoder.outputs[0]) != "multiclass":
        return split
    is_known = np.isin(validation.rows.y[0].ravel(), training.rows.y[0])
    if is_known.all() or not is_known.any():
        return split
    return split._replace(
        validation=validation.take(np.flatnonzero(is_known)),
        validation_numbers=split.validation_numbers[is_known],
    )


def _codes(source: RowSource) -> list[np.ndarray]:
    """Returns the codes of each categorical column of a schema."""
    model = source.encoder.model
    if (schema := schema_of(model)) is None:
        return []
    table = dict(zip(named_inputs(model), flatten(source.rows.x), strict=True))[model.table_input]
    columns = zip(schema.features, table.T, strict=True)
    return [codes for feature, codes in columns if feature.column.kind == "category"]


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
