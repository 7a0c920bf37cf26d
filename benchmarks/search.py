"""Runs a TPE search in the default space, and scores its best model on the test rows.

    python -m benchmarks.search --directory FOLDER [--table california] [--trials 25]

The search resumes from its folder. The time is the sum over the trials that finished.
"""

import argparse
import time
from pathlib import Path
from typing import Any

import keras_numembed as kne
from benchmarks import paper
from benchmarks.records import append_record, read_records, replace_records


class TimedTuner(kne.tuning.TPETuner):
    """Stores each trial's seconds in the folder, so that they add up over restarts."""

    @property
    def times_file(self) -> Path:
        return Path(self.project_dir, "seconds.jsonl")

    def pre_create_trial(self) -> None:
        self.started = time.perf_counter()

    def on_trial_end(self, trial: Any) -> None:
        super().on_trial_end(trial)
        append_record(self.times_file, {"seconds": time.perf_counter() - self.started})


def search(table: str, trials: int, directory: Path, epochs: int | None = None) -> dict[str, Any]:
    """Searches over MLPs with PLR, Q-LR and T-LR, prints the trials and returns a record."""
    data = kne.datasets.load(table)
    hypermodel = kne.tuning.NumEmbedHyperModel(
        **data.model_arguments, embedding=["PLR", "Q-LR", "T-LR"]
    )
    tuner = TimedTuner(
        hypermodel, max_trials=trials, seed=0, directory=directory, project_name=table
    )
    tuner.search(*data.train, validation_data=data.val, epochs=epochs, verbose=0)
    (best,) = tuner.oracle.get_best_trials()
    predictions = tuner.get_best_models()[0].predict(data.test[0], batch_size=1024, verbose=0)
    for trial in tuner.oracle.trials.values():
        print(trial.trial_id, trial.status, trial.hyperparameters["embedding"], trial.score)
    return {
        "table": table,
        "trials": len(tuner.oracle.trials),
        "failed": sum(trial.score is None for trial in tuner.oracle.trials.values()),
        "validation_score": best.score,
        "test_score": paper.score(data.task, data.test[1], predictions),
        "hyperparameters": best.hyperparameters.values,
        "seconds": round(sum(record["seconds"] for record in read_records(tuner.times_file))),
    }


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--directory", type=Path, required=True)
    parser.add_argument("--table", default="california")
    parser.add_argument("--trials", type=int, default=25)
    parser.add_argument("--output", type=Path, help="a file for the record")
    arguments = parser.parse_args(argv)
    record = search(arguments.table, arguments.trials, arguments.directory)
    replace_records(arguments.output, {"table": arguments.table}, [record])
    print(record)


if __name__ == "__main__":
    main()
