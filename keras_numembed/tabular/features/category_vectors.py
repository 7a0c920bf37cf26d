"""Learned vectors for categories too many for one-hot."""

from collections.abc import Sequence
from typing import Any

from keras_numembed.layers.base.layer import FanUniform, Shape, Tensor, flatten_features, register
from keras_numembed.tabular.features.categorical import CategoricalLayer

_SCALE = 0.3


@register
class CategoryVectors(CategoricalLayer):
    """Joins one short vector for each feature. A code out of range gives zeros.

    A rare level's vector could memorise its few rows, so the vectors start near zero, learn
    slowly and, being named a kernel, decay.

    Shapes:
        (..., features) to (..., features * width).
    """

    def __init__(self, cardinalities: Sequence[int], *, width: int, **kwargs: Any) -> None:
        super().__init__(cardinalities, **kwargs)
        self.width = width

    def build(self, input_shape: Shape) -> None:
        shape = (sum(self.cardinalities), self.width)
        self.kernel = self.add_weight(name="kernel", shape=shape, initializer=FanUniform(128))

    def call(self, inputs: Tensor) -> Tensor:
        return flatten_features(self.look_up(self.kernel, inputs)) * _SCALE

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return (*input_shape[:-1], len(self.cardinalities) * self.width)
