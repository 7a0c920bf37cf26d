"""Exports each builder's default model, and times one row in each runtime.

python -m benchmarks.serving [--output FILE]
"""

import argparse
import json
import subprocess
import sys
import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import keras
import numpy as np
import pandas as pd

import keras_numembed as kne
from benchmarks import paper, runtimes
from benchmarks.records import markdown_table, replace_records
from keras_numembed.models.export.saved_model import plain_name


def export(model: keras.Model, x: Any, folder: Path, formats: Iterable[str]) -> np.ndarray:
    """Writes the files that `runtimes` reads, and returns Keras's own predictions."""
    expected = model.predict_on_batch(x)
    np.savez(folder / f"{model.name}.npz", **(x if isinstance(x, dict) else {"numerical": x}))
    for name in formats:
        model.export(str(folder / f"{model.name}{runtimes.FILES[name]}"), name, verbose=False)
    return expected


def export_table(
    model: Any, frame: Any, stem: Path, formats: Iterable[str], **options: Any
) -> None:
    """Writes the files for a model with a schema or an estimator, and a frame as their inputs."""
    columns = {}
    for column in (getattr(model, "schema_", None) or model.schema).columns:
        values = frame[column.name]
        if column.kind == "category":
            values = values.astype(object).fillna("").astype(str)
        elif column.kind == "date":
            values = (values - pd.Timestamp(0)).dt.total_seconds()
        columns[column.name] = values.to_numpy(str if column.kind == "category" else float)
    for name in formats:
        path = f"{stem}{runtimes.FILES[name]}"
        model.export(path, name, **options)
        rename = str if name == "onnx" else plain_name
        np.savez(f"{path}.npz", **{rename(key): values for key, values in columns.items()})


def run_files(folder: Path, calls: int = 0) -> dict[str, float]:
    """Runs every exported file in a new process, and returns the microseconds for one row."""
    command = [sys.executable, runtimes.__file__, str(folder), "--calls", str(calls)]
    return json.loads(subprocess.check_output(command, text=True).splitlines()[-1])


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--output", type=Path, help="a file for the records")
    arguments = parser.parse_args(argv)
    x, y = (part[:2000].copy() for part in kne.datasets.load("synthetic").train)
    x[1::7, 0] = np.nan
    records = []
    with tempfile.TemporaryDirectory() as directory:
        folder, expected = Path(directory), {}
        for build in paper.BUILDERS.values():
            model = build(8)
            kne.train(model, x, y, epochs=1, verbose=0)
            expected[model.name] = export(model, x[:64], folder, runtimes.FILES)
        times = run_files(folder, calls=500)
        for name, outputs in expected.items():
            files = {kind: f"{name}{suffix}" for kind, suffix in runtimes.FILES.items()}
            error = max(abs(np.load(folder / f"{f}.npy") - outputs).max() for f in files.values())
            microseconds = {kind: round(times[file]) for kind, file in files.items()}
            records.append({"model": name, **microseconds, "error": float(f"{error:.1e}")})
    replace_records(arguments.output, {}, records)
    print(markdown_table(list(records[0]), [list(record.values()) for record in records]))


if __name__ == "__main__":
    main()
