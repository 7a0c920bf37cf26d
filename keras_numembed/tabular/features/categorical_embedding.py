"""Category tokens, for the Transformer and `TableEmbedding`."""

from collections.abc import Sequence
from typing import Any

from keras_numembed.arguments import check_int
from keras_numembed.layers.base.layer import FanUniform, Shape, Tensor, register
from keras_numembed.tabular.features.categorical import CategoricalLayer


@register
class CategoricalEmbedding(CategoricalLayer):
    """Looks up a vector a category and adds a bias a feature. A code out of range gets the bias.

    Args:
        cardinalities: Each feature's number of categories.
        embedding_dim: The length of each vector.
        kernel_regularizer, bias_regularizer: As in `Dense`. The kernel is the vectors.

    Shapes:
        (..., features) to (..., features, embedding_dim).
    """

    def __init__(
        self,
        cardinalities: Sequence[int],
        *,
        embedding_dim: int,
        kernel_regularizer: Any = None,
        bias_regularizer: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(cardinalities, **kwargs)
        self._set_regularizers(kernel_regularizer, bias_regularizer)
        self.embedding_dim = check_int("embedding_dim", embedding_dim)

    def build(self, input_shape: Shape) -> None:
        width = self.embedding_dim
        self.embeddings = self.add_weight(
            name="embeddings",
            shape=(sum(self.cardinalities), width),
            initializer=FanUniform(width),
            regularizer=self.kernel_regularizer,
        )
        self.bias = self.add_weight(
            name="bias",
            shape=(len(self.cardinalities), width),
            initializer=FanUniform(width),
            regularizer=self.bias_regularizer,
        )

    def call(self, inputs: Tensor) -> Tensor:
        return self.look_up(self.embeddings, inputs) + self.bias

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return (*input_shape, self.embedding_dim)
