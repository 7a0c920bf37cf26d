"""The paper's synthetic task, which trees find easy and a plain MLP hard."""

import numpy as np
import pandas as pd

from keras_numembed.datasets.dataset import RawTable

_SIZES = (10_000, 2_000, 4_000)
_FEATURES, _TREES, _DEPTH = 8, 16, 6


def generate() -> RawTable:
    """Returns normal features, and as target the mean of random oblivious trees."""
    rng = np.random.default_rng(0)
    x = rng.standard_normal((sum(_SIZES), _FEATURES)).astype(np.float32)
    features = rng.integers(_FEATURES, size=(_TREES, _DEPTH))
    thresholds = rng.standard_normal((_TREES, _DEPTH))
    leaves = rng.standard_normal((_TREES, 2**_DEPTH))
    reached = (x[:, features] > thresholds) @ 2 ** np.arange(_DEPTH)
    return RawTable(
        "synthetic",
        "regression",
        pd.DataFrame(x).add_prefix("x"),
        (),
        (),
        pd.Series(leaves[np.arange(_TREES), reached].mean(axis=1), name="y"),
        np.split(np.arange(len(x)), np.cumsum(_SIZES)[:-1]),
        "Generated as in Gorishniy, Rubachev and Babenko (2022), appendix D.1",
    )
