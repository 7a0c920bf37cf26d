"""Whether the target follows a feature in finer detail than a few straight lines can."""

import numpy as np

_COARSE_BINS, _MAX_SPLITS, _MIN_ROWS_PER_BIN = 12, 12, 8
_MIN_DEVIATIONS, _MIN_SHARE = 5, 0.005
_TINY = 1e-12


def has_detail(x: np.ndarray, targets: np.ndarray, weight: np.ndarray | None) -> bool:
    """Fits a line in each coarse bin, and tests whether fine bins explain what the lines leave.

    They must explain far more than chance would, and a share of the variance that matters.

    Args:
        x: One feature's values.
        targets: (rows, columns), standardised.
        weight: One a row, or None.
    """
    kept = np.isfinite(x)
    x, targets = x[kept].astype(np.float64), targets[kept]
    weight = np.ones(len(x)) if weight is None else weight[kept]
    splits = min(len(x) // (_COARSE_BINS * _MIN_ROWS_PER_BIN), _MAX_SPLITS)
    if splits < 3:
        return False
    _, places, counts = np.unique(x, return_inverse=True, return_counts=True)
    fine = ((counts.cumsum() - (counts + 1) // 2) * _COARSE_BINS * splits // len(x))[places]
    coarse, totals = fine // splits, np.bincount(fine, weight**2)

    def coarse_mean(values: np.ndarray) -> np.ndarray:
        return (np.bincount(coarse, weight * values) / (np.bincount(coarse, weight) + _TINY))[
            coarse
        ]

    x -= coarse_mean(x)
    found = 0.0
    for target in targets.T:
        left = target - coarse_mean(target)
        left -= x * coarse_mean(x * left) / (coarse_mean(x * x) + _TINY)
        sums = np.bincount(fine, weight * left / np.sqrt(coarse_mean(left**2) + _TINY))
        found += np.sum(sums**2 / (totals + _TINY)) / targets.shape[1]
    free = np.maximum(np.bincount(np.unique(fine) // splits) - 2, 0).sum()  # Found by chance.
    return bool(found - free > max(_MIN_DEVIATIONS * np.sqrt(2 * free + 2), _MIN_SHARE * len(x)))
