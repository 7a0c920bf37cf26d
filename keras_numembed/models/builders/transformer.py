"""The Transformer backbone."""

from collections.abc import Sequence
from typing import Any

import keras

from keras_numembed.arguments import check_int
from keras_numembed.data.schema import Schema
from keras_numembed.layers.base.bin_encoding import BinEncoding
from keras_numembed.layers.base.layer import FanUniform, Tensor
from keras_numembed.layers.kinds import options_of
from keras_numembed.layers.numerical_embedding import NumericalEmbedding
from keras_numembed.layers.periodic import Periodic
from keras_numembed.models.builders.scaffold import (
    Scaffold,
    check_depth,
    check_rates,
    drop,
    linear,
)
from keras_numembed.tabular.backbones.class_token import ClassToken
from keras_numembed.tabular.backbones.reglu import ReGLU
from keras_numembed.tabular.features.categorical_embedding import CategoricalEmbedding
from keras_numembed.tabular.features.choices import (
    DEFAULT_EMBEDDING,
    EmbeddingChoice,
    LayerChoice,
    make_embedding,
)

_DEFAULT_WIDTH = 192


def build_transformer(
    num_numerical: int | Schema,
    *,
    task: Any = None,
    output_dim: Any = None,
    cardinalities: Sequence[int] = (),
    embedding: EmbeddingChoice = DEFAULT_EMBEDDING,
    normalization: LayerChoice = "quantile",
    embedding_dim: int | None = None,
    num_blocks: int = 3,
    num_heads: int = 8,
    ffn_dim: int = 256,
    attention_dropout: float = 0.2,
    ffn_dropout: float = 0.1,
    residual_dropout: float = 0.0,
    loss: Any = None,
    tweedie_power: float = 1.5,
) -> keras.Model:
    """Builds an uncompiled FT-Transformer that takes raw features and gives predictions.

    Each feature is a token. Pre-norm blocks of attention and a ReGLU feed-forward layer feed a
    learned CLS token, from which the head predicts. The other arguments, the input and the
    output are as in `build_mlp`, except that None, Fourier and the bare Q, T and P are refused.

    Args:
        embedding_dim: The width of the tokens: that of an `embedding` layer, else 192.
        num_blocks: The number of blocks.
        num_heads: The number of attention heads, which must divide the width.
        ffn_dim: The feed-forward width after the ReGLU.
        attention_dropout: The rate on the attention weights.
        ffn_dropout: The rate after the ReGLU.
        residual_dropout: The rate on both branches' results.

    Example:
        >>> build_transformer(8, embedding="T-L", embedding_dim=64).output_shape
        (None, 1)

    Reference:
        Gorishniy, Rubachev, Khrulkov and Babenko (2021), Revisiting Deep Learning Models for
        Tabular Data.
    """
    num_heads, ffn_dim = check_int("num_heads", num_heads), check_int("ffn_dim", ffn_dim)
    attention_dropout, ffn_dropout, residual_dropout = check_rates(
        attention_dropout=attention_dropout,
        ffn_dropout=ffn_dropout,
        residual_dropout=residual_dropout,
    )
    scaffold = Scaffold(num_numerical, task, output_dim, cardinalities, loss, tweedie_power)
    x = _tokens(scaffold, embedding, normalization, embedding_dim)
    width = x.shape[-1]
    if width % num_heads:
        raise ValueError(
            "`num_heads` must divide the embedding's width. "
            f"Received: num_heads={num_heads}, embedding_dim={width}"
        )
    for number in range(1, check_depth(num_blocks) + 1):
        block = f"block_{number}"
        queries = context = x if number == 1 else _norm(x, f"{block}_attention_norm")
        if number == num_blocks:  # Only the CLS token is read after this.
            first = keras.layers.Cropping1D((0, x.shape[1] - 1), name="class_token_only")
            x, queries = first(x), first(context)
        branch = keras.layers.MultiHeadAttention(
            num_heads,
            width // num_heads,
            dropout=attention_dropout,
            kernel_initializer=FanUniform(width),
            name=f"{block}_attention",
        )(queries, context)
        x = _add(x, branch, residual_dropout, f"{block}_attention")
        branch = linear(_norm(x, f"{block}_ffn_norm"), 2 * ffn_dim, name=f"{block}_ffn_hidden")
        branch = drop(ReGLU(name=f"{block}_reglu")(branch), ffn_dropout, f"{block}_ffn_dropout")
        branch = linear(branch, width, name=f"{block}_ffn_output")
        x = _add(x, branch, residual_dropout, f"{block}_ffn")
    x = _norm(keras.layers.Flatten(name="flatten")(x), "head_norm")
    return scaffold.finish(keras.layers.ReLU(name="head_relu")(x), "transformer")


def check_token_embedding(embedding: LayerChoice) -> None:
    """Raises unless the embedding gives each feature a token that says which feature it is."""
    kind = embedding.kind if isinstance(embedding, NumericalEmbedding) else embedding
    is_bare = isinstance(kind, str) and "embedding_dim" not in options_of(kind)
    if kind is None or is_bare or isinstance(kind, BinEncoding | Periodic):
        raise ValueError(
            "Attention ignores order, so the Transformer needs one token a feature that says "
            "which feature it is. Use an `embedding` with a linear map, such as 'L', 'Q-L' or "
            f"'PLR'. Received: embedding={kind!r}"
        )


def _tokens(
    scaffold: Scaffold,
    embedding: EmbeddingChoice,
    normalization: LayerChoice,
    embedding_dim: int | None,
) -> Tensor:
    width = _DEFAULT_WIDTH if embedding_dim is None else check_int("embedding_dim", embedding_dim)
    parts = []
    if scaffold.table.numerical:

        def make(choice: LayerChoice, **kwargs: Any) -> Any:
            check_token_embedding(choice)
            return make_embedding(choice, width, **kwargs)

        tokens: Tensor = scaffold.table.embed(embedding, normalization, make)[0]
        if len(tokens.shape) != 3 or embedding_dim not in (None, tokens.shape[-1]):
            raise ValueError(
                "The Transformer needs one token a feature: `embedding` must give shape "
                f"(rows, features, {embedding_dim or 'width'}). Received: shape {tokens.shape}"
            )
        parts, width = [tokens], tokens.shape[-1]
    if scaffold.table.cardinalities:
        lookup = CategoricalEmbedding(
            scaffold.table.cardinalities, embedding_dim=width, name="categories"
        )
        parts.append(lookup(scaffold.table.codes))
    x = parts[0] if len(parts) == 1 else keras.layers.Concatenate(axis=1, name="tokens")(parts)
    return ClassToken(name="class_token")(x)


def _norm(x: Tensor, name: str) -> Tensor:
    return keras.layers.LayerNormalization(epsilon=1e-5, name=name)(x)


def _add(x: Tensor, branch: Tensor, rate: float, name: str) -> Tensor:
    return keras.layers.Add(name=f"{name}_add")([x, drop(branch, rate, f"{name}_residual_dropout")])
