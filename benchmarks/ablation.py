"""What each part of the recipe is worth: the error without it, over eight tables and three seeds.

    python -m benchmarks.ablation [--tables concrete vehicle]

Each seed splits a table's rows anew, leaving out its test rows: 60% to train on, 15% to stop and
calibrate on, and 25% to score. Larger tables are cut to 1,500 rows. A part is dropped only on the
tables where it acts.
"""

import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import keras
import numpy as np
import pandas as pd

import keras_numembed as kne
from benchmarks import hard_tables, peers
from benchmarks.records import markdown_table, read_records
from benchmarks.runs import make_parser, run_once
from keras_numembed.tabular.statistics import detail_gate
from keras_numembed.training import muon, recipe

CLASSES = ("vehicle", "hmeq", "cnae9", "measurements")
TABLES = ("concrete", "saratoga", "california", "long_tail", *CLASSES)
SEEDS = range(3)
_MAX_ROWS = 1500


class Change(NamedTuple):
    """The recipe without one part."""

    backbone_options: Mapping[str, Any] | None = None
    patch: tuple[Any, str, Any] | None = None
    tables: tuple[str, ...] = TABLES


CHANGES = {
    "the recipe": Change(),
    "one member": Change({"num_members": 1}),
    "no linear term": Change({"linear_term": False}),
    "AdamW for Muon": Change(patch=(muon, "_MIN_SIDE", np.inf)),
    "no calibration": Change({"blend": False}),
    "no gate on high frequencies": Change(
        patch=(detail_gate, "_SHRINK", 1.0), tables=("concrete", "saratoga", "california", "hmeq")
    ),
    "no label smoothing": Change(None, (recipe, "default_label_smoothing", lambda _: 0), CLASSES),
    "no relevance": Change({"relevance": False}, tables=("cnae9", "measurements")),
    "no log link": Change({"target_link": "identity"}, tables=("long_tail",)),
}


def load(folder: Path, table: str, rng: np.random.Generator) -> hard_tables.Table:
    """Returns a simulated table, or a stored one's training and validation rows."""
    if table in hard_tables.TABLES:
        return hard_tables.TABLES[table](rng)
    data = kne.datasets.load(table, folder, as_frame=True)
    x, y = (pd.concat(parts) for parts in zip(data.train, data.val, strict=True))
    return data.task, x, y.to_numpy()


def run(folder: Path, table: str, name: str, seed: int) -> dict[str, float]:
    """Returns the RMSE or the log loss."""
    warnings.simplefilter("ignore", UserWarning)
    rng, change = np.random.default_rng([1, seed]), CHANGES[name]
    task, x, y = load(folder, table, rng)
    order = rng.permutation(len(y))[:_MAX_ROWS]
    parts = np.split(order, [int(len(order) * 0.6), int(len(order) * 0.75)])
    train, validation, scored = ((x.iloc[rows], y[rows]) for rows in parts)
    if change.patch:
        mock.patch.object(*change.patch).start()
    keras.utils.set_random_seed(seed)
    changed = kne.Recipe(backbone_options=change.backbone_options)
    model = changed.build(kne.Schema.infer(*train, task=task))
    changed.train(model, *train, validation_data=validation, verbose=0)
    return {"score": peers.score_model(task, model, *scored)}


def report(records: list[dict[str, Any]]) -> str:
    """Returns each change's rise in error: the geometric mean over tables and seeds."""
    logs = np.log(pd.DataFrame(records).pivot_table("score", ["table", "seed"], "change"))
    rises = logs.sub(logs.pop("the recipe"), axis=0).groupby("table").mean()
    rows = [
        [name, f"{np.expm1(rise.mean()):+.1%}", f"{(rise > 0).sum()} of {rise.count()}"]
        for name, rise in rises[rises.mean().sort_values(ascending=False).index].items()
    ]
    return markdown_table(["change", "error", "tables that get worse"], rows)


def main(argv: list[str] | None = None) -> None:
    parser = make_parser(__doc__, "ablation")
    parser.add_argument("--tables", nargs="*", default=TABLES)
    arguments = parser.parse_args(argv)
    for table in arguments.tables:
        for name, change in CHANGES.items():
            for seed in SEEDS if table in change.tables else ():
                key = {"table": table, "change": name, "seed": seed}
                run_once(arguments.output, key, run, arguments.data, table, name, seed)
    print(report(read_records(arguments.output)))


if __name__ == "__main__":
    main()
