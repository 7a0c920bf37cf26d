"""The TabM backbone."""

from collections.abc import Sequence
from typing import Any

import keras

from keras_numembed.arguments import check_choice, check_int, check_rate
from keras_numembed.layers.blocks.member_dense import MemberDense
from keras_numembed.layers.blocks.member_scaling import MemberScaling
from keras_numembed.layers.blocks.pooled_dropout import PooledDropout
from keras_numembed.models.builders.scaffold import LayerChoice, Scaffold, check_depth, linear

MAX_MEMBERS = 1024


def build_tabm(
    num_numerical: int,
    *,
    task: str = "regression",
    output_dim: int = 1,
    cardinalities: Sequence[int] = (),
    embedding: LayerChoice = "PLR",
    normalization: LayerChoice = "quantile",
    variant: str = "mini",
    num_members: int = 32,
    num_blocks: int = 2,
    block_dim: int = 512,
    dropout: float = 0.1,
) -> keras.Model:
    """Builds an uncompiled TabM: many MLPs that share nearly all their weights.

    Each member multiplies the flattened features by its own vector, runs the shared MLP and has
    its own head. The model gives the members' mean. Train it with `train`, which gives each
    member its own loss: plain `fit` trains only their mean, and loses the ensemble's gain. The
    first six arguments, the input and the output are as in `build_mlp`.

    Args:
        variant: `"mini"`, or `"full"`, in which each member also has its own scales and bias in
            every block.
        num_members: The number of members. The time grows in proportion.
        num_blocks: The number of (dense, ReLU, dropout) blocks.
        block_dim: Their width.
        dropout: Their dropout rate.

    Example:
        >>> embedding = kne.NumericalEmbedding("Q-L", residual=True)  # Its authors' default.
        >>> build_tabm(8, embedding=embedding, num_members=8).output_shape
        (None, 1)

    Reference:
        Gorishniy, Kotelnikov and Babenko (2025), TabM: Advancing Tabular Deep Learning with
        Parameter-Efficient Ensembling.
    """
    check_choice("variant", variant, ("mini", "full"))
    num_members = check_int("num_members", num_members, high=MAX_MEMBERS)
    block_dim, dropout = check_int("block_dim", block_dim), check_rate("dropout", dropout)
    scaffold = Scaffold(num_numerical, task, output_dim, cardinalities)
    x = scaffold.flat_features(embedding, normalization)
    x = MemberScaling(num_members, feature_widths=scaffold.feature_widths, name="members")(x)
    for number in range(1, check_depth(num_blocks) + 1):
        options: dict[str, Any] = {"activation": "relu", "name": f"dense_{number}"}
        if variant == "mini":
            x = linear(x, block_dim, **options)
        else:
            x = MemberDense(block_dim, scale_input=number > 1, **options)(x)
        x = PooledDropout(dropout, name=f"dropout_{number}")(x) if dropout else x
    return scaffold.finish(x, "tabm")
