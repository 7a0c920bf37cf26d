"""Where TabM's members meet again."""

from keras import ops

from keras_numembed.layers.base import BaseLayer, Shape, Tensor, register


@register
class MemberMean(BaseLayer):
    """Averages the members' predictions. In a model that ends with it, `train` scores each one.

    Shapes:
        (rows, members, outputs) to (rows, outputs).
    """

    averages_members = True

    def call(self, inputs: Tensor) -> Tensor:
        return ops.mean(inputs, axis=1)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape[0], input_shape[2]
