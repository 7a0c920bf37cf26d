"""Any estimator or model as a function of a table's columns."""

from dataclasses import replace
from typing import Any

import keras
import numpy as np
import pandas as pd
from scipy.special import expit, log_softmax, softmax
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from keras_numembed.data.inference import Encoding
from keras_numembed.data.numeric_columns import NumericColumn
from keras_numembed.data.reader import to_zone
from keras_numembed.data.rows import Rows, flatten
from keras_numembed.data.schema import read_table, typical_rows
from keras_numembed.data.tables import Column
from keras_numembed.internals import sublayers
from keras_numembed.models.inputs import (
    given_table,
    is_dataset,
    named_inputs,
    read_inputs,
    symbolic_inputs,
)
from keras_numembed.models.outputs import (
    compiled_outputs,
    output_structure,
    unpack,
)
from keras_numembed.models.prediction import run_graph
from keras_numembed.models.table_model import TableModel
from keras_numembed.models.tasks import decide_task
from keras_numembed.models.wrapping import as_graph, plan_wrapping
from keras_numembed.tabular.heads.output import Output
from keras_numembed.tabular.table_layer import TableLayer

SEVERAL_VALUES = "…"
"""Stands for an input such as an image, among a row's cells."""
_TINY = 1e-30
_BELOW_ONE = 2.0**-25  # Half of float32's last step.


class Predictor:
    """Reads tables for a model, swaps their columns, and predicts on a scale where effects add.

    A date's features are one column, and so is each input beside the table.

    Attributes:
        names: The columns' names.
        labels: What each of the predictions is.
        threshold: That of a classifier, if it was given one.
    """

    def __init__(self, source: Any, table: Any = None) -> None:
        self.model = _as_table_model(source, table)
        self.threshold = getattr(source, "threshold", None)
        self.schema = self.model.schema
        self.outputs = [
            replace(output, task=decide_task(output) or "regression")
            for output in compiled_outputs(self.model)
        ]
        self.labels = [label for output in self.outputs for label in self._labels(output)]
        self.names: list[str] = list(map(str, self.schema.names)) if self.schema else []
        self.owners = [self._add_columns(*pair) for pair in named_inputs(self.model).items()]

    def read(self, table: Any, name: str) -> Rows:
        """Returns the checked rows, with one array for each of the model's inputs."""
        if is_dataset(self.model, table):
            raise ValueError(f"`{name}` must be in memory. Received: a dataset")
        rows = read_inputs(self.model, table, name)
        if not len(rows):
            raise ValueError(f"`{name}` must have at least one row. Received: 0 rows")
        for owners, names in zip(self.owners, rows.names or (), strict=True):
            if not self.schema and names and len(names) == len(owners):
                for owner, label in zip(owners, names, strict=True):
                    self.names[owner] = str(label)
        return Rows(flatten(rows.x))

    def typical_rows(self, count: int) -> Rows | None:
        """Returns rows made up from the schema's summaries, if those cover every input."""
        if not (self.schema and self.schema.summaries) or len(self.names) > len(self.schema.names):
            return None
        return Rows([typical_rows(self.schema, count)])

    def cells(self, table: Any, rows: Rows) -> np.ndarray:
        """Returns (rows, columns) values for people to read: floats, or objects if need be."""
        cells = np.full((len(rows), len(self.names)), SEVERAL_VALUES, object)
        for part, owners in zip(rows.x, self.owners, strict=True):
            if part.size == len(part) * len(owners):
                cells[:, owners] = part.reshape(len(part), -1)
        if self.schema:
            columns = read_table(self.schema, given_table(self.model, table))
            for index, pair in enumerate(zip(self.schema.columns, columns, strict=True)):
                cells[:, index] = _readable(*pair)
        are_numbers = all(isinstance(cell, int | float) for cell in cells[0])
        has_levels = self.schema and any(one.kind != "number" for one in self.schema.columns)
        return cells.astype(float) if are_numbers and not has_levels else cells

    def differences(self, first: Rows, second: Rows) -> np.ndarray:
        """Returns whether each column differs, for all pairs of rows: (first, second, columns)."""
        found = np.zeros((len(self.names), len(first), len(second)), bool)
        for one, other, owners in zip(first.x, second.x, self.owners, strict=True):
            one, other = one[:, None], other[None]
            differs = (one != other) & ~(pd.isna(one) & pd.isna(other))
            differs = differs.reshape(len(first), len(second), len(owners), -1).any(axis=3)
            for owner, flags in zip(owners, np.moveaxis(differs, 2, 0), strict=True):
                found[owner] |= flags
        return np.moveaxis(found, 0, 2)

    def mix(self, first: Rows, second: Rows, is_first: np.ndarray) -> Rows:
        """Takes each row's columns from `first` where the (rows, columns) flags say so."""
        parts = []
        for one, other, owners in zip(first.x, second.x, self.owners, strict=True):
            flags = is_first[:, owners]
            shape = (len(flags), -1, *[1] * (one.ndim - 2)) if one.ndim > 1 else (-1,)
            parts.append(np.where(flags.reshape(shape), one, other))
        return Rows(parts)

    def __call__(self, rows: Rows) -> np.ndarray:
        """Returns (rows, labels): values in the target's units, log-odds or log-probabilities."""
        return np.hstack(list(map(_additive, self.outputs, self._predict(rows))))

    def predict(self, rows: Rows) -> np.ndarray:
        """The same with probabilities."""
        return np.hstack(list(map(_natural, self.outputs, self._predict(rows))))

    def _predict(self, rows: Rows) -> list[np.ndarray]:
        x = keras.tree.pack_sequence_as(symbolic_inputs(self.model), rows.x)
        predicted = unpack(self.outputs, self.model.decode(run_graph(self.model, Rows(x))))
        return [np.asarray(one, np.float64).reshape(len(rows), -1) for one in predicted]

    def _add_columns(self, name: str, tensor: Any) -> np.ndarray:
        """Returns the column that each of an input's features belongs to, naming any new ones."""
        if name == self.model.table_input:
            counts = [len(column.features) for column in self.schema.columns]
            return np.repeat(np.arange(len(counts)), counts)
        first = len(self.names)
        is_one_column = tensor.shape[1:] == (1,) and len(self.model.inputs) > 1
        if self.schema or is_one_column or len(tensor.shape) != 2 or tensor.dtype == "string":
            self.names.append(name)
        else:
            prefix = name if len(self.model.inputs) > 1 else "feature"
            self.names += [f"{prefix} {position}" for position in range(tensor.shape[1])]
        return np.arange(first, len(self.names))

    def _labels(self, output: Output) -> list[str]:
        count = 1 if output.has_quantiles else int(np.prod(output.shape))
        if output.task == "regression":
            name = output.name or "prediction"
            return [name] if count == 1 else [f"{name} {position}" for position in range(count)]
        classes = list(output.target.classes if output.target else range(max(count, 2)))
        if count == 1 or (count == 2 and output.task == "multiclass"):
            classes = classes[-1:]
        return [f"{output.name or 'y'} = {label}" for label in classes]

    @property
    def scales(self) -> list[str]:
        """For each label, the scale on which effects add: "" for the target's own units."""
        scales = []
        for output in self.outputs:
            has_many = output.task == "multiclass" and output.units > 2
            scale = "log-probability" if has_many else "log-odds"
            scales += ["" if output.task == "regression" else scale] * len(self._labels(output))
        return scales


