"""The TabM backbone."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np

from keras_numembed.arguments import check_choice, check_int, check_rate
from keras_numembed.data.schema import Schema
from keras_numembed.layers.blocks.member_dense import MemberDense
from keras_numembed.layers.blocks.member_scaling import MemberScaling
from keras_numembed.layers.blocks.pooled_dropout import PooledDropout
from keras_numembed.layers.choices import DEFAULT_EMBEDDING, EmbeddingChoice, LayerChoice
from keras_numembed.models.builders.scaffold import Scaffold, check_depth

MAX_MEMBERS = 1024


def build_tabm(
    num_numerical: int | Schema,
    *,
    task: Any = None,
    output_dim: Any = None,
    cardinalities: Sequence[int] = (),
    embedding: EmbeddingChoice = DEFAULT_EMBEDDING,
    normalization: LayerChoice = "quantile",
    variant: str = "mini",
    num_members: int = 32,
    num_blocks: int = 2,
    block_dim: int = 512,
    dropout: float | tuple[float, float] = 0.1,
    dropout_blocks: int | None = None,
    blend: bool = False,
    loss: Any = None,
    tweedie_power: float = 1.5,
    linear_term: bool = False,
    target_encoding: bool = False,
    monotonic_cst: Any = None,
) -> keras.Model:
    """Builds an uncompiled TabM: many MLPs that share nearly all their weights.

    Each member multiplies the flattened features by its own vector, runs the shared MLP and has
    its own head. The model gives the members' mean. Train it with `train`, which gives each
    member its own loss: plain `fit` trains only their mean, and loses the ensemble's gain. The
    other arguments, the input and the output are as in `build_mlp`.

    Args:
        variant: `"mini"`, or `"full"`, in which each member also has its own scales and bias in
            every block.
        num_members: The number of members. The time grows in proportion.
        num_blocks: The number of (dense, ReLU, dropout) blocks.
        block_dim: Their width.
        dropout: Their dropout rate, or the least and the greatest, over which the members spread.
        dropout_blocks: How many of the last blocks have dropout: by default all. Before a ReLU it
            biases predictions, which in regression can outweigh its use.
        blend: Whether `train` ends by fitting each member's share of the mean, and the sharpness
            of probabilities, to the validation rows.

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
    block_dim, rates = check_int("block_dim", block_dim), _rates(dropout, num_members)
    scaffold = Scaffold(
        num_numerical, task, output_dim, cardinalities, loss, tweedie_power, monotonic_cst
    )
    x = scaffold.flat_features(embedding, normalization, linear_term, target_encoding)
    if scaffold.signs and variant == "full":
        raise ValueError(
            "`monotonic_cst` needs variant='mini': the members' scales in each block could turn "
            "a rule round. Received: variant='full'"
        )
    x = MemberScaling(
        num_members,
        feature_widths=scaffold.feature_widths,
        non_negative=[index for index, sign in enumerate(scaffold.signs or ()) if sign],
        optional=scaffold.optional,
        name="members",
    )(x)
    depth = check_depth(num_blocks)
    plain = (
        0 if dropout_blocks is None else depth - check_int("dropout_blocks", dropout_blocks, low=0)
    )
    for number in range(1, depth + 1):
        name = f"dense_{number}"
        if variant == "mini":
            x = scaffold.hidden(x, block_dim, name)
        else:
            x = MemberDense(block_dim, activation="relu", scale_input=number > 1, name=name)(x)
        if np.any(rates) and number > plain:
            x = PooledDropout(rates, name=f"dropout_{number}")(x)
    return scaffold.finish(x, "tabm", bool(blend))


def _rates(dropout: Any, members: int) -> Any:
    """Neighbours share a rate, since only one of the two sees an embedding's optional part."""
    if np.shape(dropout) != (2,):
        return check_rate("dropout", dropout)
    least, most = (check_rate("dropout", rate) for rate in dropout)
    if members <= 2:
        return (least + most) / 2
    return np.linspace(least, most, (members + 1) // 2).repeat(2)[:members].tolist()
