"""Runs the README's `model.add` example under Keras's own `fit`, beside the estimator and CatBoost.

    python -m benchmarks.plain_keras [--tables california hmeq] [--variant default] [--noise]

The estimator's and CatBoost's scores are those that `benchmarks.estimators` stored, from the same
rows and seeds. The variant "batch-32" has Keras's default batches, and "stock" is the bare
Sequential after `adapt`. Those two run on the tables of up to 15,000 rows. `--noise` instead adds a
useless column to each table, and runs three seeds.
"""

import itertools
import json
import math
import warnings
from pathlib import Path
from typing import Any

import keras
import numpy as np
import pandas as pd
from sklearn import metrics

import keras_numembed as kne
from benchmarks import peers
from benchmarks.estimators import mean_score, seeds_for
from benchmarks.records import RESULTS, markdown_table, read_records
from benchmarks.runs import make_parser, run_once

NOISE = ("none", "unique IDs", "2,000 random levels")
VARIANTS = ("default", "batch-32", "stock")
SMALL_ROWS = 15_000
HEADS = {
    "regression": (None, "mse"),
    "binary": ("sigmoid", "binary_crossentropy"),
    "multiclass": ("softmax", "sparse_categorical_crossentropy"),
}


def build(schema: kne.Schema) -> keras.Model:
    """Returns the untrained model, with every default."""
    model = keras.Sequential()
    model.add(kne.TableFeatures(schema))
    units = len(schema.classes) if schema.task == "multiclass" else 1
    model.add(kne.TabM(units, activation=HEADS[schema.task][0]))
    if schema.task == "regression":
        model.add(kne.TargetScaling())
    return model


def fit(
    model: keras.Model,
    task: str,
    train: tuple[Any, Any],
    validation: tuple[Any, Any],
    batch_size: int | None = 256,
) -> int:
    """Compiles and fits, with nothing sized for the table. Returns the epochs that it took."""
    model.compile(kne.Muon(), HEADS[task][1])
    stopping = keras.callbacks.EarlyStopping(patience=10, restore_best_weights=True)
    options = {"batch_size": batch_size, "epochs": 100, "callbacks": [stopping], "verbose": 0}
    return len(model.fit(*train, validation_data=validation, **options).epoch)


def with_noise(frame: pd.DataFrame, noise: str, rng: np.random.Generator) -> pd.DataFrame:
    """Returns the frame with one more column of text, which says nothing of the target."""
    if noise == "none":
        return frame
    numbers = rng.integers(2**62 if noise == "unique IDs" else 2000, size=len(frame))
    return frame.assign(noise=[f"n{number}" for number in numbers])


def run(folder: Path, table: str, variant: str, noise: str, seed: int) -> dict[str, float]:
    """Returns the RMSE or the log loss on the validation and the test rows."""
    warnings.filterwarnings("ignore", "Columns", UserWarning)
    data, rng = kne.datasets.load(table, folder, as_frame=True), np.random.default_rng(seed)
    splits = [(with_noise(x, noise, rng), y) for x, y in (data.train, data.val, data.test)]
    keras.utils.set_random_seed(seed)
    schema = kne.Schema.infer(*splits[0], task=data.task)
    model = build(schema)
    if variant == "stock":
        splits = [
            (schema.transform(x), np.searchsorted(schema.classes, y) if schema.classes else y)
            for x, y in splits
        ]
        kne.adapt(model, *splits[0])
    else:
        model = kne.TableModel.wrap(model)
    train, validation, test = splits
    epochs = fit(model, data.task, train, validation, None if variant == "batch-32" else 256)

    def score(x: Any, y: Any) -> float:
        predicted = model.predict(x, batch_size=1024, verbose=0)
        if data.task == "regression":
            return float(metrics.root_mean_squared_error(y, predicted))
        labels = range(len(schema.classes)) if variant == "stock" else schema.classes
        return float(metrics.log_loss(y, predicted, labels=list(labels)))

    return {"validation": score(*validation), "score": score(*test), "epochs": epochs}


