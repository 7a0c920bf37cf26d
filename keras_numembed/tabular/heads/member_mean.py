"""The mean of TabM's members."""

from dataclasses import replace
from typing import Any

import keras
from keras import ops

from keras_numembed.layers.base.interception import watchable
from keras_numembed.layers.base.layer import Shape, Tensor, register
from keras_numembed.tabular.backbones.members import for_training
from keras_numembed.tabular.heads.output import Output, OutputLayer

_TINY = 1e-7


@register
class MemberMean(OutputLayer):
    """Averages the members' predictions.

    In training it keeps them apart, as `backbones/members.py` describes.

    Attributes:
        link: What the members' values came through last: "sigmoid", "softmax" or "linear".
            The model that it is in sets that.
        label_smoothing: How far training smooths the labels. `train` sets that.
        are_separate: Whether no member may affect another, as in a pack. One that has diverged
            then gives the loss a harmless value: PyTorch's cross-entropy would raise.

    Shapes:
        (rows, members, outputs) to (rows, outputs).
    """

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.seed_generator = keras.random.SeedGenerator()
        self.link, self.label_smoothing = "linear", 0.0
        self.are_separate = False

    @watchable
    def call(self, inputs: Tensor, training: bool = False) -> Tensor:
        if not training:
            return self.average(inputs)
        if self.are_separate:
            inputs = ops.where(ops.isnan(inputs), 0.5, inputs)
        logits = inputs if self.link == "linear" else ops.log(ops.maximum(inputs, _TINY))
        if self.link == "sigmoid":
            logits = logits - ops.log(ops.maximum(1 - inputs, _TINY))
        options = keras.activations.get(self.link), self.label_smoothing, self.seed_generator
        return for_training(logits, *options, may_be_rows=True, are_separate=self.are_separate)

    def _describe_output(self, before: Output) -> Output:
        return replace(before, members=self)

    def average(self, members: Tensor) -> Tensor:
        """Returns the prediction."""
        return ops.mean(members, axis=1)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape[0], input_shape[2]
