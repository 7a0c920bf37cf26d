"""Whether it helps to search the kind of embedding for each group of like features.

    python -m benchmarks.kinds [--tables churn hmeq] [--trials 12]

Both searches have the default MLP, the same trials and seed, and vary only the embedding.
"""

import tempfile
from pathlib import Path
from typing import Any

import keras_tuner

import keras_numembed as kne
from benchmarks import peers
from benchmarks.records import markdown_table, read_records
from benchmarks.runs import make_parser, run_once

TABLES = ("churn", "hmeq", "saratoga", "concrete")
KINDS = ["PLR", "Q-LR", "LR"]
FIXED = {"num_layers": 2, "hidden_dim": 128, "dropout": 0.1, "embedding_dim": 16}
FIXED |= {"learning_rate": 3e-3, "weight_decay": 0.0, "ema_momentum": 0.0, "batch_size": 256}


def run(folder: Path, table: str, by_group: bool, trials: int) -> dict[str, Any]:
    """Returns the best trial's kinds, and its validation and test scores."""
    data = kne.datasets.load(table, folder, as_frame=True)
    schema = kne.Schema.infer(*data.train, task=data.task)
    groups = kne.tuning.group_features(schema, data.train[0]) if by_group else None
    hypermodel = kne.tuning.NumEmbedHyperModel(schema, embedding=KINDS, feature_groups=groups)
    fixed = keras_tuner.HyperParameters()
    for name, value in FIXED.items():
        fixed.Fixed(name, value)
    options = {"max_trials": trials, "num_initial_points": trials // 2, "hyperparameters": fixed}
    with tempfile.TemporaryDirectory() as directory:
        tuner = kne.tuning.TPETuner(hypermodel, seed=0, directory=directory, **options)
        tuner.search(*data.train, validation_data=data.val, epochs=100, patience=8, verbose=0)
        (best,), (model,) = tuner.oracle.get_best_trials(), tuner.get_best_models()
    kinds = {name: kind for name, kind in best.hyperparameters.values.items() if kind in KINDS}
    test = peers.score_model(data.task, model, *data.test)
    return {"validation": best.score, "test": test, "kinds": kinds}


def main(argv: list[str] | None = None) -> None:
    parser = make_parser(__doc__, "kinds")
    parser.add_argument("--tables", nargs="*", default=TABLES)
    parser.add_argument("--trials", type=int, default=12)
    arguments = parser.parse_args(argv)
    for table in arguments.tables:
        for by_group in (False, True):
            key = {"table": table, "by_group": by_group, "trials": arguments.trials}
            run_once(arguments.output, key, run, arguments.data, *key.values())
    rows = [
        [r["table"], r["by_group"], peers.show(r["validation"]), peers.show(r["test"])]
        for r in read_records(arguments.output)
    ]
    print(markdown_table(["table", "by group", "validation", "test"], sorted(rows)))


if __name__ == "__main__":
    main()
