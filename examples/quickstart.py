"""Trains three MLPs on a raw table, saves the last, and predicts one record from that file.

python examples/quickstart.py [synthetic | adult | another table's name]
"""

import argparse
import time

import keras

import keras_numembed as kne

# A moving average of the weights settles in fewer epochs than the paper's protocol needs.
TRAINING = {"learning_rate": 3e-3, "ema_momentum": 0.98, "patience": 5}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", nargs="?", default="synthetic")
    parser.add_argument("--epochs", type=int, help="the most epochs for each model")
    parser.add_argument("--output", default="demo.keras", help="where to save the last model")
    arguments = parser.parse_args()
    try:
        data = kne.datasets.load(arguments.dataset, as_frame=True)
    except (FileNotFoundError, ValueError) as error:
        parser.error(str(error))

    schema = kne.Schema.infer(*data.train, task=data.task)
    print(schema)
    score = "rmse" if data.task == "regression" else "accuracy"
    embeddings = {
        "MLP": None,
        "MLP-PLR": kne.NumericalEmbedding("PLR", num_frequencies=24, sigma=0.3),
        "MLP-T-LR": kne.NumericalEmbedding("T-LR", min_samples_leaf=64, min_impurity_decrease=3e-4),
    }
    lines = [f"\n{data.name:<12}{'test ' + score:>14}{'epochs':>8}{'seconds':>9}"]
    for name, embedding in embeddings.items():
        print(name)
        keras.utils.set_random_seed(0)
        start = time.perf_counter()
        model = kne.build_mlp(schema, embedding=embedding)
        history = kne.train(
            model, *data.train, validation_data=data.val, epochs=arguments.epochs, **TRAINING
        )
        seconds = time.perf_counter() - start
        result = model.evaluate(*data.test, batch_size=1024, return_dict=True, verbose=0)[score]
        lines.append(f"{name:<12}{result:>14.4f}{len(history.epoch):>8}{seconds:>9.0f}")
    print("\n".join(lines))

    model.save(arguments.output)
    record = data.test[0][:1].to_dict("records")[0]
    (prediction,) = keras.saving.load_model(arguments.output).predict([record], verbose=0)
    classes = (
        f" as the probability of {schema.classes[-len(prediction) :]}" if schema.classes else ""
    )
    print(f"\nFor {record}\n{arguments.output} gives {prediction}{classes}")
    print(f"The true value is {data.test[1].iloc[0]}")


if __name__ == "__main__":
    main()
