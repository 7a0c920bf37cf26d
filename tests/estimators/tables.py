"""A messy table, and estimators small enough to fit in a moment."""

import numpy as np
import pandas as pd

SMALL = {
    "backbone_options": {"num_members": 2, "num_blocks": 1, "block_dim": 32},
    "embedding": "Q-L",
    "learning_rate": 0.02,
    "max_steps": 60,
    "random_state": 0,
    "verbose": 0,
}


def messy(rows=400, seed=0):
    """Returns a frame and a target that depends on its first four columns."""
    rng = np.random.default_rng(seed)
    size, days = rng.normal(size=rows), rng.uniform(0, 1, rows)
    city, is_missing = rng.choice(["Oslo", "Lima", "Pune"], rows), rng.random(rows) < 0.2
    frame = pd.DataFrame(
        {
            "size": pd.array(np.where(is_missing, np.nan, size), dtype="Float64"),
            "city": city,
            "when": pd.Timestamp("2024-05-01")
            + pd.to_timedelta((days * 60_000).round(), unit="ms"),
            "flag": rng.random(rows) < 0.5,
            "price $": [f"{value:.2f}" for value in rng.uniform(1, 9, rows)],
        }
    )
    return frame, np.where(is_missing, 2, size) + 2 * (
        city == "Oslo"
    ) + 2 * days + frame.flag.values
