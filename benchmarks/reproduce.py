"""Trains the paper's models with its tuned hyperparameters, and prints ours beside its scores.

    python -m benchmarks.reproduce --tables california --models MLP MLP-T-LR --seeds 3

Each run is stored as it ends, and a stored run is not repeated. With no `--tables`, it prints
what is stored. A table and model with no published configuration uses the one in `--configs`,
or else the package's defaults.
"""

import argparse
import itertools
import time
from pathlib import Path
from typing import Any

import keras
import numpy as np

import keras_numembed as kne
from benchmarks import paper
from benchmarks.records import (
    RESULTS,
    append_record,
    environment,
    is_stored,
    markdown_table,
    read_records,
)

ENSEMBLE_SIZE = 5


def run(arguments: argparse.Namespace, configs: dict[tuple[str, str], dict[str, Any]]) -> None:
    """Makes the runs that the file does not yet hold."""
    for table in arguments.tables:
        raw = kne.datasets.load(table, arguments.data)
        for model, seed in itertools.product(arguments.models, range(arguments.seeds)):
            options = configs.get((table, model), {}).get("hyperparameters", {})
            key = {"table": table, "model": model, "seed": seed, "epoch_limit": arguments.epochs}
            key["hyperparameters"] = options
            predictions_file = arguments.output.with_suffix("") / table / model / f"{seed}.npy"
            if is_stored(arguments.output, key):
                continue
            start = time.perf_counter()
            _, predictions, epochs = paper.fit_and_predict(
                model, options, paper.prepare(raw, seed), seed, epochs=arguments.epochs
            )
            predictions_file.parent.mkdir(parents=True, exist_ok=True)
            np.save(predictions_file, predictions)
            record = {**key, "task": raw.task, "epochs": epochs, **environment()}
            record["score"] = paper.score(raw.task, raw.test[1], predictions)
            # Each seed has its own normalising noise, so an ensemble averages stored predictions.
            group = [predictions_file.with_stem(str(seed - i)) for i in range(ENSEMBLE_SIZE)]
            if (seed + 1) % ENSEMBLE_SIZE == 0 and all(file.exists() for file in group):
                mean = np.mean([np.load(file) for file in group], axis=0)
                record["ensemble_score"] = paper.score(raw.task, raw.test[1], mean)
            append_record(arguments.output, record)
            seconds = time.perf_counter() - start
            print(
                f"{table} {model} seed {seed}: {record['score']:.6g} ({seconds:.0f} s)", flush=True
            )
            keras.utils.clear_session()


def report(records: list[dict[str, Any]], configs: dict[tuple[str, str], dict[str, Any]]) -> str:
    """Returns the table of our mean test scores beside the published ones."""
    groups: dict[tuple[str, str], list[dict[str, Any]]] = {}
    for record in records:
        key = record["table"], record["model"]
        if record["hyperparameters"] == configs.get(key, {}).get("hyperparameters", {}):
            groups.setdefault(key, []).append(record)
    rows = []
    for (table, model), runs in sorted(groups.items()):
        published = configs.get((table, model), {})
        sign = -1 if runs[0]["task"] == "regression" else 1
        for label, ours, theirs in (
            (model, "score", "mean"),
            (f"{model}, ensemble of {ENSEMBLE_SIZE}", "ensemble_score", "ensemble_mean"),
        ):
            if not (scores := [record[ours] for record in runs if ours in record]):
                continue
            mean, comparison = float(np.mean(scores)), ["", "", ""]
            if theirs in published:
                lead = sign * (mean - published[theirs]) / published["std"]
                target = f"{_number(published[theirs])} ± {_number(published['std'])}"
                comparison = [target, f"{lead:+.1f}", "yes" if lead >= -2 else "**no**"]
            metric = "RMSE" if sign < 0 else "accuracy"
            rows.append([table, label, metric, len(scores), _number(mean), *comparison])
    header = ["table", "model", "score", "runs", "ours", "paper", "our lead in std", "within 2 std"]
    return markdown_table(header, rows)


def _number(value: float) -> str:
    return f"{value:.0f}" if value > 100 else f"{value:.4f}"


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--tables", nargs="+", default=[], help="names for `datasets.load`")
    parser.add_argument("--models", nargs="+", default=["MLP", "MLP-T-LR", "MLP-PLR"])
    parser.add_argument("--seeds", type=int, default=3, help="runs seeds 0 to SEEDS - 1")
    parser.add_argument("--data", help="the folder of tables; by default KERAS_NUMEMBED_DATA")
    parser.add_argument("--configs", type=Path, help="more rows, laid out as published.jsonl")
    parser.add_argument("--epochs", type=int, help="a limit for a trial run, reported apart")
    parser.add_argument("--output", type=Path, default=RESULTS / "reproduction.jsonl")
    arguments = parser.parse_args(argv)
    configs = paper.read_configs()
    if arguments.configs:
        if not arguments.configs.is_file():
            parser.error(f"{arguments.configs} is not a file")
        configs |= paper.read_configs(arguments.configs)
    run(arguments, configs)
    records = read_records(arguments.output)
    print(report([r for r in records if r["epoch_limit"] == arguments.epochs], configs))


if __name__ == "__main__":
    main()
