"""Keeping a monotone rule in plain dense layers, by the signs of their kernels.

The stored weights obey the rule themselves, so they predict the same in a layer that has not been
told of it, as after `load_weights` into a new model.
"""

import math

import keras
import numpy as np
from keras import ops

from keras_numembed.layers.base.layer import Tensor, per_feature_matmul, to_float64


class KeepsSigns(keras.constraints.Constraint):
    """Sets to 0 each constrained entry that has the wrong sign.

    Args:
        is_constrained: Which entries have a rule.
        signs: The sign that each of those must have, or 0 if it must be 0.
    """

    def __init__(self, is_constrained: np.ndarray, signs: np.ndarray) -> None:
        self.is_constrained, self.signs = is_constrained, signs

    def __call__(self, weight: Tensor) -> Tensor:
        weight = ops.convert_to_tensor(weight)
        signs = ops.cast(self.signs * self.is_constrained, weight.dtype)
        may_be_other_than_zero = ops.cast(~self.is_constrained | (self.signs != 0), weight.dtype)
        # An entry that is 0 keeps its gradient, and so can leave 0 again.
        return weight * ops.cast(weight * signs >= 0, weight.dtype) * may_be_other_than_zero


def constrain(weight: keras.Variable, constraint: KeepsSigns, initial_scale: float = 1.0) -> None:
    """Gives a weight the constraint. If it breaks that, its entries are turned round and scaled."""
    weight.constraint, values = constraint, to_float64(weight)
    if not np.array_equal(to_float64(constraint(weight)), values):
        turned = np.abs(values) * constraint.signs * initial_scale
        weight.assign(np.where(constraint.is_constrained, turned, values).astype(weight.dtype))


def constrain_kernel(kernel: keras.Variable, signs: np.ndarray, is_head: bool) -> np.ndarray:
    """Makes a dense layer keep the direction of each input, and returns those of its units.

    Of the hidden units, a quarter rise, a quarter fall, and the rest see no constrained input.
    ReLUs that only rose could give only convex functions.
    """
    units = np.arange(kernel.shape[-1])
    directions = np.where(units < math.ceil(len(units) / 2), 1 - 2 * (units % 2), 0)
    directions = np.ones_like(units) if is_head else directions
    # Weights of one sign add up where others cancel, so they must start smaller.
    scale = max(np.count_nonzero(signs) / 4, 1) ** -0.5
    constrain(kernel, KeepsSigns(signs[:, None] != 0, np.outer(signs, directions)), scale)
    return directions


def call_constrained(layer: keras.layers.Layer, x: Tensor) -> Tensor:
    """Runs a `Dense` or an `NLinear` on its constrained kernel: the rule holds for any weights."""
    x, kernel, bias = (
        ops.cast(one, layer.compute_dtype)
        for one in (x, layer.kernel.constraint(layer.kernel), layer.bias)
    )
    multiply = per_feature_matmul if len(kernel.shape) == 3 else ops.matmul
    return layer.activation(multiply(x, kernel) + bias)
