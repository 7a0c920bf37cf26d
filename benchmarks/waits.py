"""How long a user waits: for the first epoch, a small fit, or a million predictions.

    python benchmarks/waits.py --data FOLDER [--output FILE]

Each is measured in a new process, after the imports.
"""

import argparse
import json
import multiprocessing
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import keras

import keras_numembed as kne


def seconds(folder: Path, work: str) -> float:
    """Times one piece of work on california."""
    data = kne.datasets.load("california", folder, as_frame=True)
    (x, y), (x_val, y_val) = data.train, data.val
    regressor = kne.NumEmbedRegressor(random_state=0, verbose=0)
    if work == "predict":
        regressor.set_params(max_steps=64).fit(x, y, X_val=x_val, y_val=y_val)
        million = x.sample(1_000_000, replace=True, random_state=0)
        start = time.perf_counter()
        regressor.predict(million)
    elif work == "fit":  # On a thousand rows, of which 200 validate.
        start = time.perf_counter()
        regressor.fit(x[:800], y[:800], X_val=x_val[:200], y_val=y_val[:200])
    else:
        sizes = {"num_members": 8, "block_dim": 256} if work == "tabm" else {}
        model = getattr(kne, f"build_{work}")(8, **sizes)
        start = time.perf_counter()
        kne.train(model, x, y, validation_data=data.val, epochs=1, verbose=0)
    return round(time.perf_counter() - start, 1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="a folder of tables")
    parser.add_argument("--output", type=Path, help="a file to add the record to")
    arguments = parser.parse_args()
    record: dict[str, object] = {"version": kne.__version__, "backend": keras.backend.backend()}
    for work in ("mlp", "tabm", "fit", "predict"):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            record[work] = pool.submit(seconds, arguments.data, work).result()
        print(work, record[work], flush=True)
    if arguments.output:
        with arguments.output.open("a") as file:
            print(json.dumps(record), file=file)


if __name__ == "__main__":
    main()
