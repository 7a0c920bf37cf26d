"""The Transformer's feed-forward activation."""

from keras import ops

from keras_numembed.layers.base.layer import BaseLayer, Shape, Tensor, register


@register
class ReGLU(BaseLayer):
    """Multiplies the first half of the last axis by the ReLU of the second half.

    Shapes:
        (..., 2 * width) to (..., width).
    """

    def call(self, inputs: Tensor) -> Tensor:
        values, gates = ops.split(inputs, 2, axis=-1)
        return values * ops.relu(gates)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return (*input_shape[:-1], input_shape[-1] and input_shape[-1] // 2)
