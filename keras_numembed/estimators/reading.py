"""Reads an estimator's rows once, and infers their schema."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from keras_numembed.data import inference
from keras_numembed.data.hints import warn_about_leaks
from keras_numembed.data.labels import (
    check_one_weight_a_row,
    read_class_weight,
    read_groups,
    read_labels,
)
from keras_numembed.data.rows import Rows
from keras_numembed.data.schema import Schema
from keras_numembed.data.tables import Column, has_text_names, match_columns, read_columns
from keras_numembed.data.tallies import Tally
from keras_numembed.data.targets import Target
from keras_numembed.models.inputs import rows_of_columns


class RawRows(NamedTuple):
    """Checked columns, and the user's own labels, weights and groups."""

    columns: list[Column]
    y: np.ndarray
    weight: np.ndarray | None
    groups: np.ndarray | None = None
    class_factors: np.ndarray | None = None
    """Each class's weight. The loss gets it, and a scorer does not."""

    def take(self, rows: np.ndarray) -> "RawRows":
        """Returns the chosen rows."""
        weight, groups = (None if one is None else one[rows] for one in (self.weight, self.groups))
        columns = [column.take(rows) for column in self.columns]
        return RawRows(columns, self.y[rows], weight, groups, self.class_factors)

    def total_weight(self, target: Target, name: str = "y") -> np.ndarray | None:
        """Returns each row's weight times its class's."""
        if self.class_factors is None:
            return self.weight
        by_class = self.class_factors[target.encode(self.y, name)]
        return by_class if self.weight is None else by_class * self.weight

    def encode(self, schema: Schema, name: str) -> Rows:
        """Returns the rows as `train` holds them."""
        y, weight = schema.target.encode(self.y, name), self.total_weight(schema.target, name)
        rows = rows_of_columns(schema, self.columns)
        return replace(rows, y=[y], weight=[weight], groups=self.groups)

    def table(self) -> Any:
        """Returns the columns as a frame, or as an array if they came with no names."""
        frame = pd.DataFrame({column.name: column.to_series() for column in self.columns})
        return frame if isinstance(self.columns[0].name, str) else frame.to_numpy()


def read_rows(
    estimator: Any, given: tuple[Any, Any, Any], groups: Any, validation: tuple[Any, ...] | None
) -> tuple[Schema, RawRows, RawRows | None]:
    """Returns the schema, and the training and any validation rows. Each came as (x, y, weight)."""
    x = given[0]
    rows = _read(estimator, read_columns(x), *given, "")
    rows = rows._replace(groups=read_groups(x, groups, len(rows.y)))
    later = None
    if validation is not None:
        names, owner = [column.name for column in rows.columns], type(estimator).__name__
        columns = match_columns(read_columns(validation[0], "X_val", names), names, "X_val", owner)
        later = _read(
            estimator, columns, validation[0], validation[1], validation[2], "validation "
        )

    target, factors = _read_target(estimator, rows, later if estimator.refit else None)
    rows = rows._replace(class_factors=factors)
    later = later and later._replace(class_factors=factors)
    if (weight := rows.total_weight(target)) is not None and not weight.all():
        rows = rows.take(np.flatnonzero(weight))
    warn_about_leaks(rows.columns, rows.y)

    options = estimator.categorical_features, estimator.numerical_features, estimator.max_categories
    tallies = inference.tally_columns(rows.columns)
    schema = Schema.from_tallies(tallies, *options)
    if later and estimator.refit:
        schema.model_inputs(later.columns)  # Checks them against the training rows first.
        pairs = zip(tallies, inference.tally_columns(later.columns), strict=True)
        schema = Schema.from_tallies(list(map(Tally.merge, pairs)), *options)
    return replace(schema, outputs=((None, target),), has_text_names=has_text_names(x)), rows, later


def _read_target(
    estimator: Any, rows: RawRows, refitted: RawRows | None
) -> tuple[Target, np.ndarray | None]:
    """Returns the target and any class weights. Rows that are refitted on may add classes."""
    target = estimator._infer_target(rows.y)
    class_weight = getattr(estimator, "class_weight", None)
    if target.task not in ("binary", "multiclass"):
        if class_weight is not None:
            raise ValueError(f"A multilabel y takes no `class_weight`. Received: {class_weight!r}")
        return target, None
    y, weight = rows.y, rows.weight
    if weight is not None:
        Target.infer(target.encode(y)[weight > 0], "multiclass")  # Two classes must have weight.
    if refitted and refitted.y.ndim == 1:
        labels = pd.Series(target.respell(refitted.y), dtype=object)
        is_new = ~labels.isin(target.classes).to_numpy()
        if is_new.any() and not is_new.all():  # All are new only if they are spelled otherwise.
            y = np.concatenate([y, refitted.y[is_new]])
            weight = None if weight is None else np.pad(weight, (0, is_new.sum()), "mean")
            target = estimator._infer_target(y)
    if class_weight is None:
        return target, None
    return target, read_class_weight(class_weight, target.classes, target.encode(y), weight)


def _read(
    estimator: Any, columns: list[Column], x: Any, y: Any, weight: Any, prefix: str
) -> RawRows:
    (target,), (weights,) = read_labels(x, y, weight, len(columns[0].values), prefix=prefix)
    check_one_weight_a_row(weights, prefix)
    return RawRows(columns, estimator._check_y(target, f"{prefix}y"), weights)
