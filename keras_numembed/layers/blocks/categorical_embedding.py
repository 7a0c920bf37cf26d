"""Category tokens, for the Transformer."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from keras import ops

from keras_numembed.arguments import check_int
from keras_numembed.layers.base import FanUniform, Shape, Tensor, register
from keras_numembed.layers.blocks.categorical import CategoricalLayer


@register
class CategoricalEmbedding(CategoricalLayer):
    """Looks up a vector a category and adds a bias a feature. A code out of range gets the bias.

    Args:
        cardinalities: Each feature's number of categories.
        embedding_dim: The length of each vector.

    Shapes:
        (..., features) to (..., features, embedding_dim).
    """

    def __init__(self, cardinalities: Sequence[int], *, embedding_dim: int, **kwargs: Any) -> None:
        super().__init__(cardinalities, **kwargs)
        self.embedding_dim = check_int("embedding_dim", embedding_dim)

    def build(self, input_shape: Shape) -> None:
        width = self.embedding_dim
        self.embeddings = self.add_weight(
            name="embeddings", shape=(sum(self.cardinalities), width), initializer=FanUniform(width)
        )
        self.bias = self.add_weight(
            name="bias", shape=(len(self.cardinalities), width), initializer=FanUniform(width)
        )

    def call(self, inputs: Tensor) -> Tensor:
        counts = np.array([self.cardinalities], "int32")  # As a vector, LiteRT takes it for a bias.
        codes = ops.cast(inputs, "int32")
        is_known = ops.logical_and(codes >= 0, ops.less(codes, counts))
        rows = ops.add(ops.where(is_known, codes, 0), np.cumsum(counts, 1, dtype="int32") - counts)
        vectors = ops.take(self.embeddings, rows, axis=0)
        return vectors * ops.cast(ops.expand_dims(is_known, -1), vectors.dtype) + self.bias

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return (*input_shape, self.embedding_dim)
