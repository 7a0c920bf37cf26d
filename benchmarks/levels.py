"""Simulated categories with many levels, beside CatBoost: the test RMSE with every default.

    python -m benchmarks.levels

Each table has 20,000 rows, split 64:16:20, and noise of deviation 0.5. Each side has three seeds.
"""

import argparse
import itertools
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import peers
from benchmarks.records import RESULTS, read_records
from benchmarks.runs import run_once

ROWS = 20_000
TABLES = ("postcodes", "postcodes and IDs", "pairs")


def run(method: str, table: str, seed: int) -> dict[str, float]:
    """Each of 2,000 postcodes, or of 50 by 50 pairs of levels, has a standard normal effect."""
    rng = np.random.default_rng(0)
    shape = (50, 50) if table == "pairs" else (2000,)
    codes = rng.integers(shape, size=(ROWS, len(shape)))
    y = rng.normal(size=shape)[tuple(codes.T)] + rng.normal(0, 0.5, ROWS)
    frame = pd.DataFrame(codes).add_prefix("level ")
    frame = (
        (frame.assign(id=frame.index) if "IDs" in table else frame).astype(str).astype("category")
    )
    frame["noise"] = rng.normal(size=ROWS)
    train, val, test = (
        (frame.iloc[rows], y[rows]) for rows in np.split(np.arange(ROWS), [12_800, 16_000])
    )
    model = peers.fit(method, "regression", train, val, seed)
    return {"score": peers.score(method, "regression", model, *test)}


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, default=RESULTS / "levels.jsonl")
    output = parser.parse_args(argv).output
    for table, method, seed in itertools.product(TABLES, ("ours", "CatBoost"), range(3)):
        key = {"table": table, "method": method, "seed": seed}
        run_once(output, key, run, method, table, seed)
    print(pd.DataFrame(read_records(output)).pivot_table("score", "table", "method"))


if __name__ == "__main__":
    main()
