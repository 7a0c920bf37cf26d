"""The mean of TabM's members."""

from dataclasses import replace
from typing import Any

import keras
from keras import ops

from keras_numembed.layers.base import Shape, Tensor, register
from keras_numembed.layers.interception import watchable
from keras_numembed.layers.members import are_members_rows, draw_members, smooth_labels
from keras_numembed.layers.output import Output, OutputLayer

_TINY = 1e-7


@register
class MemberMean(OutputLayer):
    """Averages the members' predictions.

    In training it keeps them apart, as `layers/members.py` describes.

    Attributes:
        smoothing: The link of the members' probabilities and how far training smooths their
            labels, if it does.

    Shapes:
        (rows, members, outputs) to (rows, outputs).
    """

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.seed_generator = keras.random.SeedGenerator()
        self.smoothing: tuple[str, float] | None = None

    @watchable
    def call(self, inputs: Tensor, training: bool = False) -> Tensor:
        if not training:
            return self.average(inputs)
        if are_members_rows():
            outputs = ops.reshape(inputs, (-1, inputs.shape[-1]))
        else:
            outputs = ops.sum(inputs * draw_members(inputs, self.seed_generator), axis=1)
        if self.smoothing is None:
            return outputs
        link, amount = self.smoothing
        logits = ops.log(ops.maximum(outputs, _TINY))
        if link == "sigmoid":
            logits = logits - ops.log(ops.maximum(1 - outputs, _TINY))
        return keras.activations.get(link)(smooth_labels(logits, outputs, amount))

    def describe_output(self, before: Output) -> Output:
        return replace(before, members=self)

    def average(self, members: Tensor) -> Tensor:
        """Returns the prediction."""
        return ops.mean(members, axis=1)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape[0], input_shape[2]
