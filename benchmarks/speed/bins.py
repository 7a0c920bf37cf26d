"""The bin finders."""

import functools
from collections.abc import Iterator

import numpy as np
import rtdl_num_embeddings as peer
import torch

import keras_numembed as kne
from benchmarks.speed.timing import Result, alternate


def measure(quick: bool) -> Iterator[Result]:
    """Normal features, 48 bins, and a noisy regression target that depends on every feature."""
    rng = np.random.default_rng(0)
    for rows, features in ((20_000, 4),) if quick else ((1_000_000, 8), (100_000, 100)):
        x = rng.standard_normal((rows, features), np.float32)
        y = np.sin(2 * x).sum(axis=1) + rng.standard_normal(rows, np.float32)
        tree = {"y": torch.from_numpy(y), "regression": True}
        tree["tree_kwargs"] = {"min_samples_leaf": 1}
        for strategy, target, options in (("quantile", 10, {}), ("tree", 20, tree)):
            sides = [
                functools.partial(kne.compute_bin_edges, x, y, strategy=strategy),
                functools.partial(peer.compute_bins, torch.from_numpy(x), 48, **options),
            ]
            times = alternate(sides, rounds=3, turn=0 if quick else 200)
            yield f"{strategy} bins, {rows:,} x {features}", target, times
