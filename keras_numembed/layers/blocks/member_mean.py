"""The mean of TabM's members."""

from dataclasses import replace
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_numembed.layers.base import Shape, Tensor, register
from keras_numembed.layers.interception import watchable
from keras_numembed.layers.output import Output, OutputLayer


def draw_members(members: Tensor, seed: keras.random.SeedGenerator) -> Tensor:
    """Returns (rows, members, 1), with a 1 for one random member in each row."""
    count = members.shape[1]
    # JAX takes far longer to compile `randint`.
    draws = keras.random.uniform((ops.shape(members)[0], 1, 1), dtype="float32", seed=seed)
    numbers = np.arange(count, dtype="float32").reshape(1, count, 1)
    return ops.cast(ops.equal(ops.floor(draws * count), numbers), members.dtype)


@register
class MemberMean(OutputLayer):
    """Averages the members' predictions.

    In training it gives each row one member's prediction instead, so that they learn apart under
    any loss. It also keeps all of them for `take_members`, with which `train` scores each one.

    Shapes:
        (rows, members, outputs) to (rows, outputs).
    """

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.seed_generator = keras.random.SeedGenerator()
        self._members: Tensor | None = None
        self._training_calls = 0

    @watchable
    def call(self, inputs: Tensor, training: bool = False) -> Tensor:
        if not training:
            if self._training_calls:
                self.take_members()
            return self.average(inputs)
        self._members = inputs
        self._training_calls += 1
        return ops.sum(inputs * draw_members(inputs, self.seed_generator), axis=1)

    def describe_output(self, before: Output) -> Output:
        return replace(before, members=self)

    def average(self, members: Tensor) -> Tensor:
        """Returns the prediction."""
        return ops.mean(members, axis=1)

    def take_members(self) -> Tensor | None:
        """Returns the input of the training call since the last time, if there was just one."""
        members = self._members if self._training_calls == 1 else None
        self._members = None
        self._training_calls = 0
        return members

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape[0], input_shape[2]
