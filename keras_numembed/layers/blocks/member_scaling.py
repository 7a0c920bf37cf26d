"""Where TabM's members part ways."""

import random
from collections.abc import Sequence
from typing import Any

import numpy as np
from keras import ops

from keras_numembed.arguments import check_int
from keras_numembed.layers.base import ConfiguredLayer, Shape, Tensor, register


@register
class MemberScaling(ConfiguredLayer):
    """Copies each row once a member, and multiplies each copy by that member's own vector.

    Args:
        num_members: The number of members.
        feature_widths: How many inputs each feature has. The vectors start from one standard
            normal draw a member and feature.

    Shapes:
        (rows, width) to (rows, num_members, width).
    """

    def __init__(self, num_members: int, *, feature_widths: Sequence[int], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.num_members = check_int("num_members", num_members)
        self.feature_widths = [int(width) for width in feature_widths]

    def build(self, input_shape: Shape) -> None:
        rng = np.random.default_rng(random.getrandbits(64))
        draws = rng.standard_normal((self.num_members, len(self.feature_widths)), np.float32)
        initial = draws.repeat(self.feature_widths, axis=1)
        self.scale = self.add_weight(
            name="scale",
            shape=initial.shape,
            initializer=lambda shape, dtype: ops.convert_to_tensor(initial, dtype),
        )

    def call(self, inputs: Tensor) -> Tensor:
        return ops.expand_dims(inputs, 1) * self.scale

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape[0], self.num_members, input_shape[1]
