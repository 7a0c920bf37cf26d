"""`preset="pack"` on a clock, against the default estimator.

    python -m benchmarks.pack [--tables california hmeq] [--minutes 3]

Both train on a table's training rows, choose on its validation rows and have seed 0. The default's
score is read from the fitted pack, which holds the very model that the default estimator trains.
"""

import time
from pathlib import Path
from typing import Any

import numpy as np

import keras_numembed as kne
from benchmarks import peers
from benchmarks.records import markdown_table, read_records
from benchmarks.runs import make_parser, run_once
from keras_numembed.models.ensembling import members_of

TABLES = (
    *("california", "california_messy", "churn", "coil2000", "concrete", "credit_g"),
    *("gesture", "hmeq", "king_county", "letter", "saratoga", "vehicle"),
)


def run(folder: Path, table: str, minutes: float) -> dict[str, Any]:
    """Returns the fit's seconds, and both test scores."""
    data = kne.datasets.load(table, folder, as_frame=True)
    start = time.perf_counter()
    fitted = peers.fit(
        "ours", data.task, data.train, data.val, preset="pack", time_limit=minutes * 60
    )
    return {
        "seconds": round(time.perf_counter() - start),
        "score": peers.score("ours", data.task, fitted, *data.test),
        "default": peers.score_model(data.task, members_of(fitted.table_model_)[0], *data.test),
    }


def report(records: list[dict[str, Any]]) -> str:
    """Returns the table of scores, and their geometric mean."""
    records = sorted(records, key=lambda one: one["score"] / one["default"])
    ratios = np.array([one["score"] / one["default"] for one in records])
    rows = [
        [
            one["table"],
            one["seconds"],
            *map(peers.show, (one["default"], one["score"])),
            f"{ratio - 1:+.1%}",
        ]
        for one, ratio in zip(records, ratios, strict=True)
    ]
    table = markdown_table(["table", "seconds", "default", "pack", "difference"], rows)
    return f"{table}\n\nGeometric mean: {np.expm1(np.log(ratios).mean()):+.1%}"


def main(argv: list[str] | None = None) -> None:
    parser = make_parser(__doc__, "pack")
    parser.add_argument("--tables", nargs="*", default=TABLES)
    parser.add_argument("--minutes", type=float, default=3)
    arguments = parser.parse_args(argv)
    for table in arguments.tables:
        key = {"table": table, "minutes": arguments.minutes}
        run_once(arguments.output, key, run, arguments.data, table, arguments.minutes)
    print(report([r for r in read_records(arguments.output) if r["minutes"] == arguments.minutes]))


if __name__ == "__main__":
    main()
