"""Trains a `Sequential` of our layers on a raw table with Keras's `fit`, beside boosted trees.

python examples/quickstart.py [breast_cancer | adult | another table's name]

The first is the Wisconsin table of Street, Wolberg and Mangasarian (1993), which comes with
scikit-learn. The others are those of `keras_numembed.datasets.load`.
"""

import argparse
from typing import Any

import keras
import pandas as pd
from sklearn import datasets, ensemble, metrics, model_selection

import keras_numembed as kne

LOSSES = {
    "regression": "mse",
    "binary": "binary_crossentropy",
    "multiclass": "sparse_categorical_crossentropy",
}


def load(name: str) -> tuple[pd.DataFrame, pd.Series, Any]:
    """Returns a raw frame, its own labels, and the task if it is not to be inferred."""
    if name == "breast_cancer":
        table = datasets.load_breast_cancer(as_frame=True)
        return table.data, table.target.map(dict(enumerate(table.target_names.tolist()))), None
    data = kne.datasets.load(name, as_frame=True)
    parts = zip(data.train, data.val, data.test, strict=True)
    frame, labels = (pd.concat(part, ignore_index=True) for part in parts)
    return frame, labels, data.task


def build_model(schema: kne.Schema) -> keras.Model:
    """Returns the model for the schema's task."""
    model = keras.Sequential()
    model.add(kne.TableFeatures(schema))
    if schema.task == "binary":
        model.add(kne.TabM(1, activation="sigmoid"))
    elif schema.task == "multiclass":
        model.add(kne.TabM(len(schema.classes), activation="softmax"))
    else:
        model.add(kne.TabM(1))
        model.add(kne.TargetScaling())
    return kne.TableModel.wrap(model)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", nargs="?", default="breast_cancer")
    parser.add_argument("--epochs", type=int, default=100, help="the most epochs")
    parser.add_argument("--output", default="demo.keras", help="where to save the model")
    arguments = parser.parse_args()
    try:
        frame, labels, task = load(arguments.dataset)
    except (FileNotFoundError, ValueError) as error:
        parser.error(str(error))
    x, x_test, y, y_test = model_selection.train_test_split(frame, labels, random_state=0)

    keras.utils.set_random_seed(0)
    schema = kne.Schema.infer(x, y, task=task)
    print(schema)
    model = build_model(schema)
    model.compile(kne.Muon(), LOSSES[schema.task])
    model.fit(
        x,
        y,
        validation_split=0.2,
        epochs=arguments.epochs,
        batch_size=256,
        callbacks=[keras.callbacks.EarlyStopping(patience=10, restore_best_weights=True)],
        verbose=2,
    )

    options = {"max_iter": 1000, "early_stopping": True, "validation_fraction": 0.2}
    if schema.classes:
        name, score = "log loss", metrics.log_loss
        trees = ensemble.HistGradientBoostingClassifier(**options, random_state=0)
        by_trees = trees.fit(schema.transform(x), y).predict_proba(schema.transform(x_test))
    else:
        name, score = "RMSE", metrics.root_mean_squared_error
        trees = ensemble.HistGradientBoostingRegressor(**options, random_state=0)
        by_trees = trees.fit(schema.transform(x), y).predict(schema.transform(x_test))
    print(f"\nTest {name} on {arguments.dataset}")
    print(f"  TableFeatures, TabM and Muon  {score(y_test, model.predict(x_test, verbose=0)):.4f}")
    print(f"  scikit-learn's boosted trees  {score(y_test, by_trees):.4f}")

    model.save(arguments.output)
    record = x_test[:1].to_dict("records")
    (prediction,) = keras.saving.load_model(arguments.output).predict(record, verbose=0)
    print(f"\nFor the first test row, {arguments.output} gives {prediction}")
    if schema.classes:
        print(f"That is the probability of {list(schema.classes[-len(prediction) :])}")
    print(f"The true value is {y_test.iloc[0]}")


if __name__ == "__main__":
    main()
