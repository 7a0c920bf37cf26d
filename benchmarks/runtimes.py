"""Runs exported files in their own runtimes, with this package blocked from being imported.

    python benchmarks/runtimes.py FOLDER [--calls N]

For each model file in the folder it reads `<name>.npz`, the inputs, and writes `<file>.npy`, the
outputs. With `--calls`, it prints the median microseconds for one row as JSON.
"""

import argparse
import json
import sys
import timeit
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

FILES = {"tf_saved_model": ".saved", "onnx": ".onnx", "litert": ".tflite"}
"""Each format of `model.export`, and the suffix by which this script knows it."""


def open_file(path: Path) -> Callable[[dict[str, np.ndarray]], Any]:
    """Returns a function from the named inputs to the output."""
    if path.suffix == ".onnx":
        import onnxruntime

        session = onnxruntime.InferenceSession(path)
        return lambda inputs: session.run(None, inputs)[0]
    if path.suffix == ".tflite":
        from ai_edge_litert.interpreter import Interpreter

        runner = Interpreter(str(path)).get_signature_runner()
        return lambda inputs: runner(**inputs).popitem()[1]
    import tensorflow as tf

    model = tf.saved_model.load(path)
    return lambda inputs: model.serve(inputs if len(inputs) > 1 else inputs["numerical"]).numpy()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--calls", type=int, default=0)
    arguments = parser.parse_args()
    sys.modules["keras_numembed"] = None
    times = {}
    for path in sorted(arguments.folder.iterdir()):
        if path.suffix in FILES.values():
            run, inputs = open_file(path), dict(np.load(path.with_suffix(".npz")))
            np.save(f"{path}.npy", run(inputs))
            if arguments.calls:
                row = {name: part[:1] for name, part in inputs.items()}
                seconds = timeit.repeat(lambda: run(row), number=1, repeat=arguments.calls)  # noqa: B023
                times[path.name] = float(np.median(seconds)) * 1e6
    print(json.dumps(times))


if __name__ == "__main__":
    main()
