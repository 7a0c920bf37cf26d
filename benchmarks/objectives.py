"""Counts, intervals and monotone rules beside boosted trees, on test rows and with every default.

python -m benchmarks.objectives [--only counts intervals rules staircase] [--methods ours peer]
"""

import json
import time
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn import metrics

import keras_numembed as kne
from benchmarks import peers
from benchmarks.records import markdown_table, read_records
from benchmarks.runs import make_parser, run_once

LEVELS = [0.05, 0.5, 0.95]
RULES = {
    "hmeq": ["Delinquencies", "Derogatories", "Inquiries"],
    "king_county": ["sqft_living", "grade", "condition"],
    "california": ["MedInc"],
}


def counts(method: str, folder: Path, table: str) -> dict[str, float]:
    """Fits claims for each unit of exposure, weighted by the exposure."""
    entry, data = (
        json.loads((folder / "index.json").read_bytes())[table],
        kne.datasets.load(table, folder, as_frame=True),
    )
    exposure = pd.read_csv(folder / entry["file"])[entry["exposure"]]
    train, val, (x, y, weight) = (
        (x, y / exposure[y.index], exposure[y.index]) for x, y in (data.train, data.val, data.test)
    )
    predicted = peers.fit(method, "regression", train, val, loss="poisson").predict(x)
    deviance = metrics.mean_poisson_deviance(y, predicted, sample_weight=weight)
    return {"deviance": deviance, "total": float(predicted @ weight / (y @ weight))}


def intervals(method: str, folder: Path, table: str) -> dict[str, float]:
    """Returns the mean pinball loss, and the share of rows inside the outer quantiles."""
    data = kne.datasets.load(table, folder, as_frame=True)
    splits, (x, y) = ("regression", data.train, data.val), data.test
    if method == "ours":
        found = peers.fit(method, *splits, loss="quantile").predict_quantiles(x, LEVELS).T
    else:
        loss = f"MultiQuantile:alpha={','.join(map(str, LEVELS))}"
        found = peers.fit(method, *splits, loss_function=loss).predict(peers.prepare(method, x)).T
    losses = [metrics.mean_pinball_loss(y, q, alpha=a) for q, a in zip(found, LEVELS, strict=True)]
    return {"pinball": np.mean(losses), "coverage": np.mean((found[0] <= y) & (y <= found[-1]))}


def rules(method: str, folder: Path, table: str) -> dict[str, float]:
    """Returns the RMSE or the log loss with some columns held to rise."""
    data = kne.datasets.load(table, folder, as_frame=True)
    argument = "monotonic_cst" if method == "ours" else "monotone_constraints"
    given = {argument: dict.fromkeys(RULES[table], 1)}
    start = time.perf_counter()
    model = peers.fit(method, data.task, data.train, data.val, **given)
    seconds = round(time.perf_counter() - start, 1)
    return {"score": peers.score(method, data.task, model, *data.test), "seconds": seconds}


def staircase(method: str, folder: Path, table: str) -> dict[str, float]:
    """Simulates five steps in one feature times a positive wave in another, with noise of 0.1."""
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.uniform(size=(6000, 3)), columns=["rising", "free", "idle"])
    y = np.floor(frame.rising * 5) * (1.5 + np.sin(6 * frame.free)) / 4 + rng.normal(0, 0.1, 6000)
    train, val, test = ((frame.iloc[r], y[r]) for r in np.split(np.arange(6000), [4000, 5000]))
    rule = {"rising": 1} if method == "ours" else None
    model = peers.fit("ours", "regression", train, val, monotonic_cst=rule)
    return {"score": peers.score("ours", "regression", model, *test)}


JOBS: dict[str, Any] = {
    "counts": (counts, "HistGradientBoosting", ["fremtpl2"]),
    "intervals": (intervals, "CatBoost", ["california", "diamonds", "king_county", "concrete"]),
    "rules": (rules, "CatBoost", list(RULES)),
    "staircase": (staircase, "ours with no rule", ["simulated"]),
}


def main(argv: list[str] | None = None) -> None:
    parser = make_parser(__doc__, "objectives")
    parser.add_argument("--only", nargs="+", choices=JOBS, default=list(JOBS))
    parser.add_argument("--methods", nargs="+", choices=["ours", "peer"], default=["ours", "peer"])
    arguments = parser.parse_args(argv)
    for job in arguments.only:
        function, peer, tables = JOBS[job]
        for table in tables:
            for method in (peer if one == "peer" else one for one in arguments.methods):
                key = {"job": job, "table": table, "method": method}
                run_once(arguments.output, key, function, method, arguments.data, table)
        records = [record for record in read_records(arguments.output) if record["job"] == job]
        names = [name for name in records[0] if isinstance(records[0][name], float)]
        rows = [[r["table"], r["method"], *(f"{r[n]:.4g}" for n in names)] for r in records]
        print(markdown_table(["table", "method", *names], sorted(rows)))


if __name__ == "__main__":
    main()
