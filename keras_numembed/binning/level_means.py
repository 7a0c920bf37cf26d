"""The target's mean in each category, or pair of categories, with and without each fold."""

import itertools
from collections.abc import Sequence

import numpy as np

from keras_numembed.binning.impurity import tree_targets
from keras_numembed.data.rows import Rows

NUM_FOLDS = 10
ALL_ROWS = NUM_FOLDS
"""The fold number that leaves no row out."""
_MAX_PAIRED_COLUMNS = 12
_MIN_GAIN = 12  # In units of what a useless term gains by chance.
_KEY_BITS = 32


def summarize_target(rows: Rows, task: str | None, count: int) -> np.ndarray:
    """Returns (rows, count) standardised numbers: y's columns, or its commonest classes."""
    columns = tree_targets(rows.y, rows.weight, task).astype(np.float64)
    columns -= np.average(columns, axis=1, weights=rows.weight)[:, None]
    deviations = np.sqrt(np.average(columns**2, axis=1, weights=rows.weight))
    kept = np.argsort(-deviations.round(9), kind="stable")[:count]
    summary = np.zeros((len(rows), count))
    summary[:, : len(kept)] = columns[kept].T / np.where(deviations[kept] > 0, deviations[kept], 1)
    return summary


def keys_of(codes: np.ndarray, term: Sequence[int]) -> np.ndarray:
    """Returns one integer a row for its category in a column, or its pair in two."""
    first, second = (codes[:, index].astype(np.int64) + 1 for index in (term[0], term[-1]))
    return first << _KEY_BITS | second


def split_keys(keys: np.ndarray) -> np.ndarray:
    """Returns the two codes of each key."""
    return np.stack([keys >> _KEY_BITS, keys & (2**_KEY_BITS - 1)], axis=1) - 1


class LevelMeans:
    """Each key's mean target, shrunk towards zero as far as its few rows call for.

    Attributes:
        keys: The commonest keys, sorted.
        values: (folds + 1, keys, targets + 1): the means and the log of the count, without each
            fold and last with all rows.
    """

    def __init__(
        self,
        keys: np.ndarray,
        targets: np.ndarray,
        weight: np.ndarray | None,
        folds: np.ndarray,
        capacity: int,
    ) -> None:
        weight = np.ones(len(keys)) if weight is None else weight / weight.mean()
        distinct, places, sizes = np.unique(keys, return_inverse=True, return_counts=True)
        kept = np.sort(np.argsort(-sizes, kind="stable")[:capacity])
        cells, shape = folds * len(distinct) + places, (NUM_FOLDS, len(distinct))

        def totals(values: np.ndarray) -> np.ndarray:
            own = np.bincount(cells, values, shape[0] * shape[1]).reshape(shape)[:, kept]
            return np.vstack([own.sum(axis=0) - own, own.sum(axis=0)])

        counts, columns = totals(weight).clip(0), []
        for target in targets.T:
            sums = totals(weight * target)
            columns.append(sums / (counts + _prior_rows(places, target, weight)))
        counts[:NUM_FOLDS] *= NUM_FOLDS / (NUM_FOLDS - 1)
        self.keys = distinct[kept]
        self.values = np.stack([*columns, np.log1p(counts)], axis=-1).astype(np.float32)

    def look_up(self, keys: np.ndarray, folds: np.ndarray) -> np.ndarray:
        """Returns each key's values without its row's fold. An unknown key gives zeros."""
        places = self.keys.searchsorted(keys).clip(max=len(self.keys) - 1)
        return self.values[folds, places] * (self.keys[places] == keys)[:, None]


def choose_pairs(
    codes: np.ndarray,
    targets: np.ndarray,
    weight: np.ndarray | None,
    folds: np.ndarray,
    count: int,
    capacity: int,
) -> list[tuple[int, int]]:
    """Picks, one by one, the pairs of columns that explain most of what the others leave."""
    scale = np.ones((len(codes), 1)) if weight is None else np.sqrt(weight / weight.mean())[:, None]

    def means(term: Sequence[int]) -> np.ndarray:
        keys = keys_of(codes, term)
        return LevelMeans(keys, targets, weight, folds, capacity).look_up(keys, folds)[:, :-1]

    columns = range(codes.shape[1])
    widest = sorted(columns, key=lambda index: -codes[:, index].max())[:_MAX_PAIRED_COLUMNS]
    candidates = {pair: means(pair) * scale for pair in itertools.combinations(sorted(widest), 2)}
    basis = np.linalg.qr(np.hstack([scale, *(means([index]) * scale for index in columns)]))[0]
    chosen: list[tuple[int, int]] = []
    while candidates and len(chosen) < count:
        left = targets * scale - basis @ (basis.T @ (targets * scale))
        fresh = {pair: one - basis @ (basis.T @ one) for pair, one in candidates.items()}
        gains = {
            pair: np.sum((one * left).sum(axis=0).clip(0) ** 2 / ((one**2).sum(axis=0) + 1e-6))
            for pair, one in fresh.items()
        }
        best = max(gains, key=gains.__getitem__)
        if gains[best] <= _MIN_GAIN * np.mean(left**2) * np.sqrt(targets.shape[1]):
            break
        chosen.append(best)
        del candidates[best]
        basis = np.hstack([basis, np.linalg.qr(fresh[best])[0]])
    return chosen


def _prior_rows(places: np.ndarray, target: np.ndarray, weight: np.ndarray) -> float:
    """Returns the ratio of the variance within levels to that between them: empirical Bayes."""
    counts = np.bincount(places, weight)
    means = np.bincount(places, weight * target) / np.maximum(counts, 1e-12)
    spare = len(target) - len(counts)
    within = np.sum(weight * (target - means[places]) ** 2) / spare if spare else 1.0
    between = (np.sum(counts * means**2) - len(counts) * within) / len(target)
    return max(within / max(between, 1e-4), 0.05)
