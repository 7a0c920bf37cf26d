"""Bringing a network's output to the target's units, for losses other than squared error."""

from typing import Any

import numpy as np
from keras import ops

from keras_numembed.binning.scaling import moments, quantiles
from keras_numembed.data.rows import Rows
from keras_numembed.layers.base.layer import Tensor, register
from keras_numembed.tabular.heads.output import Output
from keras_numembed.tabular.heads.readout import LEVELS
from keras_numembed.tabular.heads.target_layer import TargetLayer

_MAX_EXPONENT = 30


@register
class TargetLink(TargetLayer):
    """Maps 0 to the target's base rate, and a unit step to a natural one for the target.

    Args:
        link: `"median"` gives `median + deviation * x`, `"quantiles"` the same about each of the
            target's quantiles, and `"log"` gives `mean * exp(x)`.
        loss_name, tweedie_power: The loss that `train` finds here.

    Shapes:
        (..., outputs), unchanged. The output is float32 under any dtype policy.
    """

    def __init__(
        self, link: str, *, loss_name: str, tweedie_power: float = 1.5, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.link, self.loss_name, self.tweedie_power = link, loss_name, tweedie_power

    def _build_features(self, num_features: int) -> None:
        self.base = self._add_state("base", (num_features,))
        self.deviation = self._add_state("deviation", (num_features,))

    def _describe_output(self, before: Output) -> Output:
        return before.as_regression(self.loss_name, self.tweedie_power)

    def _check_columns(self, count: int) -> None:
        super()._check_columns(count * len(LEVELS) if self.link == "quantiles" else count)

    def _compute_state(self, rows: Rows, task: str | None) -> list[np.ndarray]:
        mean, deviation = moments(rows.x, rows.weight)
        if self.link == "log":
            return [mean, deviation]
        levels = LEVELS if self.link == "quantiles" else [0.5]
        base = np.concatenate([quantiles(column, rows.weight, levels) for column in rows.x.T])
        return [base, deviation.repeat(len(levels))]

    def _transform(self, x: Tensor) -> Tensor:
        if self.link == "log":
            return ops.exp(ops.clip(x, -_MAX_EXPONENT, _MAX_EXPONENT)) * self.base
        return x * self.deviation + self.base
