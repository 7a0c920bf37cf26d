"""Picking some of a row's features."""

from collections.abc import Iterable
from typing import Any

import keras
from keras import ops

from keras_numembed.layers.base.layer import BaseLayer, Shape, Tensor, pick_features, register


@register
class Selection(BaseLayer):
    """Keeps the features at `positions`, in that order and in their own dtype.

    Shapes:
        (..., features) to (..., len(positions)).
    """

    def __init__(self, positions: Iterable[int], **kwargs: Any) -> None:
        super().__init__(**{**kwargs, "autocast": False})
        self.positions = tuple(map(int, positions))

    def call(self, inputs: Tensor) -> Tensor:
        return pick_features(inputs, list(self.positions))

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return (*input_shape[:-1], len(self.positions))

    def compute_output_spec(self, inputs: Tensor) -> Tensor:
        return type(inputs)(self.compute_output_shape(inputs.shape), inputs.dtype)


@register
class CategoryCodes(Selection):
    """Picks the category codes out of `schema.transform`'s floats. A missing one is -1."""

    def call(self, inputs: Tensor) -> Tensor:
        codes = super().call(inputs)
        return ops.cast(ops.where(ops.isnan(codes), -1.0, codes), "int32")

    def compute_output_spec(self, inputs: Tensor) -> Tensor:
        return keras.KerasTensor(self.compute_output_shape(inputs.shape), "int32")
