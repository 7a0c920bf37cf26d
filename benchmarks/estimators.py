"""Runs our estimators, CatBoost and scikit-learn's histogram boosting, each with its defaults.

    python -m benchmarks.estimators [--tables california adult] [--split test | val]

All three train on a table's training rows and stop early on its validation rows. Each fit has a
process of its own, and is stored as it ends. Choose settings with `--split val` only. It reads the
folder in KERAS_NUMEMBED_DATA, and needs Linux for the peak memory.
"""

import argparse
import json
import multiprocessing
import os
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import catboost
import pandas as pd
from sklearn import ensemble, metrics

import keras_numembed as kne
from benchmarks.peak_memory import megabytes
from benchmarks.records import (
    RESULTS,
    append_record,
    environment,
    is_stored,
    markdown_table,
    read_records,
)

METHODS = ("ours", "CatBoost", "HistGradientBoosting")


def read_splits(folder: Path, entry: dict[str, Any]) -> dict[str, tuple[pd.DataFrame, pd.Series]]:
    """Returns each split as a frame with its text and missing values, and a target."""
    frame = pd.read_csv(folder / entry["file"], dtype=dict.fromkeys(entry["categorical"], str))
    columns = entry["numerical"] + entry["categorical"]
    return {name: (rows[columns], rows[entry["target"]]) for name, rows in frame.groupby("split")}


def fit(method: str, entry: dict[str, Any], train: Any, val: Any) -> Any:
    """Returns the fitted model."""
    kind = "Regressor" if entry["task"] == "regression" else "Classifier"
    if method == "ours":
        model = getattr(kne, f"NumEmbed{kind}")(random_state=0, verbose=0)
        return model.fit(*train, validation_data=val)
    if method == "CatBoost":
        model = getattr(catboost, f"CatBoost{kind}")(
            cat_features=entry["categorical"], random_seed=0, verbose=0, allow_writing_files=False
        )
        return model.fit(*train, eval_set=val)
    model = getattr(ensemble, f"HistGradientBoosting{kind}")(
        max_iter=1000,
        early_stopping=True,
        categorical_features=entry["categorical"],
        random_state=0,
    )
    return model.fit(*train, X_val=val[0], y_val=val[1])


def run(method: str, folder: Path, entry: dict[str, Any], split: str) -> dict[str, float]:
    """Returns one fit's scores, seconds and the whole process's peak memory."""
    splits = read_splits(folder, entry)
    if method == "CatBoost":  # It takes no NaN among categories.
        blank = dict.fromkeys(entry["categorical"], "")
        splits = {name: (x.fillna(blank), y) for name, (x, y) in splits.items()}
    start = time.perf_counter()
    model = fit(method, entry, splits["train"], splits["val"])
    record = {"seconds": round(time.perf_counter() - start, 1)}
    x, y = splits[split]
    if entry["task"] == "regression":
        record["score"] = metrics.root_mean_squared_error(y, model.predict(x))
    else:
        record["score"] = metrics.log_loss(y, model.predict_proba(x))
        record["accuracy"] = metrics.accuracy_score(y, model.predict(x))
    return record | {"megabytes": round(megabytes("VmHWM"))}


def report(records: list[dict[str, Any]]) -> str:
    """Returns the table of scores and times."""
    rows = []
    for table in dict.fromkeys(record["table"] for record in records):
        own = {record["method"]: record for record in records if record["table"] == table}
        if set(own) == set(METHODS):
            scores = [own[method]["score"] for method in METHODS]
            rows.append(
                [
                    table,
                    "log loss" if "accuracy" in own["ours"] else "RMSE",
                    *(f"{score:.4f}" if score < 100 else f"{score:,.0f}" for score in scores),
                    f"{scores[0] / scores[1] - 1:+.1%}",
                    " / ".join(f"{own[method]['seconds']:.0f}" for method in METHODS),
                    own["ours"]["megabytes"],
                ]
            )
    return markdown_table(
        ["table", "score", *METHODS, "against CatBoost", "seconds", "our MB"], rows
    )


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tables", nargs="+", help="by default, all in the folder")
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=METHODS)
    parser.add_argument("--split", choices=["test", "val"], default="test")
    parser.add_argument("--data", type=Path, default=os.environ.get("KERAS_NUMEMBED_DATA"))
    parser.add_argument("--output", type=Path, default=RESULTS / "estimators.jsonl")
    arguments = parser.parse_args(argv)
    if arguments.data is None:
        parser.error("give --data, or set KERAS_NUMEMBED_DATA")
    index = json.loads((arguments.data / "index.json").read_bytes())
    for table in arguments.tables or index:
        for method in arguments.methods:
            key = {"table": table, "method": method, "split": arguments.split}
            if not is_stored(arguments.output, key):
                job = method, arguments.data, {"categorical": [], **index[table]}, arguments.split
                with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                    record = key | pool.submit(run, *job).result()
                append_record(arguments.output, record | environment())
                print(record, flush=True)
    print(report([r for r in read_records(arguments.output) if r["split"] == arguments.split]))


if __name__ == "__main__":
    main()
