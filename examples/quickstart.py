"""Trains a plain MLP and two with embeddings, and prints their test scores.

python examples/quickstart.py [synthetic | california | another table's name]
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
    arguments = parser.parse_args()
    try:
        data = kne.datasets.load(arguments.dataset)
    except (FileNotFoundError, ValueError) as error:
        parser.error(str(error))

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
        model = kne.build_mlp(**data.model_arguments, embedding=embedding)
        history = kne.train(
            model, *data.train, validation_data=data.val, epochs=arguments.epochs, **TRAINING
        )
        seconds = time.perf_counter() - start
        result = model.evaluate(*data.test, batch_size=1024, return_dict=True, verbose=0)[score]
        lines.append(f"{name:<12}{result:>14.4f}{len(history.epoch):>8}{seconds:>9.0f}")
    print("\n".join(lines))


if __name__ == "__main__":
    main()
