"""The Transformer's CLS token."""

from keras import ops

from keras_numembed.layers.base.layer import BaseLayer, FanUniform, Shape, Tensor, register


@register
class ClassToken(BaseLayer):
    """Puts one learned token before the others.

    Shapes:
        (rows, tokens, width) to (rows, 1 + tokens, width).
    """

    def compute_mask(self, inputs: Tensor, previous_mask: Tensor) -> None:
        return None  # It would be one token short.

    def build(self, input_shape: tuple[int, ...]) -> None:
        width = input_shape[-1]
        self.token = self.add_weight(name="token", shape=(width,), initializer=FanUniform(width))

    def call(self, inputs: Tensor) -> Tensor:
        return ops.concatenate([ops.zeros_like(inputs[:, :1]) + self.token, inputs], axis=1)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        rows, tokens, width = input_shape
        return rows, tokens and tokens + 1, width
