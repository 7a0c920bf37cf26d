"""Searches around the recipe and in packs, on a clock, and scores the result on the test rows.

    python -m benchmarks.search --directory FOLDER [--tables california] [--minutes 4]

A search resumes from its folder. `benchmarks.estimators` gives the untuned scores beside it.
"""

import itertools
import time
from pathlib import Path
from typing import Any

import numpy as np

import keras_numembed as kne
from benchmarks import peers
from benchmarks.records import RESULTS, append_record, markdown_table, read_records
from benchmarks.runs import make_parser, run_once

SPACES = ("recipe", "pack")
TABLES = ("california", "churn", "concrete", "gesture", "hmeq", "king_county")


class TimedTuner(kne.tuning.TPETuner):
    """Stores in the folder when each trial ended."""

    @property
    def times_file(self) -> Path:
        return Path(self.project_dir, "seconds.jsonl")

    def on_trial_end(self, trial: Any) -> None:
        super().on_trial_end(trial)
        append_record(self.times_file, {"trial": trial.trial_id, "seconds": self.clock.spent})


def run(folder: Path, table: str, space: str, minutes: float, directory: Path) -> dict[str, Any]:
    """Returns the ensemble's test score, and that of each trial that was the best so far."""
    data = kne.datasets.load(table, folder, as_frame=True)
    schema = kne.Schema.infer(*data.train, task=data.task)
    hypermodel = kne.tuning.NumEmbedHyperModel(schema, space=space)
    folder_options = {"directory": directory, "project_name": f"{table}_{space}_{minutes:g}"}
    tuner = TimedTuner(hypermodel, time_limit=minutes * 60, seed=0, **folder_options)
    tuner.search(*data.train, validation_data=data.val, verbose=0)
    seconds, start = tuner.clock.spent, time.perf_counter()
    ensemble = kne.tuning.best_ensemble(tuner, *data.val)
    record = {"seconds": round(seconds), "ensemble_seconds": round(time.perf_counter() - start)}
    curve, best = [], np.inf
    for ended in read_records(tuner.times_file):
        trial = tuner.oracle.trials[ended["trial"]]
        if trial.status == "COMPLETED" and trial.score < best:
            score = peers.score_model(data.task, tuner.load_model(trial), *data.test)
            curve, best = [*curve, [round(ended["seconds"]), score]], trial.score
    score = peers.score_model(data.task, ensemble, *data.test)
    finished = sum(trial.status == "COMPLETED" for trial in tuner.oracle.trials.values())
    return record | {"trials": finished, "curve": curve, "score": score}


def untuned_score(table: str) -> float:
    """Returns the stored test score of the estimator with its defaults."""
    key = {"table": table, "method": "ours", "split": "test"}
    runs = [r for r in read_records(RESULTS / "estimators.jsonl") if key.items() <= r.items()]
    return float(np.mean([run["score"] for run in runs])) if runs else np.nan


def report(records: list[dict[str, Any]]) -> str:
    """Returns a row for each table that both spaces have searched for as long."""
    runs = {(one["table"], one["minutes"], one["space"]): one for one in records}
    rows = []
    for table, minutes in sorted({key[:2] for key in runs}):
        pair = [runs[key] for space in SPACES if (key := (table, minutes, space)) in runs]
        if len(pair) == len(SPACES):
            scores = map(peers.show, [untuned_score(table), *(one["score"] for one in pair)])
            rows.append([table, f"{minutes:g}", *scores, *(one["trials"] for one in pair)])
    header = ["table", "minutes", "untuned", *SPACES, *(f"{space}'s trials" for space in SPACES)]
    return markdown_table(header, rows)


def main(argv: list[str] | None = None) -> None:
    parser = make_parser(__doc__, "search")
    parser.add_argument("--directory", type=Path, required=True)
    parser.add_argument("--tables", nargs="*", default=TABLES)
    parser.add_argument("--spaces", nargs="+", choices=SPACES, default=SPACES)
    parser.add_argument("--minutes", type=float, default=4)
    arguments = parser.parse_args(argv)
    for table, space in itertools.product(arguments.tables, arguments.spaces):
        key = {"table": table, "space": space, "minutes": arguments.minutes}
        run_once(arguments.output, key, run, arguments.data, *key.values(), arguments.directory)
    print(report(read_records(arguments.output)))


if __name__ == "__main__":
    main()
