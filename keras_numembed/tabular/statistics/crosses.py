"""Crosses of categorical columns: their keys, and which of them explain the target."""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from keras_numembed.tabular.statistics.folds import random_folds
from keras_numembed.tabular.statistics.level_means import LevelMeans, join_keys

Cross = tuple[int, ...]
"""One column or several, in rising order."""

_MAX_CANDIDATE_COLUMNS = 12
_MAX_COLUMNS = 4
_MAX_HALF = 2**24  # float32 holds every integer up to this.
_MIN_GAIN = 12  # In units of what a useless cross gains by chance.


def multipliers_of(cross: Cross, cardinalities: Sequence[int]) -> np.ndarray:
    """Returns (2, columns): the factors that turn a row's codes into the two halves of its key."""
    multipliers = np.zeros((2, len(cardinalities)), np.int64)
    for half in (0, 1):
        factor = 1
        for column in cross[half::2]:
            multipliers[half, column] = factor
            factor *= cardinalities[column] + 1
    return multipliers


def keys_of(codes: np.ndarray, cross: Cross, cardinalities: Sequence[int]) -> np.ndarray:
    """Returns one integer a row for its combination of levels."""
    return join_keys(codes @ multipliers_of(cross, cardinalities).T)


def choose_crosses(
    codes: np.ndarray,
    cardinalities: Sequence[int],
    targets: np.ndarray,
    weight: np.ndarray | None,
    count: int,
    capacity: int,
) -> list[Cross]:
    """Picks, one by one, the crosses that explain most of what the others leave.

    The candidates start as the pairs. The best one is tried with each further column first.
    """
    scale = np.ones((len(codes), 1)) if weight is None else np.sqrt(weight / weight.mean())[:, None]
    folds = random_folds(len(codes))

    def means(cross: Cross) -> np.ndarray:
        keys = keys_of(codes, cross, cardinalities)
        table = LevelMeans(keys, targets, weight, folds, capacity)
        return table.look_up(keys, folds.numbers)[:, :-1] * scale.astype(np.float32)

    def unexplained(values: np.ndarray) -> np.ndarray:
        return values - basis @ (basis.T @ values)

    def gain(cross: Cross) -> float:
        if cross not in candidates:
            candidates[cross] = means(cross)
        fresh = unexplained(candidates[cross])
        return np.sum((fresh * left).sum(axis=0).clip(0) ** 2 / ((fresh**2).sum(axis=0) + 1e-6))

    columns = range(len(cardinalities))
    widest = sorted(columns, key=lambda column: -cardinalities[column])[:_MAX_CANDIDATE_COLUMNS]
    candidates: dict[Cross, np.ndarray] = {
        pair: means(pair) for pair in itertools.combinations(sorted(widest), 2)
    }
    basis = np.linalg.qr(np.hstack([scale, *(means((column,)) for column in columns)]))[0]
    chosen: list[Cross] = []
    while len(chosen) < count:
        left = unexplained(targets * scale)
        best = max(candidates, key=gain)
        while (larger := max([best, *_extensions(best, widest, cardinalities)], key=gain)) != best:
            best = larger
        if gain(best) <= _MIN_GAIN * np.mean(left**2) * np.sqrt(targets.shape[1]):
            break
        chosen.append(best)
        basis = np.hstack([basis, np.linalg.qr(unexplained(candidates[best]))[0]])
    return chosen


def _extensions(cross: Cross, columns: Sequence[int], cardinalities: Sequence[int]) -> list[Cross]:
    """Returns the crosses with one more column whose keys a layer can compute exactly."""

    def fits(half: Cross) -> bool:
        return math.prod(cardinalities[column] + 1 for column in half) <= _MAX_HALF

    larger = [tuple(sorted([*cross, column])) for column in columns if column not in cross]
    return [
        one for one in larger if len(one) <= _MAX_COLUMNS and fits(one[::2]) and fits(one[1::2])
    ]
