"""The paper's L on a scalar."""

from typing import Any

import keras
from keras import ops

from keras_numembed.arguments import check_int
from keras_numembed.layers.base import FanUniform, FeatureLayer, Tensor, register


@register
class LinearEmbedding(FeatureLayer):
    """Embeds each feature as `slope * x + bias`, with its own two vectors.

    Args:
        embedding_dim: The length of each feature's vector.
        activation: Applied to the result.

    Shapes:
        (..., features) to (..., features, embedding_dim).

    Example:
        >>> tuple(LinearEmbedding(16, activation="relu")(np.zeros((5, 3))).shape)
        (5, 3, 16)

    Reference:
        Gorishniy, Rubachev and Babenko (2022), section 3.4.
    """

    def __init__(self, embedding_dim: int, *, activation: Any = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.embedding_dim = check_int("embedding_dim", embedding_dim)
        self.activation = keras.activations.get(activation)

    @property
    def width(self) -> int:
        return self.embedding_dim

    def build_features(self, num_features: int) -> None:
        shape = (num_features, self.embedding_dim)
        self.slope = self.add_float32_weight("slope", shape, FanUniform(self.embedding_dim))
        self.bias = self.add_float32_weight("bias", shape, FanUniform(self.embedding_dim))

    def transform(self, x: Tensor) -> Tensor:
        return self.activation(ops.expand_dims(x, -1) * self.slope + self.bias)
