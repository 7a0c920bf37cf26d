"""The embeddings: one large layer alone, and a training step over a grid of shapes."""

import itertools
from collections.abc import Iterator
from typing import Any

import keras
import numpy as np
import torch

import keras_numembed as kne
from benchmarks.speed.peers import embedding_like
from benchmarks.speed.steps import keras_work, peer_work
from benchmarks.speed.timing import Result, Work, alternate

WIDTH = 32
KINDS: dict[str, dict[str, Any]] = {
    **{kind: {"kind": kind, "embedding_dim": WIDTH} for kind in ("L", "LR", "PL", "PLR", "Q-L")},
    "lite PLR": {"kind": "PLR", "embedding_dim": WIDTH, "lite": True},
    "residual Q-LR": {"kind": "Q-LR", "embedding_dim": WIDTH, "residual": True},
    "Q": {"kind": "Q"},
}
"""Every embedding that the peer has. T costs what Q does, once the edges are found."""
FEATURES, BINS, BATCHES = (8, 64, 200), (16, 128, 256), (256, 4096)


def make_layer(name: str, features: int, bins: int | None, batch: int) -> tuple[Any, np.ndarray]:
    """Returns an adapted layer and a batch of normal features."""
    x = np.random.default_rng(0).standard_normal((5000, features), np.float32)
    layer = kne.NumericalEmbedding(**KINDS[name], num_bins=bins, allow_missing=False)
    layer.adapt(x)
    return layer, x[:batch]


def our_step(layer: kne.NumericalEmbedding, x: np.ndarray) -> Work:
    """Returns one Adam step of the embedding under a linear head."""
    head = [keras.layers.Flatten(), keras.layers.Dense(1)]
    model = keras.Sequential([keras.Input(x.shape[1:]), layer, *head])
    return keras_work(model, x, "training step")


def peer_step(layer: kne.NumericalEmbedding, x: np.ndarray) -> Work:
    """The same for the layer's peer."""
    head = [torch.nn.Flatten(), torch.nn.Linear(x.shape[1] * layer.width, 1)]
    return peer_work(torch.nn.Sequential(embedding_like(layer), *head), x, "training step")


def describe(name: str, features: int, bins: int | None, batch: int) -> str:
    """Names one point of the grid."""
    return f"{name}, {features} features, {f'{bins} bins, ' if bins else ''}batch {batch}"


def measure_layer(quick: bool) -> Iterator[Result]:
    """Linear(PLE) with no head."""
    shape = ("Q-L", 4, 256, 64) if quick else ("Q-L", 64, 256, 1024)
    layer, x = make_layer(*shape)
    for mode, target in (("forward", 5), ("with gradients", 3)):
        sides = [keras_work(layer, x, mode), peer_work(embedding_like(layer), x, mode)]
        goal = target if keras.backend.backend() == "tensorflow" else None
        yield f"{describe(*shape)}, {mode}", goal, _warm_and_time(sides, 1 if quick else 10)


def measure_grid(quick: bool) -> Iterator[Result]:
    """Every embedding at every shape."""
    grid = [
        (name, *shape)
        for name in KINDS
        for shape in itertools.product(FEATURES, BINS if "Q" in name else [None], BATCHES)
    ]
    for name, features, bins, batch in grid[:1] if quick else grid:
        layer, x = make_layer(name, features, bins, batch)
        figures = _warm_and_time([our_step(layer, x), peer_step(layer, x)], rounds=3)
        backend, target = keras.backend.backend(), None
        if backend == "jax" or (backend == "tensorflow" and figures[1] > 5):
            is_lookup = "Q-L" in name and features >= 64
            target = {128: 2.0, 256: 4.0}.get(bins if is_lookup else None, 1 / 1.1)
        yield describe(name, features, bins, batch), target, figures


def _warm_and_time(sides: list[Work], rounds: int) -> list[float]:
    alternate(sides, rounds=1)
    return alternate(sides, rounds, turn=60)
