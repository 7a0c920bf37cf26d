"""The DICE baseline."""

import math
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_numembed.arguments import check_int
from keras_numembed.binning.edges import BinOptions, find_edges
from keras_numembed.data.rows import Rows
from keras_numembed.layers.base import edge_table
from keras_numembed.layers.base.adaptive import AdaptiveLayer
from keras_numembed.layers.base.layer import Tensor, per_feature_matmul, register


@register
class DICEEmbedding(AdaptiveLayer):
    """Embeds each feature as a fixed point on a sphere, at an angle that grows with its value.

    With `a = pi * (x - min) / (max - min)`, `v[j] = cos(a) * sin(a) ** j`, except that the last
    is `sin(a) ** (d - 1)`. Each feature's `v` is turned by its own fixed random rotation.
    `adapt` finds the range, and values outside it are clipped.

    Args:
        embedding_dim: `d`, the length of each feature's vector.

    Shapes:
        (..., features) to (..., features, embedding_dim).

    Example:
        >>> x = np.arange(6.0).reshape(3, 2)
        >>> layer = DICEEmbedding(8)
        >>> layer.adapt(x)
        >>> tuple(layer(x).shape)
        (3, 2, 8)

    Reference:
        Sundararaman et al. (2020), Methods for Numeracy-Preserving Word Embeddings.
    """

    def __init__(self, embedding_dim: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.embedding_dim = check_int("embedding_dim", embedding_dim, high=4096)

    @property
    def width(self) -> int:
        return self.embedding_dim

    @property
    def _bounds_input(self) -> bool:
        return True

    def _build_features(self, num_features: int) -> None:
        self.edges = self._add_state("edges", (num_features, 2))
        self.rotation = self._add_float32_weight(
            "rotation",
            (num_features, self.embedding_dim, self.embedding_dim),
            lambda shape, dtype: ops.stack(
                [keras.initializers.Orthogonal()(shape[1:], dtype) for _ in range(shape[0])]
            ),
            trainable=False,
        )

    def _compute_state(self, rows: Rows, task: str | None) -> list[np.ndarray]:
        return [edge_table.pack(find_edges(rows, BinOptions(num_bins=1)), 2)]

    def _transform(self, x: Tensor) -> Tensor:
        angle = math.pi * edge_table.Bins(self.edges).fractions(x, clip=True)
        exponents = np.arange(self.embedding_dim, dtype="float32")
        powers = ops.power(ops.abs(ops.sin(angle)), exponents)
        point = powers * ops.where(exponents < exponents[-1], ops.cos(angle), 1.0)
        return per_feature_matmul(point, self.rotation)
