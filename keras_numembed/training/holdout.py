"""Choosing rows to hold out, with no group or copy of a row on both sides."""

import math
from dataclasses import replace

import numpy as np
import pandas as pd
from sklearn.model_selection import train_test_split

from keras_numembed.data.rows import Rows, flatten, hash_whole_rows

MIN_ROWS = 16  # Fewer say little about when to stop.
_MAX_ROWS = 20_000  # More say little more.
_MIN_DISTINCT_ROWS = 50
_MAX_CONFLICTS = 0.02


def hold_out(
    rows: np.ndarray,
    fraction: float,
    *,
    seed: int | None,
    classes: np.ndarray | None = None,
    groups: np.ndarray | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """Splits row numbers into those for training and those for validation.

    Args:
        rows: The numbers from 0, in order unless there are neither groups nor a seed.
        fraction: The share to hold out.
        seed: For a random choice, of up to 20,000 rows and of at least 16 or else a third. With
            None the last rows are taken, as in Keras.
        classes: Each row's class. The choice keeps their shares, and every class in training.
        groups: Each row's group, numbered in the order of appearance. None is divided.
    """
    if groups is not None and np.ptp(groups) == 0:
        raise ValueError(
            "`groups` must have two groups or more, to hold one out. A copy of a row counts in "
            "that row's group. Received: 1"
        )
    if seed is None:
        start = math.floor(len(rows) * (1 - fraction))
        if groups is None:
            return rows[:start], rows[start:]
        ends = np.bincount(groups).cumsum()
        is_held = groups > np.abs(ends[:-1] - start).argmin()
        return rows[~is_held], rows[is_held]

    fraction = min(max(fraction, min(MIN_ROWS / len(rows), 1 / 3)), _MAX_ROWS / len(rows))
    if groups is not None:
        held = _choose_groups(groups, fraction, classes, np.random.default_rng(seed))
    else:
        held = _choose_rows(rows, fraction, classes, seed)
    return np.setdiff1d(rows, held), held


def merge_copies(rows: Rows) -> tuple[Rows, np.ndarray]:
    """Makes one weighted row of exact copies, as oversampling gives. Also returns their numbers.

    Where features take few values, rows repeat by nature and with different targets. They stay.
    """
    by_features = _number_distinct(flatten(rows.x))
    distinct = by_features.max() + 1
    unchanged = rows, np.arange(len(rows))
    if not _MIN_DISTINCT_ROWS <= distinct < len(rows):
        return unchanged
    copies = _number_distinct([by_features, *flatten(rows.y)])
    has_one_weight = all(weight.ndim == 1 for weight in flatten(rows.weight))
    if copies.max() + 1 > distinct * (1 + _MAX_CONFLICTS) or not has_one_weight:
        return unchanged
    first = np.unique(copies, return_index=True)[1]
    weights = [np.bincount(copies, weight).astype(np.float64) for weight in rows.weight]
    return replace(rows.take(first), weight=weights), first


def _choose_rows(
    rows: np.ndarray, fraction: float, classes: np.ndarray | None, seed: int
) -> np.ndarray:
    if classes is not None:  # A rare class stays whole in training.
        rows = rows[np.bincount(classes)[classes] * min(fraction, 1 - fraction) >= 1]
    count = int(len(rows) * fraction + 1e-9)
    if count < 2:
        return rows[:0]
    strata = None if classes is None else classes[rows]
    return np.sort(train_test_split(rows, test_size=count, stratify=strata, random_state=seed)[1])


def _choose_groups(
    groups: np.ndarray, fraction: float, classes: np.ndarray | None, rng: np.random.Generator
) -> np.ndarray:
    """Lines the groups up by their rarest class and their size, and takes them at even steps."""
    groups = pd.factorize(groups)[0]
    sizes = np.bincount(groups)
    rarity = np.zeros(len(groups)) if classes is None else np.bincount(classes)[classes]
    strata = pd.Series(rarity).groupby(groups).min().to_numpy()
    order = np.lexsort([rng.random(len(sizes)), sizes, strata])
    order = order[sizes[order] <= len(groups) / 2]
    count = min(max(round(len(order) * fraction), 1), len(sizes) - 1)
    chosen = order[((np.arange(count) + rng.random()) * len(order) / count).astype(int)]
    is_held = np.isin(groups, chosen)
    if classes is not None:
        is_lost = ~np.isin(classes, classes[~is_held])
        is_held &= ~np.isin(groups, groups[is_lost])
    return np.flatnonzero(is_held)


def _number_distinct(arrays: list[np.ndarray]) -> np.ndarray:
    """Gives equal rows one number, counting in the order of appearance."""
    return pd.factorize(hash_whole_rows(*arrays))[0]
