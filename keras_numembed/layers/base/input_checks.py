"""Noticing values in other units than an embedding needs, such as raw incomes."""

import math
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_numembed.backends import StepReporter
from keras_numembed.exceptions import ColumnWarning, warn
from keras_numembed.layers.base.interception import watchable
from keras_numembed.layers.base.layer import FeatureLayer, Shape, Tensor

# Pairs of a size and a share of values beyond it, which no normalised feature has. Values in the
# tens cost a few percent of accuracy, and get a warning. Those in the thousands double the error.
_RAW = ((10.0, 0.5), (1000.0, 0.01))
_TOO_LARGE = ((100.0, 0.5), (1000.0, 0.01))
_MIN_ROWS = 4
_CHECKED_BATCHES = 16


class InputCheckingLayer(FeatureLayer):
    """An embedding that looks at its input while it trains, unless `adapt` has seen the model.

    By default it needs normalised values. It does not rescale them itself: it would no longer be
    the paper's formula, and would need a weight that users' stored lists of weights lack.
    """

    _needs_normalized_input = True
    _batches_to_check = _CHECKED_BATCHES
    """A compiled step checks all. On PyTorch, each check waits for the device."""
    _may_take_raw_values = False
    """Set where the user has chosen the normalisation by an argument, which may be None."""

    def build(self, input_shape: Shape) -> None:
        super().build(input_shape)
        self._reporter = StepReporter(self._warn_once)

    @watchable
    def call(self, inputs: Tensor, training: bool | None = None) -> Tensor:
        if self._batches_to_check and self.trainable:
            self._reporter.report_stored()  # Validation and `predict` trace the layer anew.
            if training:
                self._reporter.report(self._find_misfits(ops.cast(inputs, "float32"), ops))
                if keras.backend.backend() == "torch" and self._batches_to_check:
                    self._batches_to_check -= 1
        return super().call(inputs)

    def _check_rows(self, x: np.ndarray) -> None:
        """Looks at a sample of what reaches the layer, in place of any look while it trains."""
        is_strict = self._needs_normalized_input and not self._may_take_raw_values
        large = _find_raw_features(x, np, _TOO_LARGE)
        if is_strict and large.any() and self._is_untrained:
            raise ValueError(_describe_raw_features(self, _listed(large)))
        if (misfits := self._find_misfits(x, np)).any():
            self._warn_once(misfits)
        else:
            warn_if_raw(self, x)

    def _find_misfits(self, x: Tensor, ops: Any) -> Tensor:
        """Tells of each feature whether it is in other units, in NumPy or in `keras.ops`."""
        return _find_raw_features(x, ops)

    def _describe_misfits(self, features: list[int]) -> str:
        return _describe_raw_features(self, features)

    def _warn_once(self, misfits: np.ndarray) -> None:
        if self._batches_to_check:
            self._batches_to_check = 0
            warn(self._describe_misfits(_listed(misfits)), ColumnWarning)


def warn_if_raw(layer: FeatureLayer, x: np.ndarray) -> None:
    """Looks at rows that the layer will get."""
    if layer._needs_normalized_input and layer.trainable and (raw := _find_raw_features(x)).any():
        warn(_describe_raw_features(layer, _listed(raw)), ColumnWarning)


def is_mostly_outside(x: Tensor, least: Tensor, most: Tensor, ops: Any = np) -> Tensor:
    """Tells of each feature whether half of its values lie outside a range."""
    x = ops.reshape(x, (-1, x.shape[-1]))
    beyond = ops.maximum(least - x, x - most)
    return ops.logical_and(_is_often_above(beyond, 0.0, 0.5, ops), most > least)


def _find_raw_features(
    x: Tensor, ops: Any = np, limits: Sequence[tuple[float, float]] = _RAW
) -> Tensor:
    sizes = ops.abs(ops.reshape(x, (-1, x.shape[-1])))
    return ops.logical_or(*(_is_often_above(sizes, *pair, ops) for pair in limits))


def _is_often_above(values: Tensor, limit: float, share: float, ops: Any) -> Tensor:
    """The greatest value is not counted: if it repeats, it is padding or a code, such as -999."""
    values = ops.where(values < math.inf, values, 0.0)
    is_above = (values > limit) & (values < ops.max(values, axis=0, initial=0.0))
    rows = ops.sum(ops.ones_like(values[:, 0]))
    return ops.sum(ops.where(is_above, 1.0, 0.0), axis=0) >= ops.maximum(rows * share, _MIN_ROWS)


def _describe_raw_features(layer: FeatureLayer, features: list[int]) -> str:
    return (
        f"`{layer.name}` needs normalised input, and will learn little from the raw values of "
        f"its features {features}. Put `QuantileNormalization()` in front of it, and call "
        "`keras_numembed.adapt(model, x, y)`. Or use `TableFeatures`."
    )


def _listed(flags: np.ndarray) -> list[int]:
    return np.flatnonzero(flags)[:10].tolist()
