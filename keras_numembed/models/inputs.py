"""Reads features into the structure, shapes and dtypes that a model takes."""

from collections.abc import Mapping, Sequence
from typing import Any

import keras
import numpy as np

from keras_numembed.data.arrays import column_names, read_features, to_numbers, to_numpy
from keras_numembed.data.rows import Rows
from keras_numembed.data.schema import Schema
from keras_numembed.data.streams import is_stream
from keras_numembed.exceptions import AlignmentWarning, warn
from keras_numembed.internals import source_of
from keras_numembed.tabular.table_layer import TableLayer


class TableReading:
    """What a model knows of the tables that it takes.

    Attributes:
        schema: The `Schema` that it was built from, or None.
        table_input: The input that takes `schema.transform`'s array, if there is a schema.
        column_names: With no schema, the training frame's names for each input, if it had any.
    """

    schema: Schema | None
    table_input: str | None
    column_names: list[list[str]] | None

    def _remember_columns(self, names: Sequence[Any] | None) -> None:
        """Keeps the training frame's column names, so that a reordered one can be refused."""
        if self.schema is None and names and any(names):
            self.column_names = [list(map(str, own or ())) for own in names]


def schema_of(model: Any) -> Schema | None:
    """Returns the schema by which a model reads raw tables, if it does."""
    return model.schema if isinstance(model, TableReading) else None


def symbolic_inputs(model: keras.Model) -> Any:
    """Returns the model's input tensors in their structure, or None if it declares none."""
    inputs = getattr(model, "inputs", None)
    if not inputs:
        return None
    return inputs[0] if isinstance(model, keras.Sequential) else model.input


def named_inputs(model: keras.Model) -> dict[str, Any]:
    """Returns the model's input tensors in Keras's order, by their keys or else their names."""
    structure = symbolic_inputs(model)
    tensors = keras.tree.flatten(structure)
    if isinstance(structure, Mapping):
        return dict(zip(sorted(structure), tensors, strict=True))
    return {source_of(tensor).operation.name: tensor for tensor in tensors}


def is_dataset(model: keras.Model, x: Any, y: Any = None) -> bool:
    """Tells a stream of batches from arrays, which may be a list of one for each input."""
    num_inputs = len(keras.tree.flatten(symbolic_inputs(model)))
    is_list = isinstance(x, list | tuple) and schema_of(model) is None and len(x) == num_inputs > 1
    return is_stream(x, y) and not (is_list and all(hasattr(part, "shape") for part in x))


def read_inputs(model: keras.Model, x: Any, name: str = "x") -> Rows:
    """Returns x as checked NumPy arrays in the structure that the model takes, with their names."""
    if schema_of(model):
        arrays, names = _read_around_table(model, x, name)
    else:
        matches = _match_inputs(model, x, name)
        names = [column_names(value) for _, value, _ in matches]
        _check_names(model, names, x, name)
        arrays = [_read_input(*match) for match in matches]
    if len({len(array) for array in arrays}) > 1:
        raise ValueError(
            f"`{name}` must have equally many rows in each part. "
            f"Received: {' and '.join(str(len(array)) for array in arrays)} rows"
        )
    structure = symbolic_inputs(model)
    if structure is not None:
        return Rows(keras.tree.pack_sequence_as(structure, arrays), names=names)
    is_named = isinstance(x, Mapping)
    return Rows(dict(zip(sorted(x), arrays, strict=True)) if is_named else arrays[0], names=names)


def given_table(model: Any, x: Any) -> Any:
    """Returns the raw table among what a model with a schema was given."""
    key = model.table_input
    is_by_input = isinstance(x, Mapping) and key in x
    if is_by_input and (len(model.inputs) > 1 or key not in model.schema.names):
        return x[key]
    return x


def check_column_order(expected: Sequence[Any] | None, received: Sequence[Any], name: str) -> None:
    """Refuses a frame that would be misread by position, and warns of one with other names."""
    for before, now in zip(expected or (), received, strict=False):
        before, now = (list(map(str, names or ())) for names in (before, now))
        if not before or not now or before == now:
            continue
        if any(
            one in before and before[index : index + 1] != [one] for index, one in enumerate(now)
        ):
            raise ValueError(
                f"`{name}` must have the training columns, {before}, in that order. A model built "
                f"from a `Schema` matches them by name. Received: {now}"
            )
        warn(
            f"`{name}` has other names than in training, so {now} are taken to be {before}.",
            AlignmentWarning,
        )


