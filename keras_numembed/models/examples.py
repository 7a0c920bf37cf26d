"""The door: reads x, y and weights, or a stream of them, into a model's checked rows."""

import collections
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import keras
import numpy as np

from keras_numembed.data.arrays import named_series, read_target, read_weights
from keras_numembed.data.rows import Rows, flatten, warn_if_misaligned
from keras_numembed.data.sampling import STREAM_SAMPLES, sample_rows
from keras_numembed.data.targets import Target
from keras_numembed.models.inputs import check_column_order, read_inputs, schema_of
from keras_numembed.models.outputs import OutputEnd, output_tensors
from keras_numembed.progress import read_with_progress


def read_examples(
    model: keras.Model, x: Any, y: Any = None, weight: Any = None, prefix: str = ""
) -> Rows:
    """Checks one table or batch. Labels that the model's schema knows become their codes.

    `prefix` says in errors which rows these are.
    """
    rows = read_inputs(model, x, f"{prefix}x")
    if not len(rows):
        raise ValueError(f"`{prefix}x` must have at least one row. Received: 0 rows")
    warn_if_misaligned(x, **{f"{prefix}y": y, f"{prefix}sample_weight": weight})
    schema, outputs = schema_of(model), list(output_tensors(model) or ())
    targets = schema.targets if schema else {}
    if len(outputs) > 1 and set(outputs) <= set(dict(series := named_series(y) or ())):
        y = {name: values for name, values in series if name in outputs}

    def read_labels(values: Any, name: str, output: Any) -> np.ndarray:
        return _to_codes(read_target(values, name), targets.get(output), name)

    def read_weight(values: Any, name: str, output: Any) -> np.ndarray:
        values = read_weights(values, name)
        return values[:, 0] if values.shape[1:] == (1,) else values

    parts = {
        "y": _each_output(read_labels, y, f"{prefix}y", outputs),
        "sample_weight": _each_output(read_weight, weight, f"{prefix}sample_weight", outputs),
    }
    for name, part in parts.items():
        if wrong := [array.shape for array in flatten(part) if array.shape[:1] != (len(rows),)]:
            raise ValueError(
                f"`{prefix}{name}` must have one entry for each of the {len(rows)} rows of "
                f"`{prefix}x`. Received: shape {wrong[0]}"
            )
    return replace(rows, y=parts["y"], weight=parts["sample_weight"])


def sample_stream(
    model: keras.Model, stream: Any, steps: int | None, verbose: Any, size: int = STREAM_SAMPLES
) -> tuple[Rows, collections.Counter[int]]:
    """Reads a stream once. Returns a sample of its rows, and how many batches had each length."""
    lengths: collections.Counter[int] = collections.Counter()

    def batches() -> Iterator[Rows]:
        names = None
        for batch in read_with_progress(stream, steps, verbose):
            rows = read_examples(model, *batch)
            names = names or rows.names
            check_column_order(names, rows.names or (), "x")
            lengths[len(rows)] += 1
            yield rows

    return sample_rows(batches(), size), lengths


def shift_targets(y: Any, ends: Mapping[Any, OutputEnd]) -> Any:
    """Returns each target in the units that the model's graph predicts."""
    if isinstance(y, Mapping):
        return {name: shift_targets(one, {None: ends.get(name)}) for name, one in y.items()}  # type: ignore[dict-item]
    end = ends.get(None)
    return end.readout.encode(y) if y is not None and end and end.readout else y


def _each_output(read: Any, given: Any, name: str, outputs: list[Any]) -> Any:
    """Reads an argument that may hold one part for each of several outputs."""
    is_list = isinstance(given, list | tuple) and len(given) == len(outputs) > 1
    if is_list and all(np.ndim(part) for part in given):
        given = dict(zip(outputs, given, strict=True))
    if not isinstance(given, Mapping):
        is_named = name.endswith("y") and len(outputs) == 1 and outputs[0] is not None
        if given is None or not is_named:
            return None if given is None else read(given, name, None)
        given = {outputs[0]: given}
    if outputs == [None] and len(given) == 1:
        return read(next(iter(given.values())), name, None)
    if outputs and not set(given) <= set(outputs):
        rule = "one target" if outputs == [None] else f"keys among the model's outputs, {outputs}"
        raise ValueError(f"`{name}` must have {rule}. Received: keys {list(given)}")
    return {key: read(part, f"{name}[{key!r}]", key) for key, part in given.items()}


def _to_codes(y: np.ndarray, target: Target | None, name: str) -> np.ndarray:
    if target is None or target.task in ("regression", "multilabel"):
        return y
    are_codes = target.classes == tuple(range(len(target.classes)))
    if y.dtype.kind in "biuf" and (are_codes or y.size != len(y)):  # Or one-hot, or soft labels.
        return y
    return target.encode(y, name)
