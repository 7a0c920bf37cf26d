"""Raw tables on the Keras path: `transform`'s speed, a stream's memory, accuracy and export.

    python -m benchmarks.tables [--only transform stream serve latency]

It needs adult and flights in the data folder, TensorFlow for both exports, and Linux.
"""

import tempfile
import timeit
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import keras
import numpy as np
import pandas as pd
from sklearn.compose import ColumnTransformer
from sklearn.preprocessing import OrdinalEncoder

import keras_numembed as kne
from benchmarks import paper, runtimes, serving
from benchmarks.peak_memory import megabytes
from benchmarks.runs import make_parser, run_once

CHUNK, FORMATS = 100_000, ["tf_saved_model", "onnx"]


def transform(folder: Path, rows: int) -> dict[str, float]:
    """Times a frame of flights' columns, with its categories as text: the best of three."""
    data = kne.datasets.load("flights", folder, as_frame=True)
    names = list(data.categorical_names)
    frame = data.train[0].astype(dict.fromkeys(names, "str"))
    schema = kne.Schema.infer(frame, categorical_features=names)
    encoder = OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=-1)
    peer = ColumnTransformer(
        [("codes", encoder, names), ("rest", "passthrough", list(data.numerical_names))]
    ).fit(frame)
    large = frame.sample(rows, replace=True, random_state=0)
    return {
        name: round(min(timeit.repeat(lambda one=one: one.transform(large), number=1, repeat=3)), 2)
        for name, one in {"seconds": schema, "scikit_learn_seconds": peer}.items()
    }


def stream(folder: Path, rows: int) -> dict[str, float]:
    """Infers a schema from chunks with numbers and text, trains an epoch, and gives the peak."""
    towns = np.array([f"town {number}" for number in range(500)], object)

    def chunks() -> Iterator[tuple[pd.DataFrame, np.ndarray]]:
        for seed in range(rows // CHUNK):
            rng = np.random.default_rng(seed)
            x, town = rng.normal(size=(CHUNK, 4)), rng.integers(len(towns), size=CHUNK)
            yield pd.DataFrame(x).add_prefix("x").assign(town=towns[town]), x[:, 0] + town % 2

    model = kne.build_mlp(kne.Schema.infer(chunks), embedding="L", hidden_dims=[16], dropout=0)
    history = kne.train(model, chunks, epochs=1, batch_size=4096, verbose=0)
    return {"megabytes": round(megabytes("VmHWM")), "rmse": history.history["rmse"][0]}


def serve(folder: Path, table: str) -> dict[str, Any]:
    """Trains MLP-T-LR with `train`'s defaults, and runs its exported files on awkward rows."""
    data = kne.datasets.load(table, folder, as_frame=True)
    text, number = data.categorical_names[0], data.numerical_names[0]
    train, val, (x, y) = (
        (x.rename(columns={text: "le métier"}), y) for x, y in (data.train, data.val, data.test)
    )
    keras.utils.set_random_seed(0)
    model = kne.build_mlp(kne.Schema.infer(*train), embedding="T-LR")
    epochs = 2 if table == "flights" else None  # It is here for its date.
    kne.train(model, *train, validation_data=val, epochs=epochs, verbose=0)
    y = y if data.task == "regression" else np.searchsorted(model.schema.classes, y)
    record = {"score": paper.score(data.task, np.asarray(y), model.predict(x, verbose=0))}
    rows = x[:5000].astype({"le métier": object})
    rows.loc[rows.index[:50], "le métier"], rows.loc[rows.index[25:99], number] = "new", np.nan
    expected = model.predict(rows, verbose=0)
    with tempfile.TemporaryDirectory() as directory:
        serving.export_table(model, rows, Path(directory, table), FORMATS)
        serving.run_files(Path(directory))
        for name in FORMATS:
            file = table + runtimes.FILES[name]
            error = abs(np.load(Path(directory, f"{file}.npy")) - expected).max() / expected.std()
            record[f"{name}_error"] = float(f"{error:.1e}")
    return record


def latency(folder: Path, table: str) -> dict[str, int]:
    """Returns the median microseconds for one raw record, from 500 calls to each runtime."""
    x, y = kne.datasets.load(table, folder, as_frame=True).val
    model, record = (
        kne.build_mlp(kne.Schema.infer(x, y), embedding="T-LR"),
        x[:1].to_dict("records"),
    )
    kne.adapt(model, x, y)
    seconds = timeit.repeat(lambda: model.predict_on_batch(record), number=1, repeat=500)
    with tempfile.TemporaryDirectory() as directory:
        serving.export_table(model, x[:1], Path(directory, table), FORMATS)
        times = serving.run_files(Path(directory), calls=500)
    found = {name: round(times[table + runtimes.FILES[name]]) for name in FORMATS}
    return {"predict_on_batch": round(np.median(seconds) * 1e6), **found}


JOBS: dict[str, Any] = {
    "transform": (transform, [1_000_000]),
    "stream": (stream, [2_000_000, 20_000_000]),
    "serve": (serve, ["adult", "flights"]),
    "latency": (latency, ["adult"]),
}


def main(argv: list[str] | None = None) -> None:
    parser = make_parser(__doc__, "tables")
    parser.add_argument("--only", nargs="+", choices=JOBS, default=list(JOBS))
    arguments = parser.parse_args(argv)
    for job in arguments.only:
        for case in JOBS[job][1]:
            run_once(
                arguments.output, {"job": job, "case": case}, JOBS[job][0], arguments.data, case
            )


if __name__ == "__main__":
    main()
