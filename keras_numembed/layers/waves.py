"""Sines and cosines, by the quickest route on each backend."""

import functools
import math
from collections.abc import Callable

from keras import ops

from keras_numembed.backends import has_slow_sine
from keras_numembed.layers.base import Tensor

_TURN = 2 * math.pi
_SINE_SERIES = [(-1) ** k * _TURN ** (2 * k + 1) / math.factorial(2 * k + 1) for k in range(7)]


def sine_and_cosine(x: Tensor, frequencies: Tensor) -> tuple[Tensor, Tensor]:
    """Returns the sine and the cosine of `2 * pi * frequencies * x`."""
    if has_slow_sine():
        return _differentiable_series()(x * frequencies)
    angles = x * (frequencies * _TURN)
    return ops.sin(angles), ops.cos(angles)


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
