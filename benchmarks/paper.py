"""The paper's published configurations and preprocessing, through the public API.

`published.jsonl` holds the tuned hyperparameters, 15-seed test scores and parameter counts of
Gorishniy, Rubachev and Babenko (2022), for five of their tables. A model is named as in the
paper, such as "ResNet-T-LR", with "/thermometer" or "/one-blob" for the two ablations.
"""

import dataclasses
import inspect
from pathlib import Path
from typing import Any

import keras
import numpy as np
from sklearn.preprocessing import QuantileTransformer

import keras_numembed as kne
from benchmarks.records import read_records

PUBLISHED = Path(__file__).parent / "published.jsonl"
BUILDERS = {
    "MLP": kne.build_mlp,
    "ResNet": kne.build_resnet,
    "Transformer": kne.build_transformer,
    "TabM": kne.build_tabm,
}
BIN_OPTIONS = ("num_bins", "min_samples_leaf", "min_impurity_decrease")
TRAINING_OPTIONS = ("batch_size", "learning_rate", "weight_decay")


def read_configs(path: Path = PUBLISHED) -> dict[tuple[str, str], dict[str, Any]]:
    """Returns each row by its table and model."""
    return {(row["dataset"], row["model"]): row for row in read_records(path)}


def numerical(x: Any) -> np.ndarray:
    """Returns the numerical part of a table's features."""
    return x["numerical"] if isinstance(x, dict) else x


def prepare(data: kne.datasets.Dataset, seed: int, normalize: bool = True) -> kne.datasets.Dataset:
    """Applies the paper's preprocessing to the numerical features of every split."""
    columns = list(range(len(data.numerical_names)))
    if data.name == "churn":  # The paper has this column twice.
        columns.append(data.numerical_names.index("EstimatedSalary"))
    train = numerical(data.train[0])[:, columns]
    transformer = None
    if normalize and data.name != "otto":
        noise = 1e-3 / np.maximum(train.std(axis=0), 1e-3)
        transformer = QuantileTransformer(
            n_quantiles=max(min(len(train) // 30, 1000), 10),
            output_distribution="normal",
            subsample=None,
        ).fit(train + noise * np.random.default_rng(seed).standard_normal(train.shape))

    def convert(x: Any, y: np.ndarray) -> tuple[Any, np.ndarray]:
        values = numerical(x)[:, columns]
        values = transformer.transform(values).astype(np.float32) if transformer else values
        return {**x, "numerical": values} if isinstance(x, dict) else values, y

    return dataclasses.replace(
        data,
        **{split: convert(*getattr(data, split)) for split in ("train", "val", "test")},
        numerical_names=tuple(data.numerical_names[index] for index in columns),
    )


def parse_name(model: str) -> tuple[str, str, str]:
    """Splits a model's name into its backbone, embedding and encoding."""
    name, _, encoding = model.partition("/")
    backbone, _, kind = name.partition("-")
    if backbone not in BUILDERS:
        raise ValueError(f"A model's name starts with one of {list(BUILDERS)}. Received: {model!r}")
    return backbone, kind, encoding or "piecewise-linear"


def find_edges(model: str, options: dict[str, Any], data: kne.datasets.Dataset) -> Any:
    """Returns the bin edges of a Q or T model, else None."""
    strategy = {"Q": "quantile", "T": "tree"}.get(parse_name(model)[1][:1])
    return strategy and kne.compute_bin_edges(
        numerical(data.train[0]),
        data.train[1],
        strategy=strategy,
        task=data.task,
        **{name: options[name] for name in BIN_OPTIONS if name in options},
    )


def build(model: str, options: dict[str, Any], table: dict[str, Any], edges: Any) -> keras.Model:
    """Builds a model from its name and hyperparameters. `table` is `data.model_arguments`."""
    backbone, kind, encoding = parse_name(model)
    builder = BUILDERS[backbone]
    options = {k: v for k, v in options.items() if k not in BIN_OPTIONS + TRAINING_OPTIONS}
    own = set(inspect.signature(builder).parameters) - {"embedding_dim"}
    backbone_options = {name: options.pop(name) for name in own & set(options)}
    if backbone == "Transformer":
        options.setdefault("embedding_dim", 192)
    embedding = None
    if kind:
        embedding = kne.NumericalEmbedding(
            kind, encoding=encoding, bin_edges=edges, allow_missing=False, **options
        )
    return builder(**table, embedding=embedding, normalization=None, **backbone_options)


def fit_and_predict(
    model: str, options: dict[str, Any], data: kne.datasets.Dataset, seed: int, **overrides: Any
) -> tuple[keras.Model, np.ndarray, int]:
    """Trains one model. Returns it, its test predictions and the number of epochs run."""
    keras.utils.set_random_seed(seed)
    network = build(model, options, data.model_arguments, find_edges(model, options, data))
    training = {name: options[name] for name in TRAINING_OPTIONS if name in options}
    training["monitor"] = "val_rmse" if data.task == "regression" else "val_accuracy"
    history = kne.train(
        network, *data.train, validation_data=data.val, verbose=0, **training, **overrides
    )
    return network, network.predict(data.test[0], batch_size=1024, verbose=0), len(history.epoch)


def score(task: str, y: np.ndarray, predictions: np.ndarray) -> float:
    """Returns the RMSE or the accuracy."""
    if task == "regression":
        return float(np.sqrt(np.mean((predictions[:, 0].astype(float) - y) ** 2)))
    labels = predictions[:, 0] > 0.5 if task == "binary" else predictions.argmax(axis=1)
    return float(np.mean(labels == y))
