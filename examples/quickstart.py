"""Trains a `Sequential` of our layers on a raw table with Keras's `fit`, beside boosted trees.

python examples/quickstart.py [synthetic | adult | another table's name]
"""

import argparse
import math
from typing import Any

import keras
import numpy as np
from sklearn import ensemble, metrics

import keras_numembed as kne

BATCH_SIZE = 256


def build_model(schema: kne.Schema) -> tuple[keras.Model, str]:
    """Returns the model and the name of its loss."""
    model = keras.Sequential([keras.Input((schema.num_features,))])
    model.add(kne.TableFeatures(schema))
    if schema.task == "binary":
        model.add(kne.TabM(1, activation="sigmoid"))
        return model, "binary_crossentropy"
    if schema.task == "multiclass":
        model.add(kne.TabM(len(schema.classes), activation="softmax"))
        return model, "sparse_categorical_crossentropy"
    model.add(kne.TabM(1))
    model.add(kne.TargetScaling())
    return model, "mse"


def encode(schema: kne.Schema, frame: Any, y: Any) -> tuple[np.ndarray, np.ndarray]:
    """Returns the arrays that Keras takes. A label becomes its place among the classes."""
    y = np.searchsorted(schema.classes, y) if schema.classes else np.asarray(y)
    return schema.transform(frame), y


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", nargs="?", default="synthetic")
    parser.add_argument("--epochs", type=int, help="by default 40, or as many as make 800 steps")
    parser.add_argument("--output", default="demo.keras", help="where to save the model")
    arguments = parser.parse_args()
    try:
        data = kne.datasets.load(arguments.dataset, as_frame=True)
    except (FileNotFoundError, ValueError) as error:
        parser.error(str(error))

    schema = kne.Schema.infer(*data.train, task=data.task)
    print(schema)
    train, validation, test = (encode(schema, *rows) for rows in (data.train, data.val, data.test))

    keras.utils.set_random_seed(0)
    model, loss = build_model(schema)
    kne.adapt(model, *train)
    model.summary()
    batches = math.ceil(len(train[0]) / BATCH_SIZE)
    epochs = arguments.epochs or max(40, math.ceil(800 / batches))
    model.compile(kne.Muon(total_steps=epochs * batches), loss)
    model.fit(
        *train,
        batch_size=BATCH_SIZE,
        epochs=epochs,
        validation_data=validation,
        callbacks=[
            keras.callbacks.SwapEMAWeights(swap_on_epoch=True),
            keras.callbacks.EarlyStopping(patience=epochs // 4, restore_best_weights=True),
        ],
        verbose=2,
    )

    predicted = model.predict(test[0], batch_size=1024, verbose=0)
    if schema.classes:
        name, score = "log loss", metrics.log_loss
        by_trees = ensemble.HistGradientBoostingClassifier(random_state=0).fit(*train).predict_proba
    else:
        name, score = "RMSE", metrics.root_mean_squared_error
        by_trees = ensemble.HistGradientBoostingRegressor(random_state=0).fit(*train).predict
    print(f"\nTest {name} on {data.name}")
    print(f"  TableFeatures, TabM and Muon  {score(test[1], predicted):.4f}")
    print(f"  scikit-learn's boosted trees  {score(test[1], by_trees(test[0])):.4f}")

    model.save(arguments.output)
    loaded = keras.saving.load_model(arguments.output)
    record = data.test[0][:1].to_dict("records")[0]
    (prediction,) = loaded.predict(loaded.layers[0].schema.transform([record]), verbose=0)
    print(f"\nFor {record}\n{arguments.output} gives {prediction}")
    if schema.classes:
        print(f"That is the probability of {list(schema.classes[-len(prediction) :])}")
    print(f"The true value is {data.test[1].iloc[0]}")


if __name__ == "__main__":
    main()
