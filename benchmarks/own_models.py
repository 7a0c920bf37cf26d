"""A user's own model behind `TableModel.wrap`: served from its exports, and with text beside it.

    python -m benchmarks.own_models [--only served text]

It needs TensorFlow, and hmeq, king_county and food_reviews in the data folder.
"""

import tempfile
from pathlib import Path

import keras
import numpy as np

import keras_numembed as kne
from benchmarks import all_rows, peers, plain_keras, runtimes, serving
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


def text(folder: Path, table: str) -> dict[str, float]:
    """Returns the log loss of the manual's model for a table beside a column of reviews."""
    data = all_rows.load(folder, table)
    train, val, test = (
        ({"table": x.drop(columns="review"), "review": x.review}, y)
        for x, y in map(data.rows, ("train", "val", "test"))
    )
    keras.utils.set_random_seed(0)
    schema = kne.Schema.infer(train[0]["table"], train[1])
    words = keras.layers.TextVectorization(5000, ngrams=2, output_mode="multi_hot")
    words.adapt(train[0]["review"].to_numpy())

    columns = keras.Input((schema.num_features,), name="table")
    review = keras.Input((), dtype="string", name="review")
    said = keras.ops.cast(words(review), "float32")
    said = keras.layers.Dense(16)(keras.layers.Dropout(0.5)(said))
    x = keras.layers.Concatenate()([kne.TableFeatures(schema)(columns), said])
    own = keras.Model([columns, review], kne.TabM(1, activation="sigmoid")(x))
    model = kne.TableModel.wrap(own, schema, table_input="table")
    plain_keras.fit(model, data.task, train, val)
    return {
        "validation": peers.score_model(data.task, model, *val),
        "score": peers.score_model(data.task, model, *test),
    }


JOBS = {"served": (served, ["hmeq", "king_county"]), "text": (text, ["food_reviews"])}


def main(argv: list[str] | None = None) -> None:
    parser = make_parser(__doc__, "own_models")
    parser.add_argument("--only", nargs="+", choices=JOBS, default=list(JOBS))
    arguments = parser.parse_args(argv)
    for job in arguments.only:
        function, tables = JOBS[job]
        for table in tables:
            run_once(
                arguments.output, {"job": job, "table": table}, function, arguments.data, table
            )


if __name__ == "__main__":
    main()
