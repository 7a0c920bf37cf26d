"""What each part of the recipe is worth: the validation error without it, seed 0.

python -m benchmarks.ablation [--tables concrete hmeq]
"""

from pathlib import Path
from typing import Any
from unittest import mock

import keras
import numpy as np

import keras_numembed as kne
from benchmarks import peers
from benchmarks.records import markdown_table, read_records
from benchmarks.runs import make_parser, run_once
from keras_numembed.layers.blocks import detail_gate
from keras_numembed.training import muon

TABLES = ("concrete", "saratoga", "vehicle", "hmeq")
OPTIONS: dict[str, dict[str, Any]] = {
    "the recipe": {},
    "AdamW for Muon": {},
    "fine frequencies for every feature": {},
    "no fine frequencies": {"fine_sigma": None},
    "no linear term": {"backbone_options": {"linear_term": False}},
    "dropout in every block": {"backbone_options": {"dropout_blocks": None}},
    "no blend": {"backbone_options": {"blend": False}},
    "one member": {"backbone_options": {"num_members": 1}},
}
PATCHES: dict[str, Any] = {
    "AdamW for Muon": (muon, "_MIN_SIDE", np.inf),
    "fine frequencies for every feature": (detail_gate, "_SHRINK", 1.0),
}


def run(folder: Path, table: str, change: str) -> dict[str, float]:
    """Returns the RMSE or the log loss on the validation rows, to which the blend is fitted."""
    data = kne.datasets.load(table, folder, as_frame=True)
    if change in PATCHES:
        mock.patch.object(*PATCHES[change]).start()
    keras.utils.set_random_seed(0)
    recipe = kne.Recipe(**OPTIONS[change])
    model = recipe.build(kne.Schema.infer(*data.train, task=data.task))
    recipe.train(model, *data.train, validation_data=data.val, verbose=0)
    return {"score": peers.score_model(data.task, model, *data.val)}


def main(argv: list[str] | None = None) -> None:
    parser = make_parser(__doc__, "ablation")
    parser.add_argument("--tables", nargs="*", default=TABLES)
    arguments = parser.parse_args(argv)
    for table in arguments.tables:
        for change in OPTIONS:
            key = {"table": table, "change": change}
            run_once(arguments.output, key, run, arguments.data, table, change)
    scores = {(r["change"], r["table"]): r["score"] for r in read_records(arguments.output)}
    rows = []
    for change in list(OPTIONS)[1:]:
        logs = [np.log(scores[change, t] / scores["the recipe", t]) for t in arguments.tables]
        rows.append([change, *(f"{np.expm1(one):+.1%}" for one in (*logs, np.mean(logs)))])
    print(markdown_table(["change", *arguments.tables, "mean"], rows))


if __name__ == "__main__":
    main()
