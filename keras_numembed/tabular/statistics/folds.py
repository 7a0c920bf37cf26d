"""Folds that a layer can work out from a row's own features, since `fit` does not number rows.

Each feature is rounded to a grid, and the row's fold is a hash of the results. The grid is only as
fine as it takes to tell most rows apart, so a little noise on the features seldom changes a fold.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

NUM_FOLDS = 10
PRIME = 32_749  # Products of two smaller numbers fit in int32, which is all that JAX has.
_MAX_CELL = 2**24
_CELLS_PER_SPREAD = (4, 32, 4096)
_MAX_COLUMNS = 16
_ENOUGH_DISTINCT = 0.8
_MAX_VARIANCE_OF_COPIES = 0.01


class Folds(NamedTuple):
    """The training rows' folds."""

    numbers: np.ndarray
    """Each row's fold."""
    groups: np.ndarray | None = None
    """If many rows have the same features without being copies: a number for each such group."""


def random_folds(count: int) -> Folds:
    """Returns folds that ignore the features, the same on every call."""
    # Not from a common seed: codes simulated from that one would each fall in a single fold.
    return Folds(np.random.default_rng([*b"folds", count]).integers(NUM_FOLDS, size=count))


def hash_rows(x: Any, scales: Any, seed: int, ops: Any = np) -> Any:
    """Returns a number below `PRIME` for each row, in NumPy or in `keras.ops`. The two agree."""
    multipliers = np.random.default_rng(seed).integers(1, PRIME, (1, x.shape[1]), dtype=np.int32)
    cells = _to_cells(x, scales, ops)
    cells = cells.astype(np.int32) if ops is np else ops.cast(cells, "int32")
    terms = ops.mod(ops.multiply(ops.mod(cells, PRIME), multipliers), PRIME)
    return ops.mod(ops.sum(terms, axis=1), PRIME)


def hash_to_folds(x: Any, scales: Any, ops: Any = np) -> Any:
    """Returns each row's fold."""
    total = hash_rows(x, scales, 0, ops)
    # Squaring breaks up the even steps that neighbouring cells would take through the folds.
    return ops.mod(ops.mod(total * total, PRIME) + total, NUM_FOLDS)


def finest_scales(x: np.ndarray, code_columns: Sequence[int]) -> np.ndarray:
    """Returns the `scales` for `hash_rows` that tell as many rows apart as can be."""
    scales = np.zeros(x.shape[1], np.float32)
    scales[list(code_columns)] = 1
    for column, scale in _finer_grids(x, code_columns):
        scales[column] = scale
    return scales


def fit_folds(
    x: np.ndarray,
    code_columns: Sequence[int],
    targets: np.ndarray,
    user_groups: np.ndarray | None = None,
) -> tuple[np.ndarray, Folds]:
    """Returns the `scales` for `hash_to_folds`, and the folds that they give these rows.

    Args:
        x: All the features, as float32.
        code_columns: The columns that are always hashed.
        targets: (rows, columns), standardised.
        user_groups: Each row's group. If the features that are constant within groups tell most
            groups apart, only those are hashed, so that a group's rows share a fold.
    """
    if user_groups is not None and (scales := _scales_by_group(x, user_groups)) is not None:
        with np.errstate(all="ignore"):
            return scales, Folds(hash_to_folds(x, scales))
    scales = np.zeros(x.shape[1], np.float32)
    scales[list(code_columns)] = 1
    groups = np.zeros(len(x), np.int64)
    for column in code_columns:
        groups = _split(groups, x[:, column], scales[column])
    groups_of_codes = groups.max() + 1

    for column, scale in _finer_grids(x, code_columns):
        if groups.max() + 1 >= _ENOUGH_DISTINCT * len(x):
            break
        finer = _split(groups, x[:, column], scale)
        if finer.max() > groups.max():
            groups = finer
            scales[column] = scale

    with np.errstate(all="ignore"):
        numbers = hash_to_folds(x, scales)
    count = groups.max() + 1
    are_copies = count > groups_of_codes and _share_targets(groups, targets)
    are_repeated = count < _ENOUGH_DISTINCT * len(x) and not are_copies
    return scales, Folds(numbers, groups if are_repeated else None)


def _scales_by_group(x: np.ndarray, groups: np.ndarray) -> np.ndarray | None:
    _, first, places = np.unique(groups, return_index=True, return_inverse=True)
    varying = [
        column
        for column, values in enumerate(x.T)
        if not np.array_equal(values, values[first][places], equal_nan=True)
    ]
    scales, cells = np.zeros(x.shape[1], np.float32), np.zeros(len(first), np.int64)
    for column, scale in dict(_finer_grids(x[first], varying)).items():  # Each one's finest.
        scales[column] = scale
        cells = _split(cells, x[first, column], scale)
    return scales if cells.max() + 1 >= max(len(first) / 4, 2 * NUM_FOLDS) else None


def _to_cells(x: Any, scales: Any, ops: Any) -> Any:
    cells = ops.floor(x * scales + 0.5)
    return ops.clip(ops.where(ops.isnan(cells), -1.0, cells), -_MAX_CELL, _MAX_CELL)


def _split(groups: np.ndarray, values: np.ndarray, scale: np.float32) -> np.ndarray:
    """Divides each group of rows by one more feature's cell."""
    with np.errstate(all="ignore"):
        cells = _to_cells(values, scale, np).astype(np.int64)
    return pd.factorize(groups * (4 * _MAX_CELL) + cells)[0]


def _finer_grids(x: np.ndarray, skipped: Sequence[int]) -> list[tuple[int, np.float32]]:
    """Lists (column, scale), the coarsest first. A scale is a power of two, so it never rounds."""
    sample = x[:: len(x) // 2000 + 1]
    distinct = {
        column: np.unique(values[np.isfinite(values)]).astype(np.float64)
        for column, values in enumerate(sample.T)
        if column not in skipped
    }
    varying = [column for column, values in distinct.items() if len(values) > 1]
    varying.sort(key=lambda column: -len(distinct[column]))
    spreads = {
        column: np.ptp(np.quantile(distinct[column], [0.25, 0.75]))
        for column in varying[:_MAX_COLUMNS]
    }
    return [
        (column, np.float32(2 ** np.log2(cells / spread).round().clip(-120, 120)))
        for cells in _CELLS_PER_SPREAD
        for column, spread in spreads.items()
    ]


def _share_targets(groups: np.ndarray, targets: np.ndarray) -> bool:
    """Tells whether the rows of each group have one target, as after oversampling."""
    frame = pd.DataFrame(targets)
    residuals = (frame - frame.groupby(groups).transform("mean")).to_numpy()
    repeats = len(groups) - groups.max() - 1
    return bool(np.sum(residuals**2) <= _MAX_VARIANCE_OF_COPIES * repeats)
