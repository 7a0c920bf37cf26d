"""Sines and cosines, by the quickest route on each backend."""

import functools
import math
from collections.abc import Callable

import keras
from keras import ops

from keras_numembed.layers.base.layer import Tensor

_TURN = 2 * math.pi
_SINE_SERIES = [(-1) ** k * _TURN ** (2 * k + 1) / math.factorial(2 * k + 1) for k in range(7)]


def sine_and_cosine(x: Tensor, frequencies: Tensor) -> tuple[Tensor, Tensor]:
    """Returns the sine and the cosine of `2 * pi * frequencies * x`."""
    if _has_slow_sine():
        return _differentiable_series()(x * frequencies)
    angles = x * (frequencies * _TURN)
    return ops.sin(angles), ops.cos(angles)


def waves(x: Tensor, frequencies: Tensor) -> Tensor:
    """Joins the sines and cosines of x, (features, rows, 1), and of (features, 1, frequencies)."""
    if _has_slow_sine():
        return _differentiable_waves()(x, frequencies)
    return ops.concatenate(sine_and_cosine(x, frequencies), axis=-1)


def _series(turns: Tensor) -> tuple[Tensor, Tensor]:
    """Folds the angle to within a quarter turn of zero, where the series is exact in float32."""
    turns = turns - ops.round(turns)
    size = ops.abs(turns)
    return _sine(ops.where(size > 0.25, ops.sign(turns) / 2 - turns, turns)), _sine(0.25 - size)


def _sine(turns: Tensor) -> Tensor:
    square = turns * turns
    return turns * functools.reduce(lambda total, term: total * square + term, _SINE_SERIES[::-1])


@functools.cache
def _differentiable_series() -> Callable[[Tensor], tuple[Tensor, Tensor]]:
    import jax

    series = jax.custom_jvp(_series)

    @series.defjvp
    def derivative(turns: tuple[Tensor], change: tuple[Tensor]) -> tuple[Tensor, Tensor]:
        sine, cosine = series(*turns)
        step = change[0] * _TURN
        return (sine, cosine), (cosine * step, -sine * step)

    return series


@functools.cache
def _differentiable_waves() -> Callable[[Tensor, Tensor], Tensor]:
    """The derivative reuses the output and sums by products, which halves XLA's temporaries."""
    import jax

    joined = jax.custom_jvp(lambda x, frequencies: ops.concatenate(_series(x * frequencies), -1))

    @joined.defjvp
    def derivative(values: tuple[Tensor, ...], changes: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
        def signed(frequencies: Tensor) -> Tensor:
            return ops.concatenate([frequencies, -frequencies], -1) * _TURN

        outputs = joined(*values)
        steps = changes[0] @ signed(values[1]) + values[0] @ signed(changes[1])
        return outputs, ops.concatenate(ops.split(outputs, 2, -1)[::-1], -1) * steps

    return joined


def _has_slow_sine() -> bool:
    """Whether a polynomial beats `sin` and `cos`, as it does in XLA's loops on a CPU."""
    if keras.backend.backend() != "jax":
        return False
    import jax

    return jax.default_backend() == "cpu"
