"""A raw table with every kind of column, and small models for it."""

import numpy as np
import pandas as pd

import keras_numembed as kne

QUICK = {"learning_rate": 0.02, "epochs": 10, "batch_size": 64, "verbose": 0}


def shop(rows=512, seed=0):
    """Returns a frame, a price and whether the item was sold."""
    rng = np.random.default_rng(seed)
    area, town = rng.uniform(20, 200, rows), rng.integers(40, size=rows)
    day = pd.Timestamp("2023-01-01") + pd.to_timedelta(rng.integers(700, size=rows), "D")
    frame = pd.DataFrame(
        {
            "área m2": np.where(rng.random(rows) < 0.1, np.nan, area),
            "town": [f"town {number}" for number in town],
            "plan": rng.choice(["basic", "plus", None], rows),
            "listed on": day,
            "stamp": 1.7e9 + rng.uniform(0, 100, rows),
        }
    )
    price = 1000 * (
        area / 50 + (frame.plan == "plus") + 2 * (town % 2) + 2 * (day.day_of_week == 5)
    )
    return frame, price.to_numpy(), np.where(frame.plan == "plus", "sold", "kept")


FRAME, PRICE, SOLD = shop()
NEW, NEW_PRICE, NEW_SOLD = shop(200, seed=1)


def small(y=PRICE, **options):
    options = {"embedding": "Q-L", "hidden_dims": [32], "dropout": 0, **options}
    return kne.build_mlp(kne.Schema.infer(FRAME, y), **options)
