"""How long a user waits: for the first epoch, for a million predictions, or for default fits.

    python benchmarks/waits.py [--data FOLDER] [--output FILE]

It uses only what 0.1.0 offered, so with that release on `PYTHONPATH` it gives the figures to beat.
Each is measured in a new process, after the imports. With a folder, it times an estimator on each
of its first eight tables instead, as `benchmarks.estimators` does.
"""

import argparse
import functools
import json
import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import keras
import numpy as np
import pandas as pd

import keras_numembed as kne


def seconds(work: str) -> float:
    """Times one piece of work on the synthetic table, which has 10,000 rows of 8 features."""
    data = kne.datasets.load("synthetic")
    if work == "predict":
        regressor = kne.NumEmbedRegressor(max_steps=2, verbose=0).fit(*data.train)
        x = np.resize(data.test[0], (1_000_000, 8))
        start = time.perf_counter()
        regressor.predict(x)
    else:
        sizes = {"num_members": 8, "block_dim": 256} if work == "tabm" else {}
        model = getattr(kne, f"build_{work}")(8, **sizes)
        start = time.perf_counter()
        kne.train(model, *data.train, validation_data=data.val, epochs=1, verbose=0)
    return round(time.perf_counter() - start, 1)


def fit_seconds(folder: Path, table: str) -> float:
    """Times a default estimator on one table of a folder."""
    entry = json.loads((folder / "index.json").read_bytes())[table]
    frame = pd.read_csv(
        folder / entry["file"], dtype=dict.fromkeys(entry["categorical"], "category")
    )
    train, val = (
        (rows[entry["numerical"] + entry["categorical"]], rows[entry["target"]])
        for rows in (frame[frame.split == "train"], frame[frame.split == "val"])
    )
    kind = kne.NumEmbedRegressor if entry["task"] == "regression" else kne.NumEmbedClassifier
    start = time.perf_counter()
    kind(random_state=0, verbose=0).fit(*train, validation_data=val)
    return round(time.perf_counter() - start, 1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, help="a file to add the record to")
    parser.add_argument("--data", type=Path, help="a folder of tables")
    arguments = parser.parse_args()
    measure, cases = seconds, ["mlp", "tabm", "predict"]
    if arguments.data:
        measure = functools.partial(fit_seconds, arguments.data)
        cases = list(json.loads((arguments.data / "index.json").read_bytes()))[:8]
    record = {"version": kne.__version__, "backend": keras.backend.backend()}
    for case in cases:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            record[case] = pool.submit(measure, case).result()
        print(case, record[case], flush=True)
    if arguments.output:
        with arguments.output.open("a") as file:
            print(json.dumps(record), file=file)


if __name__ == "__main__":
    main()
