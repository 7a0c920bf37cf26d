"""The hidden layer of the full TabM."""

from typing import Any

import keras
from keras import ops

from keras_numembed.arguments import check_int
from keras_numembed.layers.base.layer import BaseLayer, FanUniform, Shape, Tensor, register


@register
class MemberDense(BaseLayer):
    """One kernel for all members, each of which has its own scales and bias.

    `y[m] = activation((x[m] * input_scale[m]) @ kernel * output_scale[m] + bias[m])`. The scales
    start at 1 and the biases equal, so that it begins as one shared dense layer.

    Args:
        units: The length of each member's output.
        activation: Applied to the result.
        scale_input: Whether to have `input_scale`. After `MemberScaling` it would add nothing.

    Shapes:
        (rows, members, width) to (rows, members, units).

    Reference:
        Wen, Tran and Ba (2020), BatchEnsemble.
    """

    def __init__(
        self, units: int, *, activation: Any = None, scale_input: bool = True, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.units = check_int("units", units)
        self.activation = keras.activations.get(activation)
        self.scale_input = bool(scale_input)

    def build(self, input_shape: tuple[int, ...]) -> None:
        _, members, width = input_shape
        self.kernel = self.add_weight(
            name="kernel", shape=(width, self.units), initializer=FanUniform(width)
        )
        self.bias = self.add_weight(
            name="bias",
            shape=(members, self.units),
            initializer=lambda shape, dtype: ops.tile(
                FanUniform(width)((1, self.units), dtype), (members, 1)
            ),
        )
        self.output_scale = self.add_weight(
            name="output_scale", shape=(members, self.units), initializer="ones"
        )
        if self.scale_input:
            self.input_scale = self.add_weight(
                name="input_scale", shape=(members, width), initializer="ones"
            )

    def call(self, inputs: Tensor) -> Tensor:
        x = inputs * self.input_scale if self.scale_input else inputs
        return self.activation(ops.matmul(x, self.kernel) * self.output_scale + self.bias)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return (*input_shape[:-1], self.units)
