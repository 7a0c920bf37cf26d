"""Counts the compilations and the resident memory of a search, after each of ten packs.

KERAS_BACKEND=jax python -m benchmarks.pack_memory [--output FILE]
"""

import argparse
import tempfile
from pathlib import Path
from typing import Any

import keras
import psutil

import keras_numembed as kne
from benchmarks.records import replace_records

PACKS = 10


def count_compilations(model: keras.Model) -> int:
    """Returns how often the training step has been compiled. PyTorch compiles none."""
    cells = [cell.cell_contents for cell in model.train_function.__closure__ or ()]
    if keras.backend.backend() == "jax":
        return sum(one._cache_size() for one in cells if hasattr(one, "_cache_size"))
    steps = [getattr(one, "__wrapped__", one) for one in cells] + cells
    counter = "experimental_get_tracing_count"
    return max((getattr(one, counter)() for one in steps if hasattr(one, counter)), default=0)


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, help="a file for the record")
    record: dict[str, list[int]] = {"megabytes": [], "compilations": []}

    class Watcher(keras.callbacks.Callback):
        def on_train_end(self, logs: Any = None) -> None:
            record["megabytes"].append(psutil.Process().memory_info().rss // 2**20)
            record["compilations"].append(count_compilations(self.model))

    data = kne.datasets.load("synthetic")
    train, validation = ([part[:512] for part in split] for split in (data.train, data.val))
    hypermodel = kne.tuning.NumEmbedHyperModel(kne.Schema.infer(*train), space="pack")
    with tempfile.TemporaryDirectory() as directory:
        tuner = kne.tuning.TPETuner(hypermodel, max_trials=16 * PACKS, seed=0, directory=directory)
        options = {"epochs": 2, "steps_per_epoch": 4, "callbacks": [Watcher()], "verbose": 0}
        tuner.search(*train, validation_data=validation, **options)
    replace_records(parser.parse_args(argv).output, {}, [record])
    print(record)


if __name__ == "__main__":
    main()
