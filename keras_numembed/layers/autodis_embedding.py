"""The AutoDis baseline."""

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


@register
class AutoDisEmbedding(InputCheckingLayer):
    """Embeds each feature as a learned soft choice among its own meta-embeddings.

    `f(x) = softmax(leaky_relu(slope * x) @ score_kernel / temperature) @ kernel`, with no
    biases, as in the paper's runs. It needs normalised input.

    Args:
        embedding_dim: The length of each feature's vector.
        num_meta_embeddings: The number of vectors that each feature chooses among.
        temperature: A lower one makes the choice harder.
        kernel_regularizer, bias_regularizer: As in `Dense`. Every weight is a kernel.

    Shapes:
        (..., features) to (..., features, embedding_dim).

    Example:
        >>> tuple(AutoDisEmbedding(8)(np.zeros((5, 3))).shape)
        (5, 3, 8)

    Reference:
        Guo et al. (2021), An Embedding Learning Framework for Numerical Features in CTR
        Prediction.
    """

    def __init__(
        self,
        embedding_dim: int,
        *,
        num_meta_embeddings: int = 32,
        temperature: float = 0.1,
        kernel_regularizer: Any = None,
        bias_regularizer: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self._set_regularizers(kernel_regularizer, bias_regularizer)
        self.embedding_dim = check_int("embedding_dim", embedding_dim)
        self.num_meta_embeddings = check_int("num_meta_embeddings", num_meta_embeddings, high=4096)
        self.temperature = check_float("temperature", temperature)

    @property
    def width(self) -> int:
        return self.embedding_dim

    def _build_features(self, num_features: int) -> None:
        count = self.num_meta_embeddings
        shape = (num_features, count)
        self.slope = self._add_float32_weight(
            "slope", shape, FanUniform(count), self.kernel_regularizer
        )
        self.score_kernel = self._add_float32_weight(
            "score_kernel", (*shape, count), FanUniform(count), self.kernel_regularizer
        )
        self.kernel = self._add_float32_weight(
            "kernel",
            (*shape, self.embedding_dim),
            keras.initializers.RandomUniform(0.01, 1.0),
            self.kernel_regularizer,
        )

    def _transform(self, x: Tensor) -> Tensor:
        # leaky_relu(slope * x) is |x| times one of two vectors, chosen by the sign of x, so the
        # square kernel meets those two and not every row.
        positive, negative = (
            per_feature_matmul(ops.leaky_relu(self.slope * sign, 0.01), self.score_kernel)
            for sign in (1.0, -1.0)
        )
        x = ops.expand_dims(x, -1) / self.temperature
        scores = ops.abs(x) * ops.where(x > 0, positive, negative)
        return per_feature_matmul(ops.softmax(scores), self.kernel)
