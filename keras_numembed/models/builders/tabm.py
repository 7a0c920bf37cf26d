"""The TabM backbone."""

from collections.abc import Sequence
from typing import Any

import keras

from keras_numembed.arguments import check_choice, check_int
from keras_numembed.data.schema import Schema
from keras_numembed.models.builders.scaffold import Scaffold, check_depth
from keras_numembed.tabular.backbones.backbone import MAX_MEMBERS, member_layers
from keras_numembed.tabular.features.choices import DEFAULT_EMBEDDING, EmbeddingChoice, LayerChoice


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
    target_link: str = "identity",
    relevance: bool = False,
    feature_dropout: bool = False,
) -> keras.Model:
    """Builds an uncompiled TabM: many MLPs that share nearly all their weights.

    Each member multiplies the flattened features by its own vector, runs the shared MLP and has
    its own head. The model gives the members' mean. Every member learns from every row, by its own
    loss. The other arguments, the input and the output are as in `build_mlp`.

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
        target_link: The `link` of `TargetScaling`. `"auto"` suits long-tailed targets too.
        relevance: Whether to scale each number by how well it alone predicts y. It applies with
            `linear_term`, to a schema of 50 numbers or more and up to 20,000 rows.
        feature_dropout: Whether `dropout` also hides whole features, as far as `adapt` finds the
            target to be noisy. It needs a schema.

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
    hidden_dims = [check_int("block_dim", block_dim)] * check_depth(num_blocks)
    scaffold = Scaffold(
        num_numerical, task, output_dim, cardinalities, loss, tweedie_power, monotonic_cst
    )
    x, layout = scaffold.flat_features(
        embedding, normalization, linear_term, target_encoding, relevance
    )
    layers, signs = member_layers(
        layout,
        num_members=num_members,
        hidden_dims=hidden_dims,
        dropout=dropout,
        dropout_blocks=dropout_blocks,
        feature_dropout=bool(feature_dropout),
        variant=variant,
    )
    for layer in layers:
        x = layer(x)
    return scaffold.finish(x, "tabm", signs, bool(blend), target_link)
