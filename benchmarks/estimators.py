"""Runs our estimators and their peers, each with its defaults.

    python -m benchmarks.estimators [--tables california adult] [--split test | val]

All train on a table's training rows and stop early on its validation rows, with three seeds under
7,000 rows. Each fit has a process of its own, and is stored as it ends. Choose settings with
`--split val` only. Where CatBoost was not run, the score in the folder's index stands for it.
RealMLP needs `pytabkit`. The peak memory needs Linux.
"""

import json
import time
from pathlib import Path
from typing import Any

import numpy as np

import keras_numembed as kne
from benchmarks import peers
from benchmarks.peak_memory import megabytes
from benchmarks.records import markdown_table, read_records
from benchmarks.runs import make_parser, run_once

METHODS = ("ours", "CatBoost", "HistGradientBoosting", "RealMLP")
_REALMLP_MAX_ROWS = 100_000  # Beyond, it takes well over ten minutes on two cores.


def seeds_for(rows: float) -> range:
    """A small table's score moves with the seed."""
    return range(3 if rows < 7000 else 1)


def run(
    method: str, folder: Path, table: str, split: str, seed: int, is_timed: bool
) -> dict[str, float]:
    """Returns one fit's score, seconds and peak memory, less the libraries' unused pages."""
    data = kne.datasets.load(table, folder, as_frame=True)
    start = time.perf_counter()
    model = peers.fit(method, data.task, data.train, data.val, seed)
    record = {"seconds": round(time.perf_counter() - start, 1)} if is_timed else {}
    record["score"] = peers.score(method, data.task, model, *getattr(data, split))
    return record | {"megabytes": round(megabytes("VmHWM"))}


def mean_score(
    records: list[dict[str, Any]], index: dict[str, Any], table: str, method: str
) -> float:
    """Returns the mean over the seeds of one split's records, or else CatBoost's in the index."""
    scores = [r["score"] for r in records if (r["table"], r["method"]) == (table, method)]
    if scores:
        return float(np.mean(scores))
    is_indexed = (method, records[0]["split"]) == ("CatBoost", "test")
    stored = index[table].get("catboost_default", {}) if is_indexed else {}
    return stored.get("rmse", stored.get("log_loss", np.nan))


def _show_seconds(runs: list[dict[str, Any]]) -> str:
    seconds = [run["seconds"] for run in runs if "seconds" in run]
    return f"{np.mean(seconds):.{int(np.mean(seconds) < 1)}f}" if seconds else "-"


def report(records: list[dict[str, Any]], index: dict[str, Any]) -> str:
    """Returns the table of scores and times."""
    methods = [m for m in METHODS if m in METHODS[:2] or any(r["method"] == m for r in records)]
    rows, ratios = [], []
    for table in (name for name in index if any(r["table"] == name for r in records)):
        own = [[r for r in records if (r["table"], r["method"]) == (table, m)] for m in methods]
        scores = [mean_score(records, index, table, method) for method in methods]
        ratios.append(scores[0] / scores[1])
        rows.append(
            [
                table,
                f"{index[table]['sizes']['train']:,}" if "sizes" in index[table] else "",
                *map(peers.show, scores),
                f"{ratios[-1] - 1:+.1%}",
                "/".join(_show_seconds(runs) for runs in own),
                max((r["megabytes"] for r in own[0]), default=""),
            ]
        )
    header = ["table", "rows", *methods, "against CatBoost", "seconds", "our MB"]
    wins = f"{np.less(ratios, 1).sum()} wins of {len(ratios)}, median {np.nanmedian(ratios):.3f}"
    return f"{markdown_table(header, rows)}\n\n{wins}"


def main(argv: list[str] | None = None) -> None:
    parser = make_parser(__doc__, "estimators")
    parser.add_argument("--tables", nargs="*", help="by default, all but those with an exposure")
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=METHODS[:3])
    parser.add_argument("--split", choices=["test", "val"], default="test")
    parser.add_argument("--untimed", action="store_true", help="for runs beside other work")
    arguments = parser.parse_args(argv)
    index = json.loads((arguments.data / "index.json").read_bytes())
    every = [table for table in index if "exposure" not in index[table]]
    for table in every if arguments.tables is None else arguments.tables:
        rows = index[table].get("sizes", {}).get("train", np.nan)
        for method in arguments.methods:
            if method == "RealMLP" and rows > _REALMLP_MAX_ROWS:
                continue
            for seed in seeds_for(rows):
                key = {"table": table, "method": method, "split": arguments.split, "seed": seed}
                job = method, arguments.data, table, arguments.split, seed, not arguments.untimed
                run_once(arguments.output, key, run, *job)
    records = [r for r in read_records(arguments.output) if r["split"] == arguments.split]
    print(report(records, index))


if __name__ == "__main__":
    main()
