"""Bounds the rows that `adapt` holds: a seeded uniform sample with the exact extremes."""

import itertools
import operator
import sys
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from keras_numembed.arguments import check_count
from keras_numembed.binning.diagnostics import finite_range
from keras_numembed.binning.reading import Rows, read_rows, to_numpy

STREAM_SAMPLES = 2_000_000
"""The rows kept from a stream unless `max_samples` says otherwise."""


def collect_rows(
    x: Any,
    y: Any = None,
    sample_weight: Any = None,
    *,
    steps: int | None = None,
    max_samples: int | None = None,
) -> Rows:
    """Reads arrays, or a stream of batches in one pass, keeping at most `max_samples` rows."""
    streaming = is_stream(x, y)
    check_stream_arguments(streaming, y, sample_weight, steps)
    if not streaming:
        return limit_rows(read_rows(x, y, sample_weight), max_samples)
    batches = (read_rows(*batch) for batch in iterate_batches(x, steps))
    return sample_rows(batches, max_samples or STREAM_SAMPLES)


def check_stream_arguments(streaming: bool, y: Any, sample_weight: Any, steps: int | None) -> None:
    """Refuses arguments that the kind of input would ignore."""
    if not streaming and steps is not None:
        raise ValueError(f"`steps` applies to datasets, not arrays. Received: steps={steps}")
    if streaming and (y is not None or sample_weight is not None):
        raise ValueError(
            "With a dataset, `y` and `sample_weight` must come in its batches, as (x, y, weight)."
        )


def limit_rows(rows: Rows, max_samples: int | None) -> Rows:
    """Returns the rows, or a sample of them if there are more than `max_samples`."""
    if max_samples is None or len(rows.x) <= max_samples:
        return rows
    return sample_rows([rows], max_samples)


def is_stream(x: Any, y: Any = None) -> bool:
    """Tells a dataset or an iterable of batches from one array of rows."""
    if isinstance(x, list | tuple):
        first = x[0] if x else None
        if isinstance(first, list | tuple) and first:
            first = first[0]
        return y is None and (isinstance(first, Mapping) or len(getattr(first, "shape", ())) > 1)
    if hasattr(x, "shape") or isinstance(x, str | Mapping):
        return False
    return isinstance(x, Iterable) or hasattr(x, "num_batches")


def iterate_batches(stream: Any, steps: int | None) -> Iterator[tuple[Any, Any, Any]]:
    """Yields (x, y, weight) for each batch that has rows with weight."""
    if steps is not None:
        check_count("steps", steps)
    elif _is_endless(stream):
        raise ValueError("`steps` must be given for an endless dataset. Received: steps=None")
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
        is_empty = tuple(getattr(x, "shape", ()))[:1] == (0,)
        if not is_empty and (weight is None or to_numpy(weight, "sample_weight").any()):
            yield x, y, weight


def sample_rows(batches: Iterable[Rows], size: int) -> Rows:
    """Joins batches, keeping a reservoir of `size` rows once there are more."""
    rng = np.random.default_rng(0)
    head: list[Rows] = []
    reservoir, first, seen = None, None, 0
    low, high = np.full(1, np.inf, np.float32), np.full(1, -np.inf, np.float32)
    for batch in batches:
        first = first or batch
        if _layout(batch) != _layout(first):
            raise ValueError(
                "Every batch must have the same columns and parts. "
                f"Received: {_layout(first)}, then {_layout(batch)}"
            )
        batch_low, batch_high = finite_range(batch.x)
        low, high = np.minimum(low, batch_low), np.maximum(high, batch_high)
        count, room = len(batch.x), max(size - seen, 0)
        if room:
            head.append(batch.take(np.arange(min(room, count))))  # Loaders may reuse a buffer.
        if count > room:
            reservoir, head = reservoir or _concatenate(head), []
            slots = rng.integers(0, seen + np.arange(room, count) + 1)
            chosen = np.flatnonzero(slots < size)
            reservoir = _overwrite(reservoir, slots[chosen], batch.take(room + chosen))
        seen += count
    if first is None:
        raise ValueError("`x` must have at least one row. Received: an empty dataset")
    if reservoir is None:
        return _concatenate(head)
    _restore_extremes(reservoir.x, low, high)
    return reservoir


def _is_endless(stream: Any) -> bool:
    tensorflow = sys.modules.get("tensorflow")
    if tensorflow and isinstance(stream, tensorflow.data.Dataset):
        return bool(stream.cardinality() == tensorflow.data.INFINITE_CARDINALITY)
    if isinstance(stream, itertools.repeat):
        return operator.length_hint(stream, -1) < 0
    return isinstance(stream, itertools.cycle) or getattr(stream, "num_batches", 0) is None


def _layout(rows: Rows) -> str:
    parts = [name for name in ("y", "weight") if getattr(rows, name) is not None]
    return " and ".join([f"{rows.x.shape[1]} columns", *parts])


def _concatenate(batches: list[Rows]) -> Rows:
    def join(name: str) -> Any:
        parts = [getattr(batch, name) for batch in batches]
        return None if parts[0] is None else np.concatenate(parts)

    return Rows(join("x"), join("y"), join("weight"), batches[0].names)


def _overwrite(reservoir: Rows, slots: np.ndarray, rows: Rows) -> Rows:
    def write(name: str) -> Any:
        old, new = getattr(reservoir, name), getattr(rows, name)
        if old is not None:
            old = old.astype(np.result_type(old, new), copy=False)  # Labels may get longer.
            old[slots] = new
        return old

    return Rows(write("x"), write("y"), write("weight"), reservoir.names)


def _restore_extremes(x: np.ndarray, low: np.ndarray, high: np.ndarray) -> None:
    """Moves each column's least and greatest sampled value out to the true extreme."""
    for index in np.flatnonzero(low <= high):
        column = x[:, index]
        finite = np.isfinite(column)
        least = np.where(finite, column, np.inf).argmin()
        rest = np.flatnonzero(np.arange(len(column)) != least)
        column[least] = low[index]
        column[rest[np.where(finite, column, -np.inf)[rest].argmax()]] = high[index]
