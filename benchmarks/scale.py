"""Adapts on a sorted stream that is larger than the memory it may use. It needs Linux.

    python -m benchmarks.scale [--rows 50000000] [--output FILE]

Each of the 16 features rises through the stream, which is the worst order for a sample. The time
includes making the batches. Each run has a process of its own.
"""

import argparse
import multiprocessing
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import keras
import numpy as np

import keras_numembed as kne
from benchmarks.peak_memory import extra_memory
from benchmarks.records import markdown_table, replace_records

FEATURES, BATCH, BINS = 16, 50_000, 48
SCALES = np.arange(1, FEATURES + 1, dtype=np.float32)
SUBJECTS = ("quantile bins", "tree bins", "QuantileNormalization", "a whole MLP-T-LR")


def stream(rows: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yields (x, y), in which a feature is its scale times the square of the row's rank."""
    for start in range(0, rows, BATCH):
        rank = (np.arange(start, min(start + BATCH, rows)) / (rows - 1)).astype(np.float32)
        yield rank[:, None] ** 2 * SCALES, np.sin(20 * rank)


def adapt(subject: str, rows: int) -> dict[str, Any]:
    """Returns the record of one `adapt`."""
    if subject.endswith("bins"):
        layer = kne.PiecewiseLinearEncoding(BINS, strategy=subject.split()[0])
    elif subject == "QuantileNormalization":
        layer = kne.QuantileNormalization()
    else:
        layer = kne.build_mlp(FEATURES, embedding="T-LR")

    def run(count: int) -> None:
        if isinstance(layer, keras.Model):
            kne.adapt(layer, stream(count), verbose=0)
        else:
            layer.adapt(stream(count), verbose=0)

    run(1000)  # Loads the backend.
    start = time.perf_counter()
    megabytes = extra_memory(lambda: run(rows))
    record = {"subject": subject, "rows": rows, "seconds": round(time.perf_counter() - start, 1)}
    record |= {"megabytes": round(megabytes), "rank_error": ""}
    if subject == "quantile bins":
        ranks = np.sqrt(np.transpose(layer.get_bin_edges()) / SCALES)
        record["rank_error"] = round(abs(ranks.T - np.linspace(0, 1, BINS + 1)).max(), 5)
    return record


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=50_000_000)
    parser.add_argument("--output", type=Path, help="a file for the records")
    arguments = parser.parse_args(argv)
    records = []
    for subject in SUBJECTS:
        for rows in (arguments.rows // 100, arguments.rows // 10, arguments.rows):
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
                records.append(pool.submit(adapt, subject, rows).result())
    replace_records(arguments.output, {}, records)
    print(markdown_table(list(records[0]), [list(record.values()) for record in records]))


if __name__ == "__main__":
    main()
