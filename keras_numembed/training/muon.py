"""The recipe's optimizer."""

from collections.abc import Sequence
from typing import Any

import keras
from keras import ops

from keras_numembed.arguments import check_count, check_float
from keras_numembed.internals import FusedAdamW
from keras_numembed.layers.base import Tensor, register
from keras_numembed.training.optimization import DecaysOnlyKernels, is_kernel

LEARNING_RATE = 0.012
_MOMENTUM = 0.95
_MIN_SIDE = 16  # A thinner matrix gains nothing from being orthogonalised.
_ITERATIONS = 3
_POLYNOMIAL = (3.4445, -4.7750, 2.0315)  # Jordan et al.'s: steepest at zero.
_FINAL_SHARE = 0.01
_USUAL_STEPS = 2048  # The defaults are those for this many, if `total_steps` is not given.


@register
class Muon(DecaysOnlyKernels, FusedAdamW):
    """Muon for the hidden matrices and AdamW for all else, with a moving average of the weights.

    Muon steps along the momentum with its singular values brought near 1, scaled to the size of
    an AdamW step so that one rate serves both. A hidden matrix is the kernel of a dense layer of
    at least 16 by 16 that is not a head. `fit` ends with the average in the model. To validate
    it too, put `keras.callbacks.SwapEMAWeights(swap_on_epoch=True)` first among the callbacks.

    Args:
        total_steps: The batches in the whole fit. The rate warms up, falls along half a cosine
            over them, and stays at a hundredth of its peak after them. With None it is constant.
        learning_rate: The peak rate. Without `total_steps`, it may be a Keras schedule.
        weight_decay: It applies to kernels only. By default 480 over `total_steps`, up to 0.4.
        warmup_steps: The steps over which the rate rises: a tenth of `total_steps`, up to 64.
        matrix_scale: The root mean square of a Muon step, over the rate. By default 0.2, as
            AdamW's is, and more under 1,024 steps.
        **kwargs: Those of `keras.optimizers.AdamW`, such as `ema_momentum` and `clipnorm`.

    Example:
        >>> model = keras.Sequential([keras.Input((20,)), kne.TabM(1)])
        >>> model.compile(Muon(total_steps=800), "mse")

    Reference:
        Jordan et al. (2024), Muon; Liu et al. (2025), Muon is Scalable for LLM Training.
    """

    def __init__(
        self,
        total_steps: int | None = None,
        learning_rate: Any = LEARNING_RATE,
        weight_decay: float | None = None,
        *,
        warmup_steps: int | None = None,
        matrix_scale: float | None = None,
        **kwargs: Any,
    ) -> None:
        schedules = keras.optimizers.schedules
        if total_steps is not None or not isinstance(learning_rate, schedules.LearningRateSchedule):
            learning_rate = check_float("learning_rate", learning_rate, allow_zero=True)
        rate, steps = learning_rate, _USUAL_STEPS
        if total_steps is not None:
            total_steps = steps = check_count("total_steps", total_steps)
            rate = schedules.CosineDecay(learning_rate, total_steps, alpha=_FINAL_SHARE)
        if weight_decay is None:
            weight_decay = min(480 / steps, 0.4)
        if warmup_steps is None:
            warmup_steps = 1 if total_steps is None else default_warmup(steps)
        if matrix_scale is None:
            matrix_scale = default_matrix_scale(steps)

        defaults = {
            "epsilon": 1e-15,  # The usual one would swamp the gradients of a loss in small units.
            "use_ema": True,
            "ema_momentum": 1 - 1 / min(steps // 12 + 1, 100),
        }
        weight_decay = check_float("weight_decay", weight_decay, allow_zero=True)
        super().__init__(learning_rate=rate, weight_decay=weight_decay, **(defaults | kwargs))
        self.total_steps = total_steps
        self.peak_rate = None if total_steps is None else learning_rate
        self.warmup_steps = check_count("warmup_steps", warmup_steps)
        self.matrix_scale = check_float("matrix_scale", matrix_scale)

    def build(self, variables: Sequence[keras.Variable]) -> None:
        super().build(variables)
        self._matrices = frozenset(find_hidden_matrices(variables))

    def step_rate(self, learning_rate: Tensor) -> Tensor:
        progress = ops.cast(self.iterations + 1, "float32") / self.warmup_steps
        return learning_rate * ops.minimum(progress, 1.0)

    def has_own_step(self, position: int) -> bool:
        return position in self._matrices

    def own_step(self, gradient: Tensor, variable: Any, slot: Any, rate: Tensor) -> None:
        momentum = slot * _MOMENTUM + gradient
        self.assign(slot, momentum)
        direction = orthogonalize(gradient + momentum * _MOMENTUM)
        length = self.matrix_scale * max(variable.shape) ** 0.5
        self.assign_sub(variable, ops.cast(direction * (rate * length), slot.dtype))

    def get_config(self) -> dict[str, Any]:
        config = super().get_config()
        if self.total_steps is not None:
            config["learning_rate"] = self.peak_rate
        return {
            **config,
            "total_steps": self.total_steps,
            "warmup_steps": self.warmup_steps,
            "matrix_scale": self.matrix_scale,
        }


def default_warmup(steps: int) -> int:
    """Returns the length of the warm-up in a schedule of `steps`."""
    return max(min(64, steps // 10), 1)


def default_matrix_scale(steps: int) -> float:
    """Returns the size of Muon's updates. Short schedules take larger ones."""
    return 0.2 * min(max(1024 / steps, 1), 16) ** 0.5


def find_hidden_matrices(variables: Sequence[keras.Variable]) -> list[int]:
    """Returns the positions of the dense kernels that are not heads.

    A model lists its variables from its inputs to its outputs. So its heads are the last kernels,
    back to the first whose output one of them could read.
    """
    kernels = [(i, v.shape) for i, v in enumerate(variables) if is_kernel(v) and len(v.shape) > 1]
    widths_read: set[int] = set()
    while kernels and kernels[-1][1][-1] not in widths_read:
        widths_read.add(kernels.pop()[1][-2])
    return [
        position
        for position, shape in kernels
        if len(shape) == 2 and min(shape) >= _MIN_SIDE and variables[position].name == "kernel"
    ]


def orthogonalize(matrix: Tensor) -> Tensor:
    """Moves each singular value towards 1, by Newton and Schulz's iteration."""
    is_tall = matrix.shape[0] > matrix.shape[1]
    x = ops.cast(ops.transpose(matrix) if is_tall else matrix, "float32")
    x = x / (ops.max(ops.abs(x)) + 1e-30)  # Its square must fit in float32, in any units.
    first, third, fifth = _POLYNOMIAL
    for iteration in range(_ITERATIONS):
        gram = ops.matmul(x, ops.transpose(x))
        if iteration == 0:  # This bounds the singular values more tightly than x's own norm does.
            inverse = ops.rsqrt(ops.sum(ops.square(gram)) + 1e-20)
            x = x * ops.sqrt(inverse)
            gram = gram * inverse
        x = x * first + ops.matmul(gram * third + ops.matmul(gram, gram) * fifth, x)
    return ops.transpose(x) if is_tall else x
