"""One vector for each feature of a table."""

import functools
from collections.abc import Mapping
from typing import Any

import numpy as np
from keras import ops

from keras_numembed.arguments import check_int
from keras_numembed.data.schema import Schema
from keras_numembed.layers.base.layer import (
    Piece,
    Shape,
    Tensor,
    deserialize,
    flatten_features,
    pick_features,
    register,
)
from keras_numembed.tabular.features import choices
from keras_numembed.tabular.features.categorical_embedding import CategoricalEmbedding
from keras_numembed.tabular.features.selection import Selection
from keras_numembed.tabular.table_layer import TableLayer


@register
class TableEmbedding(TableLayer):
    """Embeds `schema.transform(table)`: numbers normalised and embedded, categories looked up.

    A gap in a number has a learned vector, and an unseen category only its feature's bias.

    Args:
        schema: From `Schema.infer`. The layer keeps it as `schema`, in its saved file too.
        embedding_dim: The length of each feature's vector.
        embedding: A `NumericalEmbedding` name, or a layer of that width. Or a dict that gives
            some columns, by name or position, their own; the key `...` stands for the rest.
        normalization: `"quantile"`, `"standard"`, None, or a layer.
        flatten: Whether to join the features' vectors into one axis.
        kernel_regularizer, bias_regularizer, activity_regularizer: As in `Dense`, for the lookup
            and for embeddings given by name.

    Shapes:
        (..., features) to (..., features, embedding_dim), or (..., features * embedding_dim).

    Example:
        >>> table = {"age": [41, None, 29], "plan": ["basic", "plus", "basic"]}
        >>> schema = kne.Schema.infer(table)
        >>> layer = TableEmbedding(schema, embedding_dim=8)
        >>> layer.adapt(schema.transform(table))
        >>> tuple(layer(schema.transform(table)).shape)
        (3, 2, 8)
    """

    def __init__(
        self,
        schema: Schema,
        *,
        embedding_dim: int,
        embedding: choices.EmbeddingChoice = choices.DEFAULT_EMBEDDING,
        normalization: choices.LayerChoice = "quantile",
        flatten: bool = False,
        kernel_regularizer: Any = None,
        bias_regularizer: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(schema, **kwargs)
        self._set_regularizers(kernel_regularizer, bias_regularizer)
        self.flatten = bool(flatten)
        self.embedding_dim = check_int("embedding_dim", embedding_dim)
        common = {
            "dtype": self.dtype_policy,
            "kernel_regularizer": self.kernel_regularizer,
            "bias_regularizer": self.bias_regularizer,
        }
        chosen, _ = choices.choices_by_feature(embedding, schema.numerical, schema.names)
        self.embedding = self.normalization = self.gap_filling = self.lookup = None
        if chosen:
            make = functools.partial(choices.make_embedding, width=self.embedding_dim, **common)
            self.embedding = choices.group_embeddings(chosen, make)
            self._check_width(embedding)
            self.gap_filling = choices.make_gap_filling(schema.numerical, self.embedding)
            self.normalization = choices.make_normalization(normalization, dtype=self.dtype_policy)
        if counts := [feature.cardinality for feature in schema.categorical]:
            self.lookup = CategoricalEmbedding(counts, embedding_dim=self.embedding_dim, **common)
        self.trainable = kwargs.get("trainable", True)  # Reaches the new children.

    @property
    def width(self) -> int:
        return self.embedding_dim

    def _pieces(self) -> list[Piece]:
        numbers, codes = list(self.number_columns), list(self.code_columns)
        pieces = [Piece(self.lookup, codes, before=[Selection(codes)])] if codes else []
        for piece in self.embedding._pieces() if self.embedding else ():
            before = [Selection(numbers), *self._preparation(), *piece.before]
            features = [numbers[index] for index in piece.features]
            pieces.append(piece._replace(features=features, before=before))
        return pieces

    def _build_features(self, num_features: int) -> None:
        numbers, codes = list(self.number_columns), list(self.code_columns)
        for layer in (*self._preparation(), self.embedding, self.lookup):
            if layer is not None and not layer.built:
                layer.build((None, len(codes if layer is self.lookup else numbers)))

    def _transform(self, x: Tensor) -> Tensor:
        numbers, codes = list(self.number_columns), list(self.code_columns)
        blocks = []
        if self.embedding is not None:
            values = pick_features(x, numbers)
            for layer in self._preparation():
                values = layer(values)
            blocks.append(self.embedding(values))
        if self.lookup is not None:
            values = self._read_codes(x)
            blocks.append(self._void_where_no_codes(self.lookup(values), values))
        vectors = ops.concatenate([ops.cast(block, self._output_dtype) for block in blocks], -2)
        vectors = pick_features(vectors, np.argsort(numbers + codes).tolist(), axis=-2)
        return flatten_features(vectors) if self.flatten else vectors

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        if self.flatten:
            return (*input_shape[:-1], self.schema.num_features * self.embedding_dim)
        return (*input_shape, self.embedding_dim)

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> "TableEmbedding":
        layers = {key: deserialize(config[key]) for key in ("embedding", "normalization")}
        return cls(**{**config, **layers, "schema": Schema.from_config(config["schema"])})

    def _preparation(self) -> list[Any]:
        """Returns the layers that the numbers pass on their way to the embedding."""
        return [layer for layer in (self.gap_filling, self.normalization) if layer is not None]

    def _check_width(self, given: Any) -> None:
        shape = self.embedding and self.embedding.compute_output_shape((None, 1))
        if shape != (None, 1, self.embedding_dim):
            raise ValueError(
                f"`embedding` must give vectors of embedding_dim={self.embedding_dim}, "
                f"as 'L', 'Q-L' or 'PLR' do. Give a layer that `embedding_dim` too. "
                f"Received: embedding={given!r}, with vectors of shape {shape and shape[2:]}"
            )
