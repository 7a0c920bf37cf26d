"""The default model and its training: one recipe for every table, scaled by the table's size."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import keras
import numpy as np

from keras_numembed.binning.edges import BinOptions, find_edges, merge_edges
from keras_numembed.data.arrays import Rows
from keras_numembed.layers.blocks.joined_embedding import JoinedEmbedding
from keras_numembed.layers.numerical_embedding import NumericalEmbedding
from keras_numembed.models.builders import BUILDERS


class Preset(NamedTuple):
    """How much a fit may spend."""

    num_members: int
    block_dim: int
    max_steps: int
    max_products: float
    """The multiplications in all its forward passes. By this, a wide table gets fewer steps."""


PRESETS = {"default": Preset(8, 256, 4096, 1.8e12), "large": Preset(32, 512, 32_768, math.inf)}
MAX_ROWS_FOR_BINS = 200_000
_LEARNING_RATES = {"tabm": 1e-2, "mlp": 3e-3, "resnet": 3e-3, "transformer": 1e-3}
_MAX_PASSES = 80
_MIN_STEPS = 128
_STEPS_PER_ROUND = 128
_MIN_ROUNDS = 16
_WIDTH, _MAX_FLAT_WIDTH, _TOKEN_WIDTH = 20, 1280, 64
_SPLIT_GAIN = 8  # In units of what one split gains on pure noise.


@dataclass(frozen=True)
class Recipe:
    """A preset applied to one table."""

    preset: Preset
    backbone: str
    options: Mapping[str, Any]
    """The user's arguments for the builder, which take the place of the recipe's."""

    def embedding(self, rows: Rows, task: str, normalization: keras.layers.Layer) -> Any:
        """Returns a residual piecewise linear embedding beside a small periodic one.

        The piecewise part can fit noise sooner than the rest of the model, so it is slowed.
        """
        rows = replace(rows, x=keras.ops.convert_to_numpy(normalization(rows.x)))
        width = max(min(_WIDTH, _MAX_FLAT_WIDTH // rows.x.shape[1]), 3)
        if self.backbone == "transformer":
            width = self.options.get("embedding_dim", _TOKEN_WIDTH)
        smooth = width * 2 // 5
        parts = [
            NumericalEmbedding(
                "Q-L", embedding_dim=width - smooth, bin_edges=_edges(rows, task), residual=True
            ),
            NumericalEmbedding("PLR", embedding_dim=smooth, num_frequencies=2 * smooth, sigma=0.1),
        ]
        return JoinedEmbedding(parts, scales=[0.3, 1.0], name="embedding")

    def build(self, arguments: Mapping[str, Any]) -> keras.Model:
        """Builds the backbone."""
        own: dict[str, Any] = {}
        if self.backbone == "tabm":
            own = {"num_members": self.preset.num_members, "block_dim": self.preset.block_dim}
            own |= {"num_blocks": 3, "dropout": 0.15}
        return BUILDERS[self.backbone](**arguments, **{**own, **self.options})

    def training(self, model: keras.Model, rows: int, given: Mapping[str, Any]) -> dict[str, Any]:
        """Returns the arguments for `train`. The estimator's parameters are `given`."""
        batch_size = min(given["batch_size"] or (256 if rows >= 1024 else 64), rows)
        steps = given["max_steps"]
        if steps is None:
            affordable = self.preset.max_products / (batch_size * _products_per_row(model))
            useful = _MAX_PASSES * rows / batch_size
            steps = int(max(min(self.preset.max_steps, affordable, useful), _MIN_STEPS))
        per_round = min(math.ceil(steps / _MIN_ROUNDS), _STEPS_PER_ROUND)
        rounds = steps // per_round
        warm_up = max(min(64, steps // 10), 1)
        rate = given["learning_rate"] or _LEARNING_RATES[self.backbone]
        decay = given["weight_decay"]
        return {
            "learning_rate": keras.optimizers.schedules.CosineDecay(
                rate / warm_up,
                max(rounds * per_round - warm_up, 1),
                warmup_target=rate,
                warmup_steps=warm_up,
            ),
            # The same shrinkage in each pass over the rows, so a small table gets more a step.
            "weight_decay": min(12 * batch_size / rows, 1.0) if decay is None else decay,
            "ema_momentum": 1 - 1 / min(per_round + 1, 100),
            "batch_size": batch_size,
            "steps_per_epoch": per_round,
            "epochs": rounds,
            "patience": max(rounds // 3, 1),
            "monitor": "val_loss",
        }


def _edges(rows: Rows, task: str) -> list[np.ndarray]:
    """Returns quantile edges, and with them a tree's wherever the target clearly changes."""
    noise = 1 / len(rows.x)
    if task != "regression" and rows.y is not None:
        shares = np.bincount(rows.y, rows.weight)
        gini = 1 - np.sum((shares / shares.sum()) ** 2)
        noise *= gini / math.sqrt(max(int(np.count_nonzero(shares)) - 1, 1))
    tree = BinOptions(96, "tree", min_samples_leaf=8, min_impurity_decrease=_SPLIT_GAIN * noise)
    quantiles = BinOptions(min(max(len(rows.x) // 256, 4), 48), cap_ties=True)
    found = find_edges(rows, quantiles), find_edges(rows, tree, task)
    return [merge_edges(np.union1d(*pair)) for pair in zip(*found, strict=True)]


def _products_per_row(model: keras.Model) -> int:
    """Estimates them from the kernels. The backbone's are applied to every member or token."""
    total = 1
    for layer in model.layers:
        kernels = [weight for weight in layer.trainable_weights if weight.name.endswith("kernel")]
        is_shared = kernels and layer.name not in ("embedding", "head")
        uses = math.prod(layer.output.shape[1:-1]) if is_shared else 1
        total += uses * sum(math.prod(kernel.shape) for kernel in kernels)
    return total
