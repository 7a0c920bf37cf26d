"""Measures how resident memory grows over many small trials, each of a new shape.

KERAS_BACKEND=jax python -m benchmarks.search_memory [--trials 100] [--xla]

The process that runs the trials, if there is one, counts too.
"""

import argparse
import tempfile
from pathlib import Path
from typing import Any

import keras_tuner
import numpy as np
import psutil

import keras_numembed as kne
from benchmarks.records import replace_records

BASELINE_TRIAL = 5


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=100)
    parser.add_argument("--xla", action="store_true", help="on TensorFlow, as it is on a GPU")
    parser.add_argument("--output", type=Path, help="a file for the record")
    arguments = parser.parse_args(argv)
    if arguments.trials <= BASELINE_TRIAL:
        parser.error(f"--trials must be above {BASELINE_TRIAL}")
    megabytes: list[int] = []

    class Tuner(kne.tuning.TPETuner):
        def on_trial_end(self, trial: Any) -> None:
            super().on_trial_end(trial)
            family = [psutil.Process(), *psutil.Process().children(recursive=True)]
            megabytes.append(sum(one.memory_info().rss for one in family) // 2**20)
            print(f"trial {len(megabytes)}: {trial.status}, {megabytes[-1]} MB", flush=True)

    data = kne.datasets.load("synthetic")
    train, validation = ([part[:512] for part in split] for split in (data.train, data.val))
    hp = keras_tuner.HyperParameters()
    hp.Int("num_layers", 1, 2)
    hp.Int("hidden_dim", 16, 64)
    hypermodel = kne.tuning.NumEmbedHyperModel(8, embedding=["PLR", "Q-LR", "T-LR"])
    with tempfile.TemporaryDirectory() as directory:
        tuner = Tuner(
            hypermodel, max_trials=arguments.trials, hyperparameters=hp, seed=0, directory=directory
        )
        options = {"epochs": 2, "jit_compile": arguments.xla or "auto", "verbose": 0}
        tuner.search(*train, validation_data=validation, **options)
    later = megabytes[BASELINE_TRIAL - 1 :]
    growth = round(float(np.polyfit(range(len(later)), later, 1)[0]), 2)
    replace_records(
        arguments.output,
        {"xla": arguments.xla},
        [{"megabytes": megabytes, "megabytes_a_trial": growth}],
    )
    print(f"Growth after trial {BASELINE_TRIAL}: {growth} MB a trial (target: under 2)")


if __name__ == "__main__":
    main()
