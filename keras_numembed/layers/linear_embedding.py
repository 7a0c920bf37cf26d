"""The paper's L on a scalar."""

from typing import Any

import keras
from keras import ops

from keras_numembed.arguments import check_int
from keras_numembed.layers.base.input_checks import InputCheckingLayer
from keras_numembed.layers.base.layer import (
    FanUniform,
    LinearMap,
    Tensor,
    is_rising,
    register,
    signed,
    to_float64,
)


@register
class LinearEmbedding(InputCheckingLayer):
    """Embeds each feature as `slope * x + bias`, with its own two vectors.

    Args:
        embedding_dim: The length of each feature's vector.
        activation: Applied to the result.
        non_negative: Whether to use the weights' absolute values, which makes the layer rise.
        kernel_regularizer, bias_regularizer: As in `Dense`. The kernel is the slope.

    Shapes:
        (..., features) to (..., features, embedding_dim).

    Example:
        >>> tuple(LinearEmbedding(16, activation="relu")(np.zeros((5, 3))).shape)
        (5, 3, 16)

    Reference:
        Gorishniy, Rubachev and Babenko (2022), section 3.4.
    """

    def __init__(
        self,
        embedding_dim: int,
        *,
        activation: Any = None,
        non_negative: bool = False,
        kernel_regularizer: Any = None,
        bias_regularizer: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self._set_regularizers(kernel_regularizer, bias_regularizer)
        self.embedding_dim = check_int("embedding_dim", embedding_dim)
        self.activation = keras.activations.get(activation)
        self.non_negative = bool(non_negative)

    @property
    def width(self) -> int:
        return self.embedding_dim

    @property
    def _keeps_order(self) -> bool:
        return self.non_negative and is_rising(self.activation)

    def _build_features(self, num_features: int) -> None:
        shape = (num_features, self.embedding_dim)
        self.slope = self._add_float32_weight(
            "slope", shape, FanUniform(self.embedding_dim), self.kernel_regularizer
        )
        self.bias = self._add_float32_weight(
            "bias", shape, FanUniform(self.embedding_dim), self.bias_regularizer
        )

    def _transform(self, x: Tensor) -> Tensor:
        slope = signed(self.slope, self.non_negative)
        return self.activation(ops.expand_dims(x, -1) * slope + self.bias)

    def _linear_map(self) -> LinearMap | None:
        if self.activation is not keras.activations.linear:
            return None
        slope = to_float64(signed(self.slope, self.non_negative))
        return LinearMap([], slope[:, None], to_float64(self.bias))
