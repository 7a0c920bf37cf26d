"""Reads an estimator's rows once, holds some out, and infers the schema from the rest."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from keras_numembed.data import inference
from keras_numembed.data.arrays import read_weights
from keras_numembed.data.labels import check_one_weight_a_row, read_class_weight, read_labels
from keras_numembed.data.rows import Rows
from keras_numembed.data.schema import Schema
from keras_numembed.data.tables import Column, match_columns, read_columns
from keras_numembed.data.targets import Target
from keras_numembed.models.inputs import rows_of_columns
from keras_numembed.training.holdout import hold_out


class RawRows(NamedTuple):
    """Checked columns, the user's own labels, and any weights."""

    columns: list[Column]
    y: np.ndarray
    weight: np.ndarray | None

    @classmethod
    def read(
        cls,
        columns: list[Column],
        x: Any,
        y: Any,
        weight: Any,
        check_y: Callable[..., Any],
        prefix: str,
    ) -> "RawRows":
        """Checks y and the weights against the columns of x."""
        (target,), (weights,) = read_labels(x, y, weight, len(columns[0].values), prefix=prefix)
        check_one_weight_a_row(weights, prefix)
        return cls(columns, check_y(target, f"{prefix}y"), weights)

    def take(self, rows: np.ndarray) -> "RawRows":
        """Returns the chosen rows."""
        weight = None if self.weight is None else self.weight[rows]
        return RawRows([column.take(rows) for column in self.columns], self.y[rows], weight)

    def reweigh(self, target: Target, factors: np.ndarray | None) -> "RawRows":
        """Multiplies each row's weight by its class's factor."""
        if factors is None:
            return self
        weight = factors[target.encode(self.y)] * (1.0 if self.weight is None else self.weight)
        return self._replace(weight=read_weights(weight, "class_weight"))

    def encode(self, schema: Schema, name: str) -> Rows:
        """Returns the rows as `train` holds them."""
        y = schema.targets[None].encode(self.y, name)
        return replace(rows_of_columns(schema, self.columns), y=[y], weight=[self.weight])

    def table(self) -> Any:
        """Returns the columns as a frame, or as an array if they came with no names."""
        frame = pd.DataFrame({column.name: column.values for column in self.columns})
        return frame if isinstance(self.columns[0].name, str) else frame.to_numpy()


def split_rows(
    estimator: Any, given: tuple[Any, Any, Any], validation: Any, seed: int
) -> tuple[Schema, RawRows, RawRows | None]:
    """Returns the schema, and the training and validation rows. Each came as (x, y, weight)."""
    rows = RawRows.read(read_columns(given[0]), *given, estimator._check_y, "")
    target, factors = estimator._infer_target(rows.y), None
    codes = target.encode(rows.y) if target.task in ("binary", "multiclass") else None
    if (class_weight := getattr(estimator, "class_weight", None)) is not None:
        if codes is None:
            raise ValueError(f"A multilabel y takes no `class_weight`. Received: {class_weight!r}")
        factors = read_class_weight(class_weight, target.classes, codes, rows.weight)
    if codes is not None and rows.weight is not None:
        Target.infer(codes[rows.weight > 0], "multiclass")  # Two classes must have weight.
    rows = rows.reweigh(target, factors)

    kept = np.arange(len(rows.y)) if rows.weight is None else np.flatnonzero(rows.weight)
    held_out, held_tallies = None, []
    if validation is not None:
        names, owner = [column.name for column in rows.columns], type(estimator).__name__
        columns = match_columns(read_columns(validation[0], "X_val", names), names, "X_val", owner)
        x, y, weight = validation
        held_out = RawRows.read(columns, x, y, weight, estimator._check_y, "validation ")
        held_out = held_out.reweigh(target, factors)
    elif estimator.validation_fraction:
        kept, held = hold_out(kept, estimator.validation_fraction, seed=seed, classes=codes)
        held_out = rows.take(held) if len(held) else None
        held_tallies = inference.tally_columns(held_out.columns) if held_out else []

    rows = rows.take(kept) if len(kept) < len(rows.y) else rows
    encodings = inference.infer_columns(
        inference.tally_columns(rows.columns),
        estimator.categorical_features,
        estimator.numerical_features,
        estimator.max_categories,
        held_tallies,
    )
    return Schema(encodings, ((None, target),), len(kept)), rows, held_out
