"""Bin edges at one column's quantiles."""

import numpy as np

from keras_numembed.binning.sorting import run_bounds, sort_with_weights


def quantile_edges(
    column: np.ndarray, weight: np.ndarray | None, num_bins: int, cap_ties: bool
) -> np.ndarray:
    """Returns the column's t / num_bins quantiles in order, equal ones not yet merged."""
    values, cumulative = sort_with_weights(column, weight)
    if len(values) == 0:
        return values
    # A weight counts copies of its row. Fractions are scaled so that the lightest is one copy.
    copy = 1.0 if weight is None else min(1.0, weight.min())
    total = len(values) if cumulative is None else cumulative[-1]
    if total < num_bins * copy:
        return values

    positions = np.arange(num_bins + 1) * (total - copy) / num_bins
    if cumulative is None:
        below = positions.astype(np.intp)
        fraction = positions - below
    else:
        below = np.minimum(np.searchsorted(cumulative, positions, "right") - 1, len(values) - 1)
        fraction = np.clip((positions - cumulative[below + 1]) / copy + 1, 0, 1)
        fraction = fraction.round(9)  # Rounding in the sums must not split a tie in two.
    left = values[below].astype(np.float64)
    edges = left + fraction * (values[np.minimum(below + 1, len(values) - 1)] - left)
    edges[[0, -1]] = values[[0, -1]]
    if cap_ties and not np.diff(edges).all():
        return _capped_edges(values, cumulative, num_bins + 1)
    return edges


def _capped_edges(values: np.ndarray, cumulative: np.ndarray | None, count: int) -> np.ndarray:
    """Returns `count` quantiles after capping each distinct value's weight at one's share."""
    bounds = run_bounds(values)
    distinct = values[bounds[:-1]]
    if len(distinct) <= count:
        return distinct
    mass = np.diff(bounds if cumulative is None else cumulative[bounds])
    heaviest = np.sort(mass)[::-1][:count]
    # The share left for each other edge once the k heaviest values have taken one each.
    shares = (mass.sum() - np.cumsum(heaviest) + heaviest) / (count - np.arange(count))
    share = shares[np.argmax(heaviest <= shares)]
    capped = np.cumsum(np.minimum(mass, share))
    inner = np.searchsorted(capped, (np.arange(1, count - 1) + 0.5) * share)
    return distinct[np.concatenate([[0], inner, [-1]])]
