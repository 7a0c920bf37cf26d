"""What each part of the recipe is worth: the error without it, on the tables that it is meant for.

    python -m benchmarks.ablation [--tables concrete vehicle]

Each of three seeds splits a table's rows anew, leaving out its test rows: up to 1,500 to train on,
a quarter as many to stop and calibrate on, and the rest to score. A table such as "concrete+junk"
is a real one that has been made harder, in one of the ways of `HARDER`. With "+beyond", the scored
rows lie beyond all others along the number that y follows most.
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
from keras_numembed.models import starting
from keras_numembed.tabular.statistics import detail_gate
from keras_numembed.training import muon, recipe

Pair = tuple[pd.DataFrame, np.ndarray]
GENERAL = ("concrete", "saratoga", "california", "vehicle", "hmeq")
WEAK = ("credit_g", "saratoga", "hmeq", "churn+rare", "california+noise")
BEYOND = ("saratoga+beyond", "concrete+beyond", "diamonds+beyond", "king_county+beyond")
SEEDS = range(3)
_MAX_TRAINING_ROWS = 1500


def with_junk(x: pd.DataFrame, y: np.ndarray, rng: np.random.Generator) -> Pair:
    """Adds 100 useless numbers."""
    return x.join(pd.DataFrame(rng.normal(size=(len(x), 100))).add_prefix("junk ")), y


def with_rare_class(x: pd.DataFrame, y: np.ndarray, rng: np.random.Generator) -> Pair:
    """Thins the smaller class out to about 5%."""
    classes, counts = np.unique(y, return_counts=True)
    kept = (y != classes[counts.argmin()]) | (rng.random(len(y)) < 0.05 * max(counts) / min(counts))
    return x[kept], y[kept]


def with_noise(x: pd.DataFrame, y: np.ndarray, rng: np.random.Generator) -> Pair:
    """Gives half of the rows another row's target."""
    return x, np.where(rng.random(len(y)) < 0.5, rng.permutation(y), y)


HARDER = {"junk": with_junk, "rare": with_rare_class, "noise": with_noise}


class Change(NamedTuple):
    """The recipe without one part."""

    backbone_options: Mapping[str, Any] | None = None
    patch: tuple[Any, str, Any] | None = None
    tables: tuple[str, ...] = GENERAL


CHANGES = {
    "one member": Change({"num_members": 1}),
    "AdamW for Muon": Change(patch=(muon, "MIN_SIDE", np.inf)),
    "no calibration": Change(
        {"blend": False}, tables=("vehicle", "hmeq", "credit_g", "cnae9", "letter", "gesture")
    ),
    "no label smoothing": Change(
        patch=(recipe, "default_label_smoothing", lambda _: 0), tables=("vehicle", "measurements")
    ),
    "no log link": Change({"target_link": "identity"}, tables=("long_tail",)),
    "no feature dropout": Change({"feature_dropout": False}, tables=WEAK),
    "no base rates": Change(
        patch=(starting, "start_at_base_rates", lambda *_: None),
        tables=("churn+rare", "adult+rare"),
    ),
    "no gate on high frequencies": Change(patch=(detail_gate, "_SHRINK", 1.0), tables=WEAK),
    "no linear term": Change({"linear_term": False}, tables=("saratoga", "concrete", "house")),
    "no linear term, beyond the training rows": Change({"linear_term": False}, tables=BEYOND),
    "no relevance": Change({"relevance": False}, tables=("concrete+junk", "hmeq+junk", "cnae9")),
}
TABLES = tuple(dict.fromkeys(table for change in CHANGES.values() for table in change.tables))


def load(folder: Path, table: str, rng: np.random.Generator) -> hard_tables.Table:
    """Returns a simulated table, or a stored one's training and validation rows."""
    if table in hard_tables.TABLES:
        return hard_tables.TABLES[table](rng)
    name, _, way = table.partition("+")
    data = kne.datasets.load(name, folder, as_frame=True)
    x, y = (pd.concat(parts, ignore_index=True) for parts in zip(data.train, data.val, strict=True))
    return data.task, *(HARDER[way](x, y.to_numpy(), rng) if way in HARDER else (x, y.to_numpy()))


def split(
    x: pd.DataFrame, y: np.ndarray, rng: np.random.Generator, is_beyond: bool
) -> list[np.ndarray]:
    """Returns the numbers of the training, the validation and the scored rows."""
    size, order = min(int(len(y) * 0.6), _MAX_TRAINING_ROWS), rng.permutation(len(y))
    if not is_beyond:
        return np.split(order, [size, size + size // 4])
    leading = x[x.select_dtypes("number").corrwith(pd.Series(y)).abs().idxmax()]
    is_scored = (leading > leading.quantile(0.9)).to_numpy()[order]
    return [*np.split(order[~is_scored], [size, size + size // 4])[:2], order[is_scored]]


def run(folder: Path, table: str, name: str, seed: int) -> dict[str, float]:
    """Returns the RMSE or the log loss."""
    warnings.simplefilter("ignore", UserWarning)
    rng, change = np.random.default_rng([1, seed]), CHANGES.get(name, Change())
    task, x, y = load(folder, table, rng)
    parts = split(x, y, rng, table.endswith("+beyond"))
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
        for name in ("the recipe", *(one for one in CHANGES if table in CHANGES[one].tables)):
            for seed in SEEDS:
                key = {"table": table, "change": name, "seed": seed}
                run_once(arguments.output, key, run, arguments.data, table, name, seed)
    print(report(read_records(arguments.output)))


if __name__ == "__main__":
    main()
