"""Runs exported files in their own runtimes, with this package blocked from being imported.

    python benchmarks/runtimes.py FOLDER [--calls N]

For each model file in the folder it reads the inputs, `<file>.npz` or else `<name>.npz`, and writes
`<file>.npy`, the outputs. With `--calls`, it prints the median microseconds for one row as JSON.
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
    """Returns a function from the named inputs to the outputs, side by side in order of name."""
    if path.suffix == ".onnx":
        import onnxruntime

        session = onnxruntime.InferenceSession(path)
        names = sorted(output.name for output in session.get_outputs())
        return lambda inputs: np.hstack(session.run(names, inputs))
    if path.suffix == ".tflite":
        from ai_edge_litert.interpreter import Interpreter

        runner = Interpreter(str(path)).get_signature_runner()
        return lambda inputs: runner(**inputs).popitem()[1]
    import tensorflow as tf

    model = tf.saved_model.load(path)

    def serve(inputs: dict[str, np.ndarray]) -> np.ndarray:
        x = inputs["numerical"] if list(inputs) == ["numerical"] else inputs
        return np.hstack(tf.nest.flatten(model.serve(x)))

    return serve


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--calls", type=int, default=0)
    arguments = parser.parse_args()
    sys.modules["keras_numembed"] = None
    times = {}
    for path in sorted(arguments.folder.iterdir()):
        if path.suffix in FILES.values():
            own = Path(f"{path}.npz")
            run, inputs = (
                open_file(path),
                np.load(own if own.exists() else path.with_suffix(".npz")),
            )
            inputs = {k: v.astype(object) if v.dtype.kind == "U" else v for k, v in inputs.items()}
            np.save(f"{path}.npy", run(inputs))
            if arguments.calls:
                row = {name: part[:1] for name, part in inputs.items()}
                seconds = timeit.repeat(lambda: run(row), number=1, repeat=arguments.calls)  # noqa: B023
                times[path.name] = float(np.median(seconds)) * 1e6
    print(json.dumps(times))


if __name__ == "__main__":
    main()