def report(records: list[dict[str, Any]], index: dict[str, Any]) -> str:
    """Returns the table of scores, over the seeds that the estimator ran with."""
    others = [r for r in read_records(RESULTS / "estimators.jsonl") if r["split"] == "test"]
    rows, ratios = [], []
    for table in index:
        seeds = _seeds(index[table])
        own = [r["score"] for r in records if r["table"] == table and r["seed"] in seeds]
        if own:
            rivals = [mean_score(others, index, table, method) for method in ("ours", "CatBoost")]
            ratios.append(np.mean(own) / np.array(rivals))
            scores = map(peers.show, (np.mean(own), *rivals))
            rows.append([table, *scores, *(f"{ratio - 1:+.1%}" for ratio in ratios[-1])])
    header = ["table", "plain `fit`", "estimator", "CatBoost", "against it", "against CatBoost"]
    of_estimator, of_catboost = np.nanmedian(ratios, axis=0)
    wins = sum(ratio[1] < 1 for ratio in ratios)
    return (
        f"{markdown_table(header, rows)}\n\nIt beats CatBoost on {wins} of {len(ratios)} tables. "
        f"Its median error is {of_catboost:.3f} of CatBoost's and {of_estimator:.3f} of the "
        "estimator's."
    )


def report_variant(records: list[dict[str, Any]], variant: str) -> str:
    """Returns a variant's test error over the default's, for each table."""
    means = pd.DataFrame(records).pivot_table("score", "table", "variant")
    ratios = (means[variant] / means["default"]).dropna().sort_values()
    rows = [[table, f"{ratio - 1:+.1%}"] for table, ratio in ratios.items()]
    return f"{markdown_table(['table', variant], rows)}\n\nThe median is {ratios.median():.3f}."


def report_noise(records: list[dict[str, Any]], tables: list[str]) -> str:
    """Returns how far each useless column raises the mean test error."""
    means = pd.DataFrame(records).pivot_table("score", "table", "noise").loc[tables]
    rises = means[list(NOISE[1:])].div(means["none"], axis=0) - 1
    rows = [[table, *(f"{rise:+.1%}" for rise in row)] for table, row in rises.iterrows()]
    return markdown_table(["table", *NOISE[1:]], rows)


def _rows(entry: dict[str, Any]) -> float:
    return entry.get("sizes", {}).get("train", math.inf)


def _seeds(entry: dict[str, Any]) -> range:
    return seeds_for(_rows(entry))


def main(argv: list[str] | None = None) -> None:
    parser = make_parser(__doc__, "plain_keras")
    parser.add_argument("--tables", nargs="*", help="by default, all but those with an exposure")
    parser.add_argument("--noise", action="store_true", help="by default on california and hmeq")
    parser.add_argument("--variant", choices=VARIANTS, default="default")
    arguments = parser.parse_args(argv)
    index = json.loads((arguments.data / "index.json").read_bytes())
    tables, variant = arguments.tables, arguments.variant
    if tables is None and arguments.noise:
        tables = ["california", "hmeq"]
    elif tables is None:
        tables = [table for table in index if "exposure" not in index[table]]
        tables = [one for one in tables if variant == "default" or _rows(index[one]) <= SMALL_ROWS]
    for table in tables:
        jobs = (NOISE, range(3)) if arguments.noise else (NOISE[:1], _seeds(index[table]))
        for noise, seed in itertools.product(*jobs):
            key = {"table": table, "variant": variant, "noise": noise, "seed": seed}
            run_once(arguments.output, key, run, arguments.data, table, variant, noise, seed)
    records = read_records(arguments.output)
    own = [record for record in records if record["variant"] == variant]
    if arguments.noise:
        print(report_noise(own, tables))
    elif variant == "default":
        print(report([record for record in own if record["noise"] == "none"], index))
    else:
        print(report_variant([record for record in records if record["noise"] == "none"], variant))


if __name__ == "__main__":
    main()
