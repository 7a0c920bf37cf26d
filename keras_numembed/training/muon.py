"""The recipe's optimizer."""

from collections.abc import Sequence
from typing import Any

import keras
from keras import ops

from keras_numembed.layers.base import Tensor, register
from keras_numembed.training.fused import step_adam

_MOMENTUM, _ITERATIONS, _MIN_SIDE = 0.95, 5, 16
_POLYNOMIAL = (3.4445, -4.7750, 2.0315)  # Jordan et al.'s: steepest at zero.


@register
class WarmMuon(keras.optimizers.AdamW):
    """Muon for the backbone's matrices and AdamW for all else, with a linear warm-up.

    Muon steps along the momentum with its singular values brought near 1, scaled to the size of
    an AdamW step so that one rate serves both. `keras.optimizers.Muon` differs between releases in
    that scale and in what it decays, and has no warm-up beside a rate that a callback sets.

    Args:
        warmup_steps: The steps over which the rate rises.
        matrix_scale: The root mean square of a Muon step, over the rate. AdamW's is about 0.2.

    Reference:
        Jordan et al. (2024), Muon; Liu et al. (2025), Muon is Scalable for LLM Training.
    """

    def __init__(self, *, warmup_steps: int = 1, matrix_scale: float = 0.2, **kwargs: Any) -> None:
        super().__init__(**{"epsilon": 1e-8, **kwargs})
        self.warmup_steps, self.matrix_scale = warmup_steps, matrix_scale

    def update_step(self, gradient: Tensor, variable: Any, learning_rate: Tensor) -> None:
        step = self._step_matrix if self._is_matrix(variable) else super().update_step
        step(gradient, variable, self._warmed(learning_rate))

    def step_fused(
        self, gradients: Sequence[Tensor], variables: Sequence[Any], rate: Tensor
    ) -> None:
        """Updates every variable at once, under `fused_steps`."""
        rate, their_gradients, others = self._warmed(rate), [], []
        for gradient, variable in zip(gradients, variables, strict=True):
            if self._is_matrix(variable):
                self._step_matrix(gradient, variable, rate)
            else:
                their_gradients.append(gradient)
                others.append(variable)
        if others:
            step_adam(self, their_gradients, others, rate)

    def _warmed(self, rate: Tensor) -> Tensor:
        return rate * ops.minimum(ops.cast(self.iterations + 1, "float32") / self.warmup_steps, 1.0)

    def _is_matrix(self, variable: Any) -> bool:
        name = self._trainable_variables[self._get_variable_index(variable)].name
        return name == "kernel" and len(variable.shape) == 2 and min(variable.shape) >= _MIN_SIDE

    def _step_matrix(self, gradient: Tensor, variable: Any, rate: Tensor) -> None:
        slot = self._momentums[self._get_variable_index(variable)]
        momentum = slot * _MOMENTUM + gradient
        self.assign(slot, momentum)
        direction = orthogonalize(gradient + momentum * _MOMENTUM)
        length = self.matrix_scale * max(variable.shape) ** 0.5
        self.assign_sub(variable, direction * (rate * length))

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "warmup_steps": self.warmup_steps,
            "matrix_scale": self.matrix_scale,
        }


def orthogonalize(matrix: Tensor) -> Tensor:
    """Moves each singular value towards 1, by Newton and Schulz's iteration."""
    is_tall = matrix.shape[0] > matrix.shape[1]
    x = ops.transpose(matrix) if is_tall else matrix
    x = x * ops.rsqrt(ops.sum(ops.square(x)) + 1e-20)
    first, third, fifth = _POLYNOMIAL
    for _ in range(_ITERATIONS):
        gram = ops.matmul(x, ops.transpose(x))
        x = x * first + ops.matmul(gram * third + ops.matmul(gram, gram) * fifth, x)
    return ops.transpose(x) if is_tall else x
