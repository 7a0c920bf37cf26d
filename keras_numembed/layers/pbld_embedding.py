"""RealMLP's periodic embedding."""

import math
from typing import Any

import keras
from keras import ops

from keras_numembed.arguments import check_float, check_int
from keras_numembed.layers.base.input_checks import InputCheckingLayer
from keras_numembed.layers.base.layer import (
    FanUniform,
    Tensor,
    per_feature_matmul,
    register,
)
from keras_numembed.layers.base.waves import sine_and_cosine


@register
class PBLDEmbedding(InputCheckingLayer):
    """Embeds each feature as a linear map of shifted cosines, with the value itself appended.

    `f(x) = [cos(2 * pi * c * x + phases) @ kernel + bias, x]`. It needs normalised input.

    Args:
        embedding_dim: The length of each feature's vector, x included.
        num_frequencies: The number of frequencies `c` of each feature.
        sigma: The standard deviation of the initial frequencies.
        kernel_regularizer, bias_regularizer: As in `Dense`.

    Shapes:
        (..., features) to (..., features, embedding_dim).

    Example:
        >>> tuple(PBLDEmbedding()(np.zeros((5, 3))).shape)
        (5, 3, 4)

    Reference:
        Holzmüller, Grinsztajn and Steinwart (2024), Better by Default.
    """

    def __init__(
        self,
        embedding_dim: int = 4,
        *,
        num_frequencies: int = 16,
        sigma: float = 0.1,
        kernel_regularizer: Any = None,
        bias_regularizer: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self._set_regularizers(kernel_regularizer, bias_regularizer)
        self.embedding_dim = check_int("embedding_dim", embedding_dim, low=2)
        self.num_frequencies = check_int("num_frequencies", num_frequencies)
        self.sigma = check_float("sigma", sigma)

    @property
    def width(self) -> int:
        return self.embedding_dim

    def _build_features(self, num_features: int) -> None:
        count, units = self.num_frequencies, self.embedding_dim - 1
        self.frequencies = self._add_float32_weight(
            "frequencies", (num_features, count), keras.initializers.RandomNormal(stddev=self.sigma)
        )
        self.phases = self._add_float32_weight(
            "phases", (num_features, count), keras.initializers.RandomUniform(-math.pi, math.pi)
        )
        self.kernel = self._add_float32_weight(
            "kernel", (num_features, count, units), FanUniform(count), self.kernel_regularizer
        )
        self.bias = self._add_float32_weight(
            "bias", (num_features, units), FanUniform(count), self.bias_regularizer
        )

    def _transform(self, x: Tensor) -> Tensor:
        x = ops.expand_dims(x, -1)
        _, waves = sine_and_cosine(x * self.frequencies + self.phases / (2 * math.pi), 1.0)
        return ops.concatenate([per_feature_matmul(waves, self.kernel) + self.bias, x], axis=-1)
