"""The ResNet backbone."""

from collections.abc import Sequence
from typing import Any

import keras

from keras_numembed.arguments import check_int
from keras_numembed.data.schema import Schema
from keras_numembed.layers.base.layer import Tensor
from keras_numembed.models.builders.scaffold import (
    Scaffold,
    check_depth,
    check_rates,
    drop,
    linear,
)
from keras_numembed.tabular.backbones.batch_normalization import BatchNormalization
from keras_numembed.tabular.features.choices import DEFAULT_EMBEDDING, EmbeddingChoice, LayerChoice


def build_resnet(
    num_numerical: int | Schema,
    *,
    task: Any = None,
    output_dim: Any = None,
    cardinalities: Sequence[int] = (),
    embedding: EmbeddingChoice = DEFAULT_EMBEDDING,
    normalization: LayerChoice = "quantile",
    num_blocks: int = 2,
    block_dim: int = 192,
    hidden_dim: int = 384,
    hidden_dropout: float = 0.15,
    residual_dropout: float = 0.0,
    loss: Any = None,
    tweedie_power: float = 1.5,
    linear_term: bool = False,
    target_encoding: bool = False,
) -> keras.Model:
    """Builds an uncompiled ResNet that takes raw features and gives predictions.

    Each block adds `dropout(dense(dropout(relu(dense(batch_norm(x))))))` to its input. The
    other arguments, the input and the output are as in `build_mlp`.

    Args:
        num_blocks: The number of blocks.
        block_dim: The width between blocks.
        hidden_dim: The width inside a block.
        hidden_dropout: The rate inside a block.
        residual_dropout: The rate on a block's result.

    Example:
        >>> build_resnet(8, embedding="T-LR").output_shape
        (None, 1)

    Reference:
        Gorishniy, Rubachev, Khrulkov and Babenko (2021), Revisiting Deep Learning Models for
        Tabular Data.
    """
    block_dim, hidden_dim = check_int("block_dim", block_dim), check_int("hidden_dim", hidden_dim)
    hidden_dropout, residual_dropout = check_rates(
        hidden_dropout=hidden_dropout, residual_dropout=residual_dropout
    )
    scaffold = Scaffold(num_numerical, task, output_dim, cardinalities, loss, tweedie_power)
    x, _ = scaffold.flat_features(embedding, normalization, linear_term, target_encoding)
    x = linear(x, block_dim, name="projection")
    for number in range(1, check_depth(num_blocks) + 1):
        block = f"block_{number}"
        branch = _norm(x, f"{block}_norm")
        branch = linear(branch, hidden_dim, activation="relu", name=f"{block}_hidden")
        branch = drop(branch, hidden_dropout, f"{block}_hidden_dropout")
        branch = linear(branch, block_dim, name=f"{block}_output")
        branch = drop(branch, residual_dropout, f"{block}_residual_dropout")
        x = keras.layers.Add(name=f"{block}_add")([x, branch])
    return scaffold.finish(keras.layers.ReLU(name="head_relu")(_norm(x, "head_norm")), "resnet")


def _norm(x: Tensor, name: str) -> Tensor:
    return BatchNormalization(momentum=0.9, epsilon=1e-5, name=name)(x)
