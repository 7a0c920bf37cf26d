"""Bin edges from a decision tree on one column, grown from prefix sums."""

import heapq

import numpy as np

from keras_numembed.binning.sorting import prefix_sums, run_bounds, sort_with_rows

_CUTS_PER_PASS = 32_768  # Keeps the temporaries in the cache.
_ROUNDING = 1e-12


def tree_edges(
    column: np.ndarray,
    targets: np.ndarray,
    weight: np.ndarray | None,
    num_bins: int,
    min_samples_leaf: int,
    min_impurity_decrease: float,
) -> np.ndarray:
    """Returns the minimum, the thresholds of a tree grown best split first, and the maximum."""
    values, rows = sort_with_rows(column)
    if len(values) == 0:
        return values
    cuts = _Cuts(values, targets.take(rows, axis=1), None if weight is None else weight[rows])
    splits: list[tuple[float, int, int, int]] = []

    def consider(start: int, stop: int) -> None:
        decrease, cut = cuts.best(start, stop, min_samples_leaf)
        if cut and decrease + np.finfo(float).eps >= min_impurity_decrease:
            heapq.heappush(splits, (-decrease, start, cut, stop))

    chosen: list[int] = []
    consider(0, len(cuts.rows) - 1)
    while splits and len(chosen) < num_bins - 1:
        _, start, cut, stop = heapq.heappop(splits)
        chosen.append(cut)
        if len(chosen) < num_bins - 1:
            consider(start, cut)
            consider(cut, stop)
    after = cuts.rows[sorted(chosen)]
    thresholds = (values[after - 1].astype(np.float64) + values[after]) / 2
    return np.concatenate([values[:1], thresholds, values[-1:]])


class _Cuts:
    """The rows, weight and target sums to the left of each gap between distinct values."""

    def __init__(self, values: np.ndarray, targets: np.ndarray, weight: np.ndarray | None) -> None:
        self.targets = targets
        self.rows = run_bounds(values)
        self.sums = prefix_sums(targets if weight is None else targets * weight)
        if len(self.rows) <= len(values):
            self.sums = self.sums.take(self.rows, axis=1)
        self.weight = self.rows.astype(float) if weight is None else prefix_sums(weight)[self.rows]

    def best(self, start: int, stop: int, min_rows: int) -> tuple[float, int]:
        """Returns the best split between two cuts as (impurity decrease, cut), or (0, 0)."""
        first = int(self.rows.searchsorted(self.rows[start] + min_rows))
        last = int(self.rows.searchsorted(self.rows[stop] - min_rows, "right"))
        total = self.weight[stop] - self.weight[start]
        if first >= last or total <= 0:
            return 0.0, 0
        base = self.sums[:, start]
        mean = (self.sums[:, stop] - base) / total
        best_gain, best_cut = -1.0, 0
        for low in range(first, last, _CUTS_PER_PASS):
            high = min(low + _CUTS_PER_PASS, last)
            # A split removes total * (left sum - left weight * mean)^2 / (left * right weight).
            left = self.weight[low:high] - self.weight[start]
            for output, sums in enumerate(self.sums):
                excess = sums[low:high] - base[output]
                excess -= left * mean[output]
                excess *= excess
                if output == 0:
                    gain = excess
                else:
                    gain += excess
            left *= total - left
            if left[0] <= 0 or left[-1] <= 0:  # Weights too small to move the sums.
                left[left <= 0] = np.inf
            gain /= left
            index = int(gain.argmax())
            if gain[index] > best_gain:
                best_gain, best_cut = gain[index], low + index
        decrease = best_gain * total / self.weight[-1]
        if decrease < _ROUNDING and self._is_pure(start, stop):
            return 0.0, 0
        return decrease, best_cut

    def _is_pure(self, start: int, stop: int) -> bool:
        targets = self.targets[:, self.rows[start] : self.rows[stop]]
        return bool((targets == targets[:, :1]).all())
