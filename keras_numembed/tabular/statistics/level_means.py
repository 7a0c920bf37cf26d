"""The target's mean in each category, or cross of categories, with and without each fold."""

import numpy as np

from keras_numembed.binning.impurity import tree_targets
from keras_numembed.data.rows import Rows
from keras_numembed.tabular.statistics.folds import NUM_FOLDS, Folds

ALL_ROWS = NUM_FOLDS
"""The fold number that leaves no row out."""
MAX_TARGETS = 6
"""How many classes, or columns of y, get a mean."""
_MIN_DEVIATIONS = 3  # Levels whose means differ by less are taken to differ by chance.
_KEY_BITS = 32
_KEY_OFFSET = 2**26  # An unknown level is negative.


def summarize_target(rows: Rows, task: str | None, count: int) -> np.ndarray:
    """Returns (rows, count) standardised numbers: y's columns, or its commonest classes."""
    columns = tree_targets(rows.y, rows.weight, task).astype(np.float64)
    columns -= np.average(columns, axis=1, weights=rows.weight)[:, None]
    deviations = np.sqrt(np.average(columns**2, axis=1, weights=rows.weight))
    kept = np.argsort(-deviations.round(9), kind="stable")[:count]
    summary = np.zeros((len(rows), count))
    summary[:, : len(kept)] = columns[kept].T / np.where(deviations[kept] > 0, deviations[kept], 1)
    return summary


def join_keys(halves: np.ndarray) -> np.ndarray:
    """Returns one integer for each row's two, which sorts as they do."""
    first, second = (halves.astype(np.int64) + _KEY_OFFSET).T
    return first << _KEY_BITS | second


def split_keys(keys: np.ndarray) -> np.ndarray:
    """Returns the two halves of each key."""
    return np.stack([keys >> _KEY_BITS, keys & (2**_KEY_BITS - 1)], axis=1) - _KEY_OFFSET


class LevelMeans:
    """Each key's mean target, shrunk towards zero as far as its few rows call for.

    Rows with the same features share a fold. Where they make up much of a key's rows, the other
    folds say little, so each fold gets a draw from the posterior of the key's mean instead. A draw
    relates to the rows' targets as the true mean does, so a model does not learn to overtrust it.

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
        folds: Folds,
        capacity: int,
    ) -> None:
        weight = np.ones(len(keys)) if weight is None else weight / weight.mean()
        distinct, places, sizes = np.unique(keys, return_inverse=True, return_counts=True)
        kept = np.sort(np.argsort(-sizes, kind="stable")[:capacity])
        cells = folds.numbers * len(distinct) + places
        shape = (NUM_FOLDS, len(distinct))

        def totals(values: np.ndarray) -> np.ndarray:
            own = np.bincount(cells, values, shape[0] * shape[1]).reshape(shape)[:, kept]
            return np.vstack([own.sum(axis=0) - own, own.sum(axis=0)])

        counts = totals(weight).clip(0)
        within, prior_rows = np.transpose([_fit_prior(places, one, weight) for one in targets.T])
        sums = np.stack([totals(weight * target) for target in targets.T], axis=-1)
        means = sums / (counts[..., None] + prior_rows)
        counts[:NUM_FOLDS] *= NUM_FOLDS / (NUM_FOLDS - 1)

        if folds.groups is not None:
            first_rows = np.unique(folds.groups, return_index=True)[1]
            is_repeated = (sizes >= 2 * np.bincount(places[first_rows], minlength=shape[1]))[kept]
            deviations = np.sqrt(within / (counts[ALL_ROWS, :, None] + prior_rows))
            noise = np.random.default_rng([*b"draws", len(kept)]).normal(size=means[:-1].shape)
            draws = means[ALL_ROWS] + deviations * noise
            means[:NUM_FOLDS, is_repeated] = draws[:, is_repeated]
            counts[:NUM_FOLDS, is_repeated] = counts[ALL_ROWS, is_repeated]
        # Useless counts would only help to memorise rows. And what no training row gets to see,
        # as when each level is one group, a prediction must not see either.
        is_known = (split_keys(distinct)[:, 0] >= 0)[places]
        in_table = np.isin(places, kept) & is_known
        seen = counts[folds.numbers[in_table], kept.searchsorted(places[in_table])]
        if np.isinf(prior_rows).all() or not np.any(seen > 1e-6):
            means[:] = counts[:] = 0
        self.keys = distinct[kept]
        self.values = np.dstack([means, np.log1p(counts)]).astype(np.float32)

    def look_up(self, keys: np.ndarray, folds: np.ndarray) -> np.ndarray:
        """Returns each key's values without its row's fold. An unknown key gives zeros."""
        places = self.keys.searchsorted(keys).clip(max=len(self.keys) - 1)
        return self.values[folds, places] * (self.keys[places] == keys)[:, None]


def rows_to_trust(codes: np.ndarray, targets: np.ndarray, weight: np.ndarray | None) -> float:
    """Returns how many rows a level needs for its mean of some target to be half signal.

    That is infinite if the means of this column's levels differ only by chance.
    """
    weight = np.ones(len(codes)) if weight is None else weight / weight.mean()
    places = np.unique(codes, return_inverse=True)[1]
    return min(_fit_prior(places, target, weight)[1] for target in targets.T)


def _fit_prior(places: np.ndarray, target: np.ndarray, weight: np.ndarray) -> tuple[float, float]:
    """Returns the variance within levels, and its ratio to that between them: empirical Bayes."""
    counts = np.maximum(np.bincount(places, weight), 1e-12)
    means = np.bincount(places, weight * target) / counts
    # How many times the variance within levels chance alone puts between them: with equal
    # weights, the number of levels.
    by_chance = np.sum(np.bincount(places, weight**2) / counts)
    spare = len(target) - by_chance
    within = np.sum(weight * (target - means[places]) ** 2) / spare if spare >= 1 else 1.0
    excess = np.sum(counts * means**2) - by_chance * within
    if spare < 1 or not target.any():
        return within, np.inf
    deviation = within * by_chance * np.sqrt(2 / len(counts) * len(target) / spare)
    if excess <= _MIN_DEVIATIONS * deviation:
        return within, np.inf
    return within, max(within * len(target) / excess, 0.05)
