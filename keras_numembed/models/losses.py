"""The regression losses. Each is one row of `LOSSES`, and its formula."""

import math
import re
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import keras
import numpy as np
from keras import ops

from keras_numembed.arguments import check_float
from keras_numembed.layers.base.layer import Tensor, register
from keras_numembed.tabular.heads.readout import LEVELS

DEFAULT_LOSS = "squared_error"
DEFAULT_LOSS_NAME = "keras_numembed_loss"
"""That of the Keras losses which `train` has chosen by itself, and may choose again."""
_TINY = 1e-30


def _squared_error(y: Tensor, predicted: Tensor, power: float) -> Tensor:
    return ops.square(y - predicted)


def _absolute_error(y: Tensor, predicted: Tensor, power: float) -> Tensor:
    return ops.abs(y - predicted)


def _poisson(y: Tensor, predicted: Tensor, power: float) -> Tensor:
    return 2 * (y * (_log(y) - _log(predicted)) - y + predicted)


def _gamma(y: Tensor, predicted: Tensor, power: float) -> Tensor:
    log_ratio = _log(y) - _log(predicted)
    return 2 * (ops.exp(log_ratio) - log_ratio - 1)


def _tweedie(y: Tensor, predicted: Tensor, power: float) -> Tensor:
    if power in (1, 2):
        return (_poisson if power == 1 else _gamma)(y, predicted, power)
    one, two, log = 1 - power, 2 - power, _log(predicted)
    return 2 * (
        ops.power(y, two) / (one * two) - y * ops.exp(one * log) / one + ops.exp(two * log) / two
    )


def _pinball(y: Tensor, predicted: Tensor, power: float) -> Tensor:
    error, levels = y - predicted, ops.convert_to_tensor(LEVELS, "float32")
    return ops.maximum(error * levels, error * (levels - 1))


def _log(x: Tensor) -> Tensor:
    return ops.log(ops.maximum(x, _TINY))


class LossKind(NamedTuple):
    """What a loss's name means."""

    formula: Callable[[Tensor, Tensor, float], Tensor]
    link: str
    """How the head reaches the target's units: "identity", or one of `TargetLink`'s."""
    degree: Callable[[float], float]
    """Multiplying the target and the prediction by c multiplies the loss by c to this power."""


LOSSES = {
    "squared_error": LossKind(_squared_error, "identity", lambda power: 2),
    "absolute_error": LossKind(_absolute_error, "median", lambda power: 1),
    "poisson": LossKind(_poisson, "log", lambda power: 1),
    "gamma": LossKind(_gamma, "log", lambda power: 0),
    "tweedie": LossKind(_tweedie, "log", lambda power: 2 - power),
    "quantile": LossKind(_pinball, "quantiles", lambda power: 1),
}


def check_power(power: Any) -> float:
    """Returns `tweedie_power`, if a distribution on positive numbers has it."""
    if check_float("tweedie_power", power) < 1:
        raise ValueError(f"`tweedie_power` must be 1 or more. Received: tweedie_power={power!r}")
    return float(power)


def check_domain(loss: str, power: float, y: np.ndarray, name: str) -> None:
    """Raises if the loss is not defined for some value of the target."""
    if LOSSES[loss].link == "log":
        takes_zero = LOSSES[loss].degree(power) > 0
        if (bad := y[y < 0 if takes_zero else y <= 0]).size:
            rule = "0 or more" if takes_zero else "above 0"
            raise ValueError(f"For loss={loss!r}, `{name}` must be {rule}. Received: {bad[0]:g}")


@register
class TargetLoss(keras.losses.Loss):
    """One of `LOSSES`, whose gradient does not depend on the target's unit.

    Args:
        kind, tweedie_power: Which loss.
        units: A typical size for each column of the target, in which the errors are measured.
        is_standardized: Whether the loss's value is in those units too. Otherwise it equals
            scikit-learn's metric.
    """

    def __init__(
        self,
        kind: str,
        *,
        units: Sequence[float] = (1.0,),
        tweedie_power: float = 1.5,
        is_standardized: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.kind, self.tweedie_power, self.is_standardized = kind, tweedie_power, is_standardized
        self.units = [float(unit) if 0 < unit < math.inf else 1.0 for unit in units]

    def call(self, y_true: Tensor, y_pred: Tensor) -> Tensor:
        kind, units = LOSSES[self.kind], ops.convert_to_tensor(self.units, "float32")
        y_true = ops.reshape(y_true, (ops.shape(y_pred)[0], -1))
        if kind.link == "log":
            losses = kind.formula(y_true / units, y_pred / units, self.tweedie_power)
        else:  # Subtracting first keeps a large offset exact.
            errors = (y_true - y_pred) / units
            losses = kind.formula(errors, ops.zeros_like(errors), self.tweedie_power)
        if not self.is_standardized:
            fixed = ops.stop_gradient(losses)
            losses = fixed * units ** kind.degree(self.tweedie_power) + (losses - fixed)
        return ops.mean(losses, axis=-1)

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "kind": self.kind,
            "units": list(self.units),
            "tweedie_power": self.tweedie_power,
            "is_standardized": self.is_standardized,
        }


class _ScopeName(str):
    """An output's name, which prints in the letters that TensorFlow takes for a scope."""

    def __str__(self) -> str:
        return re.sub(
            r"[^\w.-]", lambda c: "_" if c[0].isascii() else f"u{ord(c[0]):x}", self, flags=re.ASCII
        )


def with_loggable_names(losses: Any) -> Any:
    """Keras names each output's loss after its key, and TensorFlow refuses a space or an accent."""
    if not isinstance(losses, dict):
        return losses
    return {_ScopeName("".join(name)): loss for name, loss in losses.items()}
