"""How long a user waits: for the first epoch, and for a million predictions.

    python benchmarks/waits.py [--output FILE]

It uses only what 0.1.0 offered, so with that release on `PYTHONPATH` it gives the figures to beat.
Each is measured in a new process, after the imports.
"""

import argparse
import json
import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import keras
import numpy as np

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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, help="a file to add the record to")
    output = parser.parse_args().output
    record = {"version": kne.__version__, "backend": keras.backend.backend()}
    for work in ("mlp", "tabm", "predict"):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            record[work] = pool.submit(seconds, work).result()
    print(record)
    if output:
        with output.open("a") as file:
            print(json.dumps(record), file=file)


if __name__ == "__main__":
    main()
