"""Each TabM member's own scaling of the input."""

import random
from collections.abc import Sequence
from typing import Any

import numpy as np
from keras import ops

from keras_numembed.arguments import check_int
from keras_numembed.backends import copy_to_numpy
from keras_numembed.layers.base.layer import BaseLayer, Shape, Tensor, register


@register
class MemberScaling(BaseLayer):
    """Copies each row once a member, and multiplies each copy by that member's own vector.

    Args:
        num_members: The number of members.
        feature_widths: How many inputs each feature has. The vectors start from one standard
            normal draw a member and feature.
        non_negative: The inputs whose factors are taken as absolute values.
        optional: The inputs that every other member does not see.

    Shapes:
        (rows, width) to (rows, num_members, width).
    """

    def __init__(
        self,
        num_members: int,
        *,
        feature_widths: Sequence[int],
        non_negative: Sequence[int] = (),
        optional: Sequence[int] = (),
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.num_members = check_int("num_members", num_members)
        self.feature_widths = [int(width) for width in feature_widths]
        self.optional = tuple(map(int, optional))
        self.non_negative = [int(position) for position in non_negative]

    def build(self, input_shape: Shape) -> None:
        rng = np.random.default_rng(random.getrandbits(64))
        draws = rng.standard_normal((self.num_members, len(self.feature_widths)), np.float32)
        initial = draws.repeat(self.feature_widths, axis=1)
        self.scale = self.add_weight(
            name="scale",
            shape=initial.shape,
            initializer=lambda shape, dtype: ops.convert_to_tensor(initial, dtype),
        )

    @property
    def factors(self) -> Tensor:
        """What each member multiplies by: (members, width)."""
        scale = ops.convert_to_tensor(self.scale)
        scale = scale * ops.cast(ops.not_equal(scale, 0), scale.dtype)  # What `hide` hid stays so.
        if self.optional:
            is_seen = np.ones(self.scale.shape, "float32")
            is_seen[::2, list(self.optional)] = 0
            scale = scale * ops.cast(is_seen, scale.dtype)
        if not self.non_negative:
            return scale
        is_kept = np.isin(np.arange(self.scale.shape[1]), list(self.non_negative))
        return ops.where(is_kept, ops.abs(scale), scale)

    def hide(self, entries: np.ndarray) -> None:
        """Does what `optional` does, but in the weights, where every way of saving keeps it."""
        scale = copy_to_numpy(self.scale)
        scale[::2, entries] = 0
        self.scale.assign(scale)

    def call(self, inputs: Tensor) -> Tensor:
        return ops.expand_dims(inputs, 1) * self.factors

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape[0], self.num_members, input_shape[1]
