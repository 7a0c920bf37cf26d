"""A dense layer that keeps the order of some of its inputs."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_numembed.layers.base.layer import (
    BaseLayer,
    FanUniform,
    Shape,
    Tensor,
    per_feature_matmul,
    register,
)


@register
class MonotoneDense(BaseLayer):
    """A dense layer whose first units never fall as a constrained input moves its own way.

    Those units take the absolute values of their weights on the constrained inputs. The other
    units do not see these inputs at all, so later layers may use them freely. Half of the
    constrained units get ReLU's mirror image, since ReLU alone could give only convex functions.

    Args:
        units: The length of the output.
        signs: For each input, 1 or -1 if it is constrained, else 0.
        constrained_units: How many units see the constrained inputs.
        is_head: Whether it has no activation, and each member a kernel of its own.

    Shapes:
        (rows, width) or (rows, members, width) to (..., units).

    Reference:
        Runje and Shankaranarayana (2023), Constrained Monotonic Neural Networks.
    """

    def __init__(
        self,
        units: int,
        *,
        signs: Sequence[int],
        constrained_units: int,
        is_head: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.units, self.constrained_units, self.is_head = units, constrained_units, is_head
        self.signs = np.array(signs, "float32")

    @property
    def output_signs(self) -> list[int]:
        """The `signs` of a layer that reads this one."""
        return [int(unit < self.constrained_units) for unit in range(self.units)]

    def build(self, input_shape: tuple[int, ...]) -> None:
        members, width = input_shape[1:-1] if self.is_head else (), input_shape[-1]
        # Weights of one sign add up where others cancel, so they must start and stay smaller.
        scale = np.where(self.signs, max(np.count_nonzero(self.signs) / 4, 1) ** -0.5, 0)
        sees = np.arange(self.units) < self.constrained_units
        self._constrained = np.outer(self.signs * scale, sees).astype("float32")
        self._free = (self.signs == 0)[:, None].astype("float32")
        is_mirrored = sees & (np.arange(self.units) % 2 == 1)
        self._mirror = np.where(is_mirrored, -1, 1).astype("float32")
        self.kernel = self.add_weight(
            name="kernel", shape=(*members, width, self.units), initializer=FanUniform(width)
        )
        self.bias = self.add_weight(
            name="bias", shape=(*members, self.units), initializer=FanUniform(width)
        )

    @property
    def effective_kernel(self) -> Tensor:
        """The matrix that the inputs are multiplied by."""
        kernel = ops.convert_to_tensor(self.kernel)
        constrained, free = (ops.cast(a, kernel.dtype) for a in (self._constrained, self._free))
        return ops.abs(kernel) * constrained + kernel * free

    def activation_layers(self) -> list[keras.layers.Layer]:
        """Returns Keras layers that do what `activate` does, for `fuse`."""
        if self.is_head:
            return []
        flips = [keras.layers.Rescaling(self._mirror.tolist()) for _ in range(2)]
        return [flips[0], keras.layers.ReLU(), flips[1]]

    def activate(self, x: Tensor) -> Tensor:
        """Applies ReLU, or its mirror image, to each unit."""
        mirror = ops.cast(self._mirror, x.dtype)
        return x if self.is_head else ops.relu(x * mirror) * mirror

    def call(self, inputs: Tensor) -> Tensor:
        multiply = per_feature_matmul if len(self.kernel.shape) == 3 else ops.matmul
        return self.activate(multiply(inputs, self.effective_kernel) + self.bias)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return (*input_shape[:-1], self.units)
