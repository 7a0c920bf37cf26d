"""An epoch through `train`, validation included, beside a plain PyTorch loop."""

import statistics
import time
from collections.abc import Iterator
from typing import Any

import keras
import numpy as np
import torch

import keras_numembed as kne
from benchmarks import paper
from benchmarks.speed.floors import floor
from benchmarks.speed.peers import model_like
from benchmarks.speed.steps import TORCH_DEVICE
from benchmarks.speed.timing import Result, Work, milliseconds

_TABM = {"batch_size": 256, "learning_rate": 2e-3, "weight_decay": 3e-4}
_TABM |= {"num_members": 8, "block_dim": 256, "residual": True}
MODELS: dict[str, tuple[str, dict[str, Any] | None]] = {
    **{name: (name, None) for name in ("MLP-T-LR", "MLP-PLR", "ResNet-PLR", "Transformer-L")},
    **{f"TabM {kind}": ("TabM-Q-L", {**_TABM, "variant": kind}) for kind in ("mini", "full")},
}
"""Each one's name in the paper's style and its options: None means california's published ones."""


def measure(quick: bool) -> Iterator[Result]:
    """Random rows in california's shape would give other tree bins, so this needs the table."""
    data = paper.prepare(kne.datasets.load("synthetic" if quick else "california"), seed=0)
    for label in list(MODELS)[:1] if quick else MODELS:
        name, options = MODELS[label]
        options = options or paper.read_configs()["california", name]["hyperparameters"]
        keras.utils.set_random_seed(0)
        edges = paper.find_edges(name, options, data)
        model = paper.build(name, options, data.model_arguments, edges)
        layer = next(one for one in model.layers if isinstance(one, kne.NumericalEmbedding))
        peer = model_like(paper.parse_name(name)[0], layer, options)
        turns = _TakeTurns(_peer_epoch(peer, data, options))
        epochs = 2 if quick else 8 if name.startswith("MLP") else 4
        training = {key: options[key] for key in paper.TRAINING_OPTIONS}
        training |= {"epochs": epochs, "callbacks": [turns], "verbose": 0}
        kne.train(model, *data.train, validation_data=data.val, **training)
        # Each side's first epoch, in which it compiles or warms up, is left out.
        medians = [statistics.median(side[1:]) for side in turns.times]
        sizes = options["batch_size"], len(data.train[1]), len(data.val[1])
        yield label, _target(name), [*medians, floor(model, *sizes)]


def _target(name: str) -> float:
    on_jax = 1.2 if name.startswith("Transformer") else 1.5
    return {"tensorflow": 1.2, "jax": on_jax, "torch": 0.9}[keras.backend.backend()]


class _TakeTurns(keras.callbacks.Callback):
    """Times each of our epochs, and runs one of the peer's after it."""

    def __init__(self, peer_epoch: Work) -> None:
        super().__init__()
        self.peer_epoch = peer_epoch
        self.times: tuple[list[float], list[float]] = [], []
        self.started = time.perf_counter()

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        self.times[0].append((time.perf_counter() - self.started) * 1000)
        self.times[1].append(milliseconds(self.peer_epoch))
        self.started = time.perf_counter()


def _peer_epoch(model: Any, data: kne.datasets.Dataset, options: dict[str, Any]) -> Work:
    mean, deviation = data.train[1].mean(), data.train[1].std()
    x, y, x_val, y_val = (
        torch.from_numpy(np.float32(part)).to(TORCH_DEVICE)
        for features, target in (data.train, data.val)
        for part in (features, (target[:, None] - mean) / deviation)
    )
    weights, decay = model.to(TORCH_DEVICE).parameters(), options["weight_decay"]
    optimizer = torch.optim.AdamW(weights, options["learning_rate"], weight_decay=decay)

    def epoch() -> float:
        model.train()
        for rows in torch.randperm(len(x)).split(options["batch_size"]):
            optimizer.zero_grad()
            (model(x[rows]).flatten(1) - y[rows]).square().mean().backward()
            optimizer.step()
        model.eval()
        with torch.no_grad():
            predictions = torch.cat([model(part).flatten(1) for part in x_val.split(1024)])
            return (predictions.mean(1, keepdim=True) - y_val).square().mean().sqrt().item()

    return epoch
