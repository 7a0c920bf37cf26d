"""A user's own model behind `TableModel.wrap`, served from its exports.

    python -m benchmarks.own_models

It needs TensorFlow, and hmeq and king_county in the data folder.
"""

import tempfile
from pathlib import Path

import keras
import numpy as np

import keras_numembed as kne
from benchmarks import peers, plain_keras, runtimes, serving
from benchmarks.runs import make_parser, run_once

FORMATS = ["tf_saved_model", "onnx"]


def served(folder: Path, table: str) -> dict[str, float]:
    """Returns each export's greatest difference from `predict`, and its time for one record."""
    data = kne.datasets.load(table, folder, as_frame=True)
    keras.utils.set_random_seed(0)
    schema = kne.Schema.infer(*data.train, task=data.task)
    model = kne.TableModel.wrap(plain_keras.build(schema), schema)
    plain_keras.fit(model, data.task, data.train, data.val)
    record = {"score": peers.score_model(data.task, model, *data.test)}
    expected = model.predict(data.test[0], verbose=0)
    with tempfile.TemporaryDirectory() as directory:
        model.save(Path(directory, "model.keras"))
        loaded = keras.saving.load_model(Path(directory, "model.keras"))
        serving.export_table(loaded, data.test[0], Path(directory, table), FORMATS)
        times = serving.run_files(Path(directory), calls=500)
        for name in FORMATS:
            file = table + runtimes.FILES[name]
            error = np.abs(np.load(Path(directory, f"{file}.npy")) - expected).max()
            record[f"{name}_error"] = float(f"{error:.1e}")
            record[f"{name}_microseconds"] = round(times[file])
    return record


def main(argv: list[str] | None = None) -> None:
    arguments = make_parser(__doc__, "own_models").parse_args(argv)
    for table in ("hmeq", "king_county"):
        run_once(arguments.output, {"job": "served", "table": table}, served, arguments.data, table)


if __name__ == "__main__":
    main()