def _additive(output: Output, values: np.ndarray) -> np.ndarray:
    if output.task == "regression":
        return values
    if not output.gives_logits and (values.min() < 0 or values.max() > 1 + 1e-3):
        raise ValueError(
            "A classifier must give probabilities, or else be compiled with a loss that has "
            f"`from_logits=True`. Received: outputs from {values.min():.3g} to {values.max():.3g}"
        )
    if output.task == "multiclass":
        logs = log_softmax(values, 1) if output.gives_logits else np.log(np.maximum(values, _TINY))
        return np.diff(logs) if output.units == 2 else logs - logs.mean(axis=1, keepdims=True)
    if output.gives_logits:
        return values
    return np.log(np.maximum(values, _TINY) / np.maximum(1 - values, _BELOW_ONE))


def _natural(output: Output, values: np.ndarray) -> np.ndarray:
    values = _additive(output, values)
    if output.task == "regression":
        return values
    return softmax(values, 1) if output.task == "multiclass" and output.units > 2 else expit(values)


def _readable(encoding: Encoding, column: Column) -> np.ndarray:
    if not isinstance(encoding, NumericColumn) or encoding.kind == "empty":
        cells = column.to_series().astype(object)
        return cells.where(cells.notna() & (cells != ""), None).to_numpy()
    values = encoding.read(column)
    if encoding.kind == "number":
        return values
    # In microseconds, since pandas's own choice of nanoseconds would end with the year 2262.
    times = pd.Series(
        (values * 1e6).round().astype("M8[us]" if encoding.kind == "date" else "m8[us]")
    )
    if encoding.kind == "date" and column.zone:
        times = times.dt.tz_localize("UTC").dt.tz_convert(column.dtype_zone or "UTC")
    elif encoding.kind == "date" and encoding.notation.zone:
        times = times.dt.tz_localize("UTC").dt.tz_convert(to_zone(encoding.notation.zone))
    return times.to_numpy(object)


def _as_table_model(source: Any, table: Any) -> Any:
    if isinstance(source, BaseEstimator):
        check_is_fitted(source)
        source = getattr(source, "table_model_", source)
    if not isinstance(source, keras.Model):
        raise ValueError(
            "`model` must be one of this package's estimators, or a Keras model. "
            f"Received: {type(source).__name__}"
        )
    if isinstance(source, TableModel):
        return source
    layers = [layer for layer in sublayers(source) if isinstance(layer, TableLayer)]
    has_one_input = len(getattr(source, "inputs", None) or [None]) == 1
    if layers and has_one_input and not isinstance(table, np.ndarray):
        inputs, outputs, schema, table_input = plan_wrapping(source, layers[0].schema, None)
        wrapped = TableModel(inputs, outputs, schema=schema, table_input=table_input)
        if source.compiled:
            wrapped.compile(None, source.loss)  # It may say that the outputs are logits.
        return wrapped
    graph = as_graph(source, () if symbolic_inputs(source) is not None else np.shape(table)[1:])
    return TableModel(symbolic_inputs(graph), output_structure(graph))
