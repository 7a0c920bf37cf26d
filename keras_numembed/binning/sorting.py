"""The one sort that each column gets, and the threads that share out the columns."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numpy as np

Result = TypeVar("Result")

_COLUMNS_PER_BLOCK = 16  # One cache line of float32.
_VALUES_PER_BLOCK = 4_000_000  # Bounds each thread's copy of a long table.
_ROWS_PER_COPY = 4096
_MIN_ROWS_FOR_THREADS = 10_000


def map_columns(function: Callable[[np.ndarray], Result], x: np.ndarray) -> list[Result]:
    """Calls `function` on a contiguous copy of each column. NumPy frees the GIL meanwhile."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    threads = min(cores or 1, x.shape[1]) if len(x) >= _MIN_ROWS_FOR_THREADS else 1
    width = min(_COLUMNS_PER_BLOCK, -(-x.shape[1] // threads), -(-_VALUES_PER_BLOCK // len(x)))

    def run_block(start: int) -> list[Result]:
        block = x[:, start : start + width]
        columns = np.empty(block.shape[::-1], x.dtype)
        for row in range(0, len(x), _ROWS_PER_COPY):  # In pieces that stay in the cache.
            columns[:, row : row + _ROWS_PER_COPY] = block[row : row + _ROWS_PER_COPY].T
        return [function(column) for column in columns]

    with ThreadPoolExecutor(threads) as pool:
        blocks = pool.map(run_block, range(0, x.shape[1], width))
        return [result for block in blocks for result in block]


def sort_with_rows(column: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Returns a float32 column's finite values in order, and the row of each.

    Sorting 64-bit keys that hold the value above the row is several times faster than `argsort`.
    """
    keys = flip_negatives(column.view(np.int32)).astype(np.int64)
    keys <<= 32
    keys |= np.arange(len(column))
    finite = np.isfinite(column)
    if not finite.all():
        keys = keys[finite]
    keys.sort()
    values = flip_negatives((keys >> 32).astype(np.int32)).view(np.float32)
    keys &= 0xFFFFFFFF
    return values, keys


def sort_with_weights(
    column: np.ndarray, weight: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray | None]:
    """Returns the finite values in order and the prefix sums of their weights, if any.

    Without weights, `column` is sorted in place.
    """
    if weight is not None:
        values, rows = sort_with_rows(column)
        return values, prefix_sums(weight[rows])
    column.sort()
    start = np.searchsorted(column, np.float32(-np.inf), "right")
    return column[start : np.searchsorted(column, np.float32(np.inf))], None


def run_bounds(values: np.ndarray) -> np.ndarray:
    """Returns where each run of equal values starts, and last the number of values."""
    return np.flatnonzero(np.concatenate([[True], values[1:] != values[:-1], [True]]))


def prefix_sums(values: np.ndarray) -> np.ndarray:
    """Returns the sums of the first 0, 1, ... n values along the last axis."""
    sums = np.zeros((*values.shape[:-1], values.shape[-1] + 1))
    np.cumsum(values, axis=-1, out=sums[..., 1:])
    return sums


def flip_negatives(bits: np.ndarray) -> np.ndarray:
    """Maps float32 bits to integers in the same order, and back."""
    return bits ^ ((bits >> 31) & 0x7FFFFFFF)
