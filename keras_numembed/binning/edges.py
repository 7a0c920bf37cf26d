"""Bin edges for a whole table: the options, the search and the check of given edges."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from keras_numembed.arguments import (
    MAX_SIZE,
    TASKS,
    check_choice,
    check_count,
    check_float,
    check_int,
)
from keras_numembed.binning.impurity import tree_targets
from keras_numembed.binning.quantile import quantile_edges
from keras_numembed.binning.sorting import map_columns
from keras_numembed.binning.tree import tree_edges
from keras_numembed.data.arrays import to_numbers, to_numpy
from keras_numembed.data.diagnostics import warn_about_constants
from keras_numembed.data.rows import Rows
from keras_numembed.data.sampling import collect_rows
from keras_numembed.exceptions import SettingsWarning, warn

DEFAULT_NUM_BINS = 48

# The layers scale x and the edges by this power of two, which is exact, so that a huge bin's
# width does not overflow. TensorFlow and JAX flush subnormal numbers to zero, so neither that
# width's reciprocal nor the narrowest bin's width may be one.
SHRINK = 1 / 16
MIN_WIDTH = 2 * float(np.finfo(np.float32).tiny) / SHRINK


@dataclass
class BinOptions:
    """How to find edges. `compute_bin_edges` describes each field."""

    num_bins: int = DEFAULT_NUM_BINS
    strategy: str = "quantile"
    cap_ties: bool = False
    min_samples_leaf: int = 1
    min_impurity_decrease: float = 0.0
    task: str | None = None
    max_samples: int | None = None

    def __post_init__(self) -> None:
        self.num_bins = check_int("num_bins", self.num_bins)
        check_choice("strategy", self.strategy, ("quantile", "tree"))
        self.cap_ties = bool(self.cap_ties)
        self.min_samples_leaf = check_count("min_samples_leaf", self.min_samples_leaf)
        self.min_impurity_decrease = check_float(
            "min_impurity_decrease", self.min_impurity_decrease, allow_zero=True
        )
        check_choice("task", self.task, (*TASKS, None))
        if self.max_samples is not None:
            self.max_samples = check_int("max_samples", self.max_samples, 2, math.inf)

    def warn_if_unused(self) -> None:
        """Warns of tree options beside quantile bins, which usually means a forgotten strategy."""
        if self.strategy != "tree" and (self.min_samples_leaf > 1 or self.min_impurity_decrease):
            warn(
                "`min_samples_leaf` and `min_impurity_decrease` need `strategy='tree'`.",
                SettingsWarning,
            )


def compute_bin_edges(
    x: Any,
    y: Any = None,
    *,
    num_bins: int = DEFAULT_NUM_BINS,
    strategy: str = "quantile",
    cap_ties: bool = False,
    min_samples_leaf: int = 1,
    min_impurity_decrease: float = 0.0,
    task: str | None = None,
    sample_weight: Any = None,
    max_samples: int | None = None,
) -> list[np.ndarray]:
    """Finds each feature's bin edges from its finite values.

    Args:
        x: An array, tensor, nested list or DataFrame of shape (..., features).
        y: The target, for tree bins: numbers, labels or one-hot rows.
        num_bins: The most bins a feature gets. Equal edges are merged, so it may get fewer.
        strategy: `"quantile"` puts edges at evenly spaced quantiles. `"tree"` takes the
            thresholds of a decision tree on the one feature, grown best split first.
        cap_ties: Quantile only. Spends the bins that ties would merge on the other values,
            which suits a column of mostly zeros with a long tail.
        min_samples_leaf: Tree only. The fewest rows in a bin.
        min_impurity_decrease: Tree only. The least gain of a split, in Gini impurity for
            classes and as a share of y's variance for regression.
        task: Tree only. `"regression"`, `"binary"` or `"multiclass"`. By default text, bools
            and integers with at most 32 distinct values are classes.
        sample_weight: One weight a row. A weight of 2 counts as two copies of the row, except
            in `min_samples_leaf`; a row of weight 0 is left out.
        max_samples: Uses a seeded sample of this many rows, with the exact minimum and maximum.

    Returns:
        One strictly rising float32 array a feature, from its minimum to its maximum. A
        constant or all-missing feature has one edge, and so no bin.

    Example:
        >>> compute_bin_edges([[0.0], [1.0], [2.0], [3.0], [8.0]], num_bins=2)
        [array([0., 2., 8.], dtype=float32)]
    """
    options = BinOptions(
        num_bins, strategy, cap_ties, min_samples_leaf, min_impurity_decrease, task, max_samples
    )
    options.warn_if_unused()
    y = y if strategy == "tree" else None
    rows = collect_rows(x, y, sample_weight, max_samples=max_samples)
    edges = find_edges(rows, options)
    warn_about_constants([len(column) < 2 for column in edges], rows.names)
    return edges


def find_edges(rows: Rows, options: BinOptions, task: str | None = None) -> list[np.ndarray]:
    """Finds the edges of rows already read. `task` is used if the options name none."""
    options = replace(options, task=options.task or task)
    if options.strategy == "quantile":
        found = map_columns(
            lambda column: quantile_edges(column, rows.weight, options.num_bins, options.cap_ties),
            rows.x,
        )
    else:
        if rows.y is None:
            raise ValueError("Tree bins need the target `y`. Received: y=None")
        targets = tree_targets(rows.y, rows.weight, options.task)
        limits = options.num_bins, options.min_samples_leaf, options.min_impurity_decrease
        found = map_columns(lambda c: tree_edges(c, targets, rows.weight, *limits), rows.x)
    return [merge_edges(edges) for edges in found]


def merge_edges(edges: np.ndarray) -> np.ndarray:
    """Rounds sorted edges to float32 and merges those that then leave no width between them."""
    if len(edges) == 0:
        return np.zeros(1, np.float32)
    rounded = edges.astype(np.float32)
    return rounded[np.diff(rounded.astype(np.float64), prepend=-np.inf) >= MIN_WIDTH]


def check_edges(bin_edges: Sequence[Any]) -> list[np.ndarray]:
    """Returns edges that a user gave as float32 arrays, if each rises strictly."""
    if not hasattr(bin_edges, "__len__") or len(bin_edges) == 0:
        raise ValueError(f"`bin_edges` must hold one array a feature. Received: {bin_edges!r}")
    checked = []
    for index, given in enumerate(bin_edges):
        name = f"bin_edges[{index}]"
        with np.errstate(over="ignore"):
            edges = to_numbers(to_numpy(given, name), f"`{name}`").astype(np.float32)
        if edges.ndim != 1 or not 1 <= len(edges) <= MAX_SIZE + 1:
            raise ValueError(
                f"`{name}` must be one feature's edges, for at most {MAX_SIZE:,} bins. "
                f"Received: shape {edges.shape}"
            )
        if not np.isfinite(edges).all() or len(merge_edges(edges)) < len(edges):
            raise ValueError(
                f"`{name}` must be finite, sorted and strictly increasing in float32. "
                f"Received: {edges}"
            )
        checked.append(edges)
    return checked
