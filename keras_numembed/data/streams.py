"""Recognises datasets and iterables of batches, and reads them a batch at a time."""

import functools
import itertools
import math
import operator
import sys
import types
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from keras_numembed.arguments import check_count
from keras_numembed.data.arrays import is_series, to_numpy

_Function = types.FunctionType | types.MethodType | functools.partial
"""One that returns or yields the batches, anew on each call."""


def is_stream(x: Any, y: Any = None) -> bool:
    """Tells a dataset or an iterable of batches from one array of rows."""
    if isinstance(x, list | tuple):
        first = x[0] if x else None
        while isinstance(first, list | tuple) and first:
            first = first[0]
        if isinstance(first, Mapping):  # A record holds single values, and a batch columns.
            return y is None and any(np.ndim(value) for value in first.values())
        return y is None and len(getattr(first, "shape", ())) > 1
    if hasattr(x, "shape") or isinstance(x, str | Mapping) or is_series(x):
        return False
    return isinstance(x, Iterable | _Function) or hasattr(x, "num_batches")


def check_stream_arguments(streaming: bool, y: Any, sample_weight: Any, steps: int | None) -> None:
    """Refuses arguments that the kind of input would ignore."""
    if not streaming and steps is not None:
        raise ValueError(f"`steps` applies to datasets, not arrays. Received: steps={steps}")
    if streaming and (y is not None or sample_weight is not None):
        raise ValueError(
            "With a dataset, `y` and `sample_weight` must come in its batches, as (x, y, weight)."
        )


def count_batches(stream: Any) -> float | None:
    """Returns the number of batches that a stream says it has: infinite, or None if unknown."""
    tensorflow = sys.modules.get("tensorflow")
    if tensorflow and isinstance(stream, tensorflow.data.Dataset):
        count = int(stream.cardinality())
        special = {tensorflow.data.INFINITE_CARDINALITY: math.inf}
        return count if count >= 0 else special.get(count)
    if hasattr(stream, "num_batches"):
        return math.inf if stream.num_batches is None else stream.num_batches
    count = operator.length_hint(stream, -1)
    if count < 0 and isinstance(stream, itertools.cycle | itertools.repeat):
        return math.inf
    return count if count >= 0 else None


def iterate_batches(stream: Any, steps: int | None) -> Iterator[tuple[Any, Any, Any]]:
    """Yields (x, y, weight) for each batch that has rows with weight. An absent part is None."""
    if steps is not None:
        check_count("steps", steps)
    elif count_batches(stream) == math.inf:
        raise ValueError("`steps` must be given for an endless dataset. Received: steps=None")
    if isinstance(stream, _Function):
        stream = stream()
    if hasattr(stream, "num_batches"):  # A PyDataset is indexed, and may not know its end.
        count = stream.num_batches
        stream = map(stream.__getitem__, itertools.count() if count is None else range(count))
    for batch in itertools.islice(stream, steps):
        # A DataLoader hands over (x, y) as a list; a nested list of numbers is x alone.
        is_parts = isinstance(batch, tuple) or (isinstance(batch, list) and is_stream(batch))
        parts = tuple(batch) if is_parts else (batch,)
        if not 1 <= len(parts) <= 3:
            raise ValueError(
                f"A batch must be x, (x, y) or (x, y, weight). Received: {len(parts)} parts"
            )
        x, y, weight = parts + (None,) * (3 - len(parts))
        first = next(iter(x.values()), None) if isinstance(x, Mapping) else x
        is_empty = tuple(getattr(first, "shape", ()))[:1] == (0,)
        has_weight = weight is None or isinstance(weight, Mapping)
        if not is_empty and (has_weight or to_numpy(weight, "sample_weight").any()):
            yield x, y, weight


def is_repeatable(stream: Any) -> bool:
    """Tells whether a stream ends and can be read again."""
    return not isinstance(stream, Iterator) and count_batches(stream) != math.inf
