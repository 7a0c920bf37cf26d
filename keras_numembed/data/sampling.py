"""Bounds the rows that `adapt` holds: a seeded uniform sample with the exact extremes."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from keras_numembed.data.diagnostics import finite_range
from keras_numembed.data.rows import Rows, flatten, map_arrays, read_rows
from keras_numembed.data.streams import check_stream_arguments, is_stream, iterate_batches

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


def limit_rows(rows: Rows, max_samples: int | None) -> Rows:
    """Returns the rows, or a sample of them if there are more than `max_samples`."""
    if max_samples is None or len(rows) <= max_samples:
        return rows
    return sample_rows([rows], max_samples)


def sample_rows(batches: Iterable[Rows], size: int) -> Rows:
    """Joins batches, keeping a reservoir of `size` rows once there are more."""
    rng = np.random.default_rng(0)
    head: list[Rows] = []
    reservoir, layout, seen = None, None, 0
    extremes: dict[int, tuple[np.ndarray, np.ndarray]] = {}
    for batch in batches:
        layout = layout or _layout(batch)
        if _layout(batch) != layout:
            raise ValueError(
                "Every batch must have the same columns and parts. "
                f"Received: {layout}, then {_layout(batch)}"
            )
        for index, x in enumerate(flatten(batch.x)):
            if x.dtype.kind == "f" and x.ndim == 2:
                low, high = finite_range(x)
                least, most = extremes.get(index, (low, high))
                extremes[index] = np.minimum(low, least), np.maximum(high, most)
        count, room = len(batch), max(size - seen, 0)
        if room:
            head.append(batch.take(np.arange(min(room, count))))  # Loaders may reuse a buffer.
        if count > room:
            reservoir, head = reservoir or concatenate(head), []
            slots = rng.integers(0, seen + np.arange(room, count) + 1)
            chosen = np.flatnonzero(slots < size)
            reservoir = _overwrite(reservoir, slots[chosen], batch.take(room + chosen))
        seen += count
    if layout is None:
        raise ValueError("`x` must have at least one row. Received: an empty dataset")
    if reservoir is None:
        return concatenate(head)
    for index, (low, high) in extremes.items():
        _restore_extremes(flatten(reservoir.x)[index], low, high)
    return reservoir


def concatenate(batches: Sequence[Rows]) -> Rows:
    """Joins batches that have the same layout."""
    parts = map_arrays(lambda *arrays: np.concatenate(arrays), *(one.parts for one in batches))
    return replace(Rows(*parts), names=batches[0].names)


def _layout(rows: Rows) -> str:
    widths = [f"{x.shape[-1] if x.ndim > 1 else 1} columns" for x in flatten(rows.x)]
    parts = [name for name in ("y", "weight") if flatten(getattr(rows, name))]
    return " and ".join([*widths, *parts])


def _overwrite(reservoir: Rows, slots: np.ndarray, rows: Rows) -> Rows:
    def write(old: np.ndarray, new: np.ndarray) -> np.ndarray:
        old = old.astype(np.result_type(old, new), copy=False)  # Labels may get longer.
        old[slots] = new
        return old

    return replace(Rows(*map_arrays(write, reservoir.parts, rows.parts)), names=reservoir.names)


def _restore_extremes(x: np.ndarray, low: np.ndarray, high: np.ndarray) -> None:
    """Moves each column's least and greatest sampled value out to the true extreme."""
    for index in np.flatnonzero(low <= high):
        column = x[:, index]
        finite = np.isfinite(column)
        least = np.where(finite, column, np.inf).argmin()
        rest = np.flatnonzero(np.arange(len(column)) != least)
        column[least] = low[index]
        column[rest[np.where(finite, column, -np.inf)[rest].argmax()]] = high[index]