def _read_around_table(model: Any, x: Any, name: str) -> tuple[list[np.ndarray], list[Any]]:
    """Returns the inputs of a model with a schema, and their columns' names."""
    inputs = named_inputs(model)
    if len(inputs) > 1 and not (isinstance(x, Mapping) and set(x) >= set(inputs)):
        received = f"keys {list(x)}" if isinstance(x, Mapping) else type(x).__name__
        raise ValueError(
            f"`{name}` must be a dict with the model's inputs, {list(inputs)}, and the raw table "
            f"under {model.table_input!r}. Received: {received}"
        )
    arrays, names = [], list[Any]()
    for key, tensor in inputs.items():
        if key == model.table_input:
            arrays.append(model.schema.transform(given_table(model, x), name=name))
            names.append([f.name if f.is_derived else f.column.name for f in model.schema.features])
        else:
            arrays.append(_read_input(f"{name}[{key!r}]", x[key], tensor))
            names.append(column_names(x[key]))
    return arrays, names


def _check_names(model: keras.Model, names: list[Any], x: Any, name: str) -> None:
    """Refuses a frame that a model with no schema would misread."""
    if isinstance(model, TableReading):
        check_column_order(model.column_names, names, name)
    for layer in model.layers[:2]:
        inner = layer.schema if isinstance(layer, TableLayer) else None
        if inner and any(names) and (inner.categorical or names[0] != list(inner.feature_names)):
            raise layer._raw_table_error(x)


def _match_inputs(model: keras.Model, x: Any, name: str) -> list[tuple[str, Any, Any]]:
    """Returns (label, value, symbolic input or None) for each of the model's inputs, in order."""
    structure = symbolic_inputs(model)
    if isinstance(x, Mapping) and isinstance(model, keras.Sequential):
        first = model.layers[0] if model.layers else None
        if isinstance(first, TableLayer) and set(x) & set(first.schema.names):
            raise first._raw_table_error(x)
    if structure is None:
        if isinstance(x, Mapping):
            return [(f"{name}[{key!r}]", x[key], None) for key in sorted(x)]
        return [(name, x, None)]
    keys, tensors = map(list, zip(*named_inputs(model).items(), strict=True))
    columns = column_names(x) if len(keys) > 1 else None  # A frame may hold one input a column.
    if set(x if isinstance(x, Mapping) else columns or ()) >= set(keys):
        return [(f"{name}[{key!r}]", x[key], t) for key, t in zip(keys, tensors, strict=True)]
    is_list = isinstance(x, list | tuple) and len(x) == len(tensors)
    is_list = is_list and (
        len(tensors) > 1 or len(getattr(x[0], "shape", ())) == len(tensors[0].shape)
    )
    if is_list and (not isinstance(structure, Mapping) or all(hasattr(one, "shape") for one in x)):
        return [(f"{name}[{i}]", x[i], tensor) for i, tensor in enumerate(tensors)]
    if len(tensors) == 1 and not isinstance(x, Mapping):
        return [(name, x, tensors[0])]
    received = f"keys {list(x)}" if isinstance(x, Mapping) else type(x).__name__
    for layer in model.layers[:2]:
        if isinstance(layer, TableLayer) and len(tensors) == 1:
            raise layer._raw_table_error(x)
    raise ValueError(f"`{name}` must hold the model's inputs, named {keys}. Received: {received}")


def _read_input(name: str, value: Any, tensor: Any) -> np.ndarray:
    if tensor is None:
        return read_features(value, name)
    if tensor.dtype == "string":
        text = to_numpy(value, name).astype(object)
        return text[:, None] if text.ndim == 1 and tensor.shape[1:] == (1,) else text
    if len(getattr(value, "shape", ())) == 1 and tensor.shape[1:] in ((), (1,)):
        column = _read_numbers(name, to_numpy(value, name)[:, None], tensor.dtype)
        return column.reshape(-1, *tensor.shape[1:])
    array = _read_numbers(name, value, tensor.dtype)
    sizes = zip(array.shape[1:], tensor.shape[1:], strict=False)
    if array.ndim != len(tensor.shape) or any(want not in (None, got) for got, want in sizes):
        raise ValueError(
            f"`{name}` must have the model's shape {tensor.shape}, with {tensor.shape[-1]} "
            f"columns. Received: shape {array.shape}, with {array.shape[-1]} columns"
        )
    return array


def _read_numbers(name: str, value: Any, dtype: str) -> np.ndarray:
    if "int" not in dtype:
        return read_features(value, name)
    codes = to_numbers(to_numpy(value, name), f"`{name}`")
    if codes.dtype.kind == "f":
        codes = np.where(np.isfinite(codes), codes, -1)
        if (fractional := codes[codes % 1 != 0]).size:
            raise ValueError(f"`{name}` must hold integer codes. Received: {fractional[0]}")
    limits = np.iinfo(dtype)  # Wrapping round could turn a huge code into a valid one.
    with np.errstate(invalid="ignore"):
        cast = codes.astype(dtype)
    return np.where((codes < limits.min) | (codes > limits.max), limits.max, cast)
