"""Shapley values, estimated along paths from a background row to the row to explain.

A path swaps in one column at a time, and credits each with the change that it makes. So the values
add up exactly, whatever the model, and categories and gaps need no gradient. Every row takes the
same paths, and so gets the same values in any batch.

Reference:
    Štrumbelj and Kononenko (2014); Mitchell, Cooper, Frank and Holmes (2022), for paired orders.
"""

import time
from collections.abc import Iterator

import keras
import numpy as np

from keras_numembed.data.rows import Rows
from keras_numembed.models.explaining.predictor import Predictor

_CELLS_AT_ONCE = 2**22
_STEPS_AT_ONCE = 2**16
_QUIET_SECONDS = 3


def default_num_paths(num_columns: int) -> int:
    """A path takes one prediction for each column, so a very wide table gets fewer."""
    return int(np.clip(2048 // num_columns * 2, 8, 20))


def shapley_values(
    predictor: Predictor, rows: Rows, background: Rows, num_paths: int, verbose: int
) -> tuple[np.ndarray, np.ndarray]:
    """Returns the values, of shape (rows, columns, outputs), and the background's mean output."""
    rng = np.random.default_rng(0)
    count = min(len(background), num_paths)
    paths = -(-num_paths // count) * count  # Each start has equally many.
    starts = background.take(np.tile(rng.permutation(len(background))[:count], paths // count))
    orders = np.argsort(rng.random((paths, len(predictor.names))), axis=1)
    orders[paths // 2 :] = orders[: paths - paths // 2, ::-1].copy()

    # The background's own values would average zero, had every one of its rows been a start. What
    # they do average is the error from having taken only some.
    needs_correction = count < len(background)
    tables = [rows, background] if needs_correction and rows is not background else [rows]
    parts, bar, began = [], None, time.monotonic()
    for part in _walk_all(predictor, tables, starts, orders):
        parts.append(part)
        if verbose and bar is None and time.monotonic() - began > _QUIET_SECONDS:
            bar = keras.utils.Progbar(sum(map(len, tables)), unit_name="row")
        if bar is not None:
            bar.update(sum(map(len, parts)))
    values = np.concatenate(parts)
    error = values[-len(background) :].mean(axis=0) if needs_correction else 0.0
    return values[: len(rows)] - error, predictor(background).mean(axis=0)


def _walk_all(
    predictor: Predictor, tables: list[Rows], starts: Rows, orders: np.ndarray
) -> Iterator[np.ndarray]:
    at_starts = predictor(starts)
    size = max(min(_STEPS_AT_ONCE // orders.size, _CELLS_AT_ONCE // _cells(starts)), 1)
    for table in tables:
        for first in range(0, len(table), size):
            rows = table.take(slice(first, first + size))
            yield _walk(predictor, rows, starts, at_starts, orders)


def _walk(
    predictor: Predictor, rows: Rows, starts: Rows, at_starts: np.ndarray, orders: np.ndarray
) -> np.ndarray:
    """Returns the mean over the paths of each column's change."""
    ranks = np.argsort(orders, axis=1)
    # (rows, paths, steps). A column that is the same at both ends needs no prediction.
    moves = np.take_along_axis(predictor.differences(rows, starts), orders[None], axis=2)
    row, path, step = np.nonzero(moves)
    is_last = moves.cumsum(axis=2)[row, path, step] == moves.sum(axis=2)[row, path]
    after = predictor(rows)[row]
    inner = np.flatnonzero(~is_last)
    size = max(_CELLS_AT_ONCE * len(starts) // _cells(starts), 1)
    for chosen in np.split(inner, range(size, len(inner), size)) if len(inner) else ():
        is_swapped = ranks[path[chosen]] <= step[chosen, None]
        mixed = predictor.mix(rows.take(row[chosen]), starts.take(path[chosen]), is_swapped)
        after[chosen] = predictor(mixed)

    is_first = np.roll(is_last, 1)
    before = np.where(is_first[:, None], at_starts[path], np.roll(after, 1, axis=0))
    values = np.zeros((len(rows), orders.shape[1], at_starts.shape[1]))
    np.add.at(values, (row, orders[path, step]), after - before)
    return values / len(orders)


def _cells(rows: Rows) -> int:
    return sum(part.size for part in rows.x)
