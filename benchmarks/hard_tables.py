"""Simulated tables of three kinds that are hard for a network, beside CatBoost.

    python -m benchmarks.hard_tables [--methods ours CatBoost] [--tables ids]

Each table is split 64:16:20, and each seed draws it anew.
"""

import argparse
import itertools
from collections.abc import Callable
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import peers
from benchmarks.records import RESULTS, read_records
from benchmarks.runs import run_once

Table = tuple[str, pd.DataFrame, np.ndarray]
"""The task, the features and the target."""


def _graded(x: np.ndarray) -> pd.DataFrame:
    """Rounds each measurement to 13 grades, with which CatBoost takes seconds and not minutes."""
    return pd.DataFrame(np.round((x - x.min(axis=0)) / np.ptp(x, axis=0) * 12)).add_prefix("x")


def measurements(rng: np.random.Generator) -> Table:
    """Ten classes in 2,000 rows, from 200 measurements of 24 factors. 1.5% of labels are random."""
    y = rng.integers(10, size=2000)
    factors = rng.normal(0, 1.6, (10, 24))[y] + rng.normal(size=(len(y), 24))
    y = np.where(rng.random(len(y)) < 0.015, rng.integers(10, size=len(y)), y)
    mixing = rng.normal(size=(24, 200)) / np.arange(1, 25)[:, None] ** 0.5
    return "multiclass", _graded(factors @ mixing + rng.normal(0, 0.3, (len(y), 200))), y


def long_tail(rng: np.random.Generator) -> Table:
    """A count in 6,000 rows: mostly under 3, and up to thousands."""
    x, kind = rng.normal(size=(6000, 10)), rng.integers(8, size=6000)
    log_mean = np.tanh(x[:, :4]) @ [1.2, -1, 0.8, 0.5] + (x[:, 4] > 1) * 1.5
    log_mean += (x[:, 5] > 0) * (x[:, 6] > 0) + np.linspace(-1.5, 1, 8)[kind]
    y = rng.poisson(np.exp(log_mean - 1 + rng.normal(0, 0.8, len(x))))
    frame = pd.DataFrame(x).add_prefix("x").assign(kind=pd.Categorical(kind.astype(str)))
    return "regression", frame, y.astype(float)


def ids(rng: np.random.Generator) -> Table:
    """Whether 24,000 requests are granted, from six IDs. Two sets of three act only together."""
    counts = [1500, 40, 30, 20, 300, 25]
    shares = [1 / np.arange(1, count + 1) for count in counts]
    codes = np.stack([rng.choice(len(p), 24_000, p=p / p.sum()) for p in shares], axis=1)
    log_odds = np.full(len(codes), 1.5)
    for columns, deviation in {(0,): 0.8, (4,): 0.8, (1, 2, 3): 1.5, (2, 4, 5): 1.0}.items():
        cells = np.unique(codes[:, columns], axis=0, return_inverse=True)[1].ravel()
        log_odds += rng.normal(0, deviation, cells.max() + 1)[cells]
    y = (rng.logistic(size=len(codes)) < log_odds).astype(int)
    return "binary", pd.DataFrame(codes).add_prefix("id ").astype(str).astype("category"), y


TABLES: dict[str, Callable[[np.random.Generator], Table]] = {
    one.__name__: one for one in (measurements, long_tail, ids)
}


def run(method: str, table: str, seed: int) -> dict[str, float]:
    """Returns one default fit's test RMSE or log loss."""
    rng = np.random.default_rng(seed)
    task, x, y = TABLES[table](rng)
    parts = np.split(rng.permutation(len(y)), [int(len(y) * 0.64), int(len(y) * 0.8)])
    train, val, test = ((x.iloc[rows], y[rows]) for rows in parts)
    return {"score": peers.score(method, task, peers.fit(method, task, train, val, seed), *test)}


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, default=RESULTS / "hard_tables.jsonl")
    parser.add_argument("--tables", nargs="*", choices=TABLES, default=list(TABLES))
    parser.add_argument("--methods", nargs="+", default=["ours", "CatBoost"])
    parser.add_argument("--seeds", nargs="+", type=int, default=range(3))
    given = parser.parse_args(argv)
    for table, method, seed in itertools.product(given.tables, given.methods, given.seeds):
        key = {"table": table, "method": method, "seed": seed}
        run_once(given.output, key, run, method, table, seed)
    print(pd.DataFrame(read_records(given.output)).pivot_table("score", "table", "method"))


if __name__ == "__main__":
    main()
