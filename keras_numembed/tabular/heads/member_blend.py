"""Weighted average of the ensemble's members, with temperature scaling."""

from typing import Any

import numpy as np
from keras import ops

from keras_numembed.layers.base.layer import Shape, Tensor, register, to_float64
from keras_numembed.tabular.heads.member_mean import MemberMean

_TINY, _LARGEST = 1e-12, 3e38


@register
class MemberBlend(MemberMean):
    """A weighted mean of the members, whose probabilities are then sharpened or softened.

    It starts as the plain mean. `train` fits both on the validation rows, after the last step.
    In regression, `train` also holds each member near the range of the training target, since a
    row unlike any other can send one far off.

    Shapes:
        (rows, members, outputs) to (rows, outputs).

    Reference:
        Guo, Pleiss, Sun and Weinberger (2017), for the temperature.
    """

    def __init__(self, task: str, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.task = task

    def build(self, input_shape: Shape) -> None:
        fixed = {"initializer": "zeros", "trainable": False}
        self.log_shares = self.add_weight(name="log_shares", shape=input_shape[1:2], **fixed)
        self.log_sharpness = self.add_weight(name="log_sharpness", shape=(1,), **fixed)
        if self.task == "regression":
            self.bounds = self.add_weight(name="bounds", shape=(2, input_shape[2]), **fixed)
            self.bounds.assign(np.broadcast_to([[-_LARGEST], [_LARGEST]], self.bounds.shape))

    def cover_range(self, y: np.ndarray) -> None:
        """Bounds the members by this target's range and any earlier one, plus a quarter of it."""
        least, most = y.min(axis=0).astype(float), y.max(axis=0).astype(float)
        ends = np.stack([least - (most - least) / 4, most + (most - least) / 4])
        ends = np.broadcast_to(ends.clip(-_LARGEST, _LARGEST), self.bounds.shape)
        earlier = to_float64(self.bounds)
        if np.abs(earlier).min() < _LARGEST / 2:
            ends = np.stack([np.minimum(ends[0], earlier[0]), np.maximum(ends[1], earlier[1])])
        self.bounds.assign(ends)

    def average(self, members: Tensor) -> Tensor:
        shares, sharpness = map(ops.convert_to_tensor, (self.log_shares, self.log_sharpness))
        return self.blend(self.bound(members), shares, sharpness, ops)

    def bound(self, members: Tensor) -> Tensor:
        """Returns the members' predictions within the bounds."""
        if self.task != "regression":
            return members
        bounds = ops.convert_to_tensor(self.bounds)
        return ops.minimum(ops.maximum(members, bounds[0]), bounds[1])

    def blend(
        self, members: Tensor, log_shares: Tensor, log_sharpness: Tensor, ops: Any = np
    ) -> Tensor:
        """Blends bounded members with these weights, in NumPy or in `keras.ops`."""
        shares = ops.exp(log_shares)
        mean = ops.sum(members * ops.reshape(shares / ops.sum(shares), (1, -1, 1)), axis=1)
        if self.task == "regression":
            return mean

        def sharpened(probability: Tensor) -> Tensor:
            return ops.exp(ops.log(ops.maximum(probability, _TINY)) * ops.exp(log_sharpness))

        odds = sharpened(mean)
        if self.task == "multiclass":
            return odds / ops.sum(odds, axis=-1, keepdims=True)
        return odds / (odds + sharpened(1 - mean))
