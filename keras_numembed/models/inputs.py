"""Reads features into the structure, shapes and dtypes that a model takes."""

from collections.abc import Iterator, Mapping
from typing import Any

import keras
import numpy as np

from keras_numembed.data.arrays import (
    Rows,
    column_names,
    read_features,
    read_rows,
    to_numbers,
    to_numpy,
)
from keras_numembed.data.sampling import STREAM_SAMPLES, sample_rows
from keras_numembed.data.streams import Batch, is_stream
from keras_numembed.progress import read_with_progress


def symbolic_inputs(model: keras.Model) -> Any:
    """Returns the model's input tensors in their structure, or None if it declares none."""
    inputs = getattr(model, "inputs", None)
    if not inputs:
        return None
    return inputs[0] if isinstance(model, keras.Sequential) else model.input


def match_inputs(model: keras.Model, x: Any, name: str = "x") -> list[tuple[str, Any, Any]]:
    """Returns (label, value, symbolic input or None) for each of the model's inputs, in order."""
    structure = symbolic_inputs(model)
    if structure is None:
        if isinstance(x, Mapping):
            return [(f"{name}[{key!r}]", x[key], None) for key in sorted(x)]
        return [(name, x, None)]
    tensors = keras.tree.flatten(structure)
    keys = sorted(structure) if isinstance(structure, Mapping) else [t.name for t in tensors]
    if isinstance(x, Mapping) and set(x) == set(keys):
        return [(f"{name}[{key!r}]", x[key], t) for key, t in zip(keys, tensors, strict=True)]
    if len(tensors) == 1 and not isinstance(x, Mapping):
        return [(name, x, tensors[0])]
    is_list = isinstance(x, list | tuple) and isinstance(structure, list | tuple)
    if is_list and len(x) == len(tensors):
        return [(f"{name}[{i}]", x[i], tensor) for i, tensor in enumerate(tensors)]
    received = f"keys {list(x)}" if isinstance(x, Mapping) else type(x).__name__
    raise ValueError(f"`{name}` must hold the model's inputs, named {keys}. Received: {received}")


def read_inputs(model: keras.Model, x: Any, name: str = "x") -> Any:
    """Returns x as checked NumPy arrays, in the structure that the model takes."""
    arrays = [_read_input(*match) for match in match_inputs(model, x, name)]
    counts = [len(array) for array in arrays]
    if len(set(counts)) > 1 or not counts[0]:
        raise ValueError(
            f"`{name}` must have at least one row, and equally many in each part. "
            f"Received: {' and '.join(map(str, counts))} rows"
        )
    structure = symbolic_inputs(model)
    if structure is None:
        return dict(zip(sorted(x), arrays, strict=True)) if isinstance(x, Mapping) else arrays[0]
    return keras.tree.pack_sequence_as(structure, arrays)


def is_dataset(model: keras.Model, x: Any, y: Any = None) -> bool:
    """Tells a stream of batches from arrays, which may be a list of one for each input."""
    is_list = isinstance(x, list | tuple) and isinstance(symbolic_inputs(model), list | tuple)
    is_inputs = is_list and len(model.inputs) > 1 and all(hasattr(part, "shape") for part in x)
    return is_stream(x, y) and not is_inputs


def input_names(model: keras.Model, x: Any, name: str = "x") -> list[Any]:
    """Returns the column names, or None, of each of the model's inputs."""
    return [column_names(value) for _, value, _ in match_inputs(model, x, name)]


def sample_stream(
    model: keras.Model, stream: Any, steps: int | None, verbose: Any, size: int = STREAM_SAMPLES
) -> tuple[Batch, int]:
    """Reads a stream once. Returns a sample of its rows as arrays, and its number of batches."""
    last: list[Any] = []
    count = 0

    def batches() -> Iterator[Rows]:
        nonlocal count
        for x, y, weight in read_with_progress(stream, steps, verbose):
            count += 1
            last[:] = [read_inputs(model, x)]
            parts = [part.reshape(len(part), -1) for part in keras.tree.flatten(last[0])]
            if any(part.dtype.kind not in "biuf" for part in parts):
                raise ValueError("A model with a text input must be given arrays.")
            yield read_rows(np.concatenate(parts, 1, dtype=np.float32), y, weight)

    rows = sample_rows(batches(), size)
    shapes = [part.shape[1:] for part in keras.tree.flatten(last[0])]
    parts = np.split(rows.x, np.cumsum([np.prod(shape, dtype=int) for shape in shapes])[:-1], 1)
    arrays = [part.reshape(-1, *shape) for part, shape in zip(parts, shapes, strict=True)]
    return (keras.tree.pack_sequence_as(last[0], arrays), rows.y, rows.weight), count


def count_rows(inputs: Any) -> int:
    """Returns the number of rows in a structure of arrays."""
    return len(keras.tree.flatten(inputs)[0])


def take_rows(inputs: Any, index: Any) -> Any:
    """Indexes every array of a structure."""
    return keras.tree.map_structure(lambda array: array[index], inputs)


def _read_input(name: str, value: Any, tensor: Any) -> np.ndarray:
    if tensor is None:
        return read_features(value, name)
    if tensor.dtype == "string":
        return to_numpy(value, name).astype(object)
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
    return np.where((codes < limits.min) | (codes > limits.max), limits.max, codes.astype(dtype))
