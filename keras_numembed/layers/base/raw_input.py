"""Noticing raw values, such as incomes, in front of an embedding that needs normalised ones."""

import math
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_numembed.backends import StepReporter
from keras_numembed.exceptions import ColumnWarning, warn
from keras_numembed.layers.base.interception import watchable
from keras_numembed.layers.base.layer import FeatureLayer, Shape, Tensor

# No normalised feature has such a share of its values beyond such a size.
_RAW_SIZES_AND_SHARES = ((10.0, 0.5), (1000.0, 0.01))
_MIN_ROWS = 4
_CHECKED_BATCHES = 16


class NormalizedInputLayer(FeatureLayer):
    """An embedding with nothing to adapt, which therefore looks at its input while it trains.

    It does not rescale that itself. It would then no longer be the paper's formula, and the scale
    would need a weight that users' stored lists of weights lack.
    """

    _needs_normalized_input = True
    _batches_to_check = _CHECKED_BATCHES
    """A compiled step checks all. On PyTorch, each check waits for the device."""

    def build(self, input_shape: Shape) -> None:
        super().build(input_shape)
        self._reporter = StepReporter(self._warn_once, self.num_features)

    @watchable
    def call(self, inputs: Tensor, training: bool | None = None) -> Tensor:
        if self._batches_to_check and self.trainable:
            self._reporter.report_stored()  # Validation and `predict` trace the layer anew.
            if training:
                self._reporter.report(find_raw_features(ops.cast(inputs, "float32"), ops))
                if keras.backend.backend() == "torch" and self._batches_to_check:
                    self._batches_to_check -= 1
        return super().call(inputs)

    def _warn_once(self, is_raw: np.ndarray) -> None:
        if self._batches_to_check:
            self._batches_to_check = 0
            warn_about_raw_features(self, is_raw)


def find_raw_features(x: Tensor, ops: Any = np) -> Tensor:
    """Tells of each feature whether it is far from normalised, in NumPy or in `keras.ops`."""
    sizes = ops.abs(ops.reshape(x, (-1, x.shape[-1])))
    sizes = ops.where(sizes < math.inf, sizes, 0.0)
    rows = ops.sum(ops.ones_like(sizes[:, 0]))
    # One repeated value, such as -999, is padding or a code, and says nothing of the units.
    sizes = ops.where(sizes < ops.max(sizes, axis=0, initial=0.0), sizes, 0.0)
    found = [
        ops.sum(ops.where(sizes > size, 1.0, 0.0), axis=0) >= ops.maximum(rows * share, _MIN_ROWS)
        for size, share in _RAW_SIZES_AND_SHARES
    ]
    return ops.logical_or(*found)


def warn_about_raw_features(layer: FeatureLayer, is_raw: np.ndarray) -> None:
    """Warns if any feature is raw."""
    if np.any(is_raw):
        warn(
            f"`{layer.name}` needs normalised input, and will learn little from the raw values of "
            f"its features {np.flatnonzero(is_raw)[:10].tolist()}. Put `QuantileNormalization()` "
            "in front of it, and call `keras_numembed.adapt(model, x, y)`. Or use `TableFeatures`.",
            ColumnWarning,
        )


def check_input(layer: FeatureLayer, x: np.ndarray) -> None:
    """Looks at the values that reach a layer, in place of any look while it trains."""
    if layer._needs_normalized_input and layer.trainable:
        warn_about_raw_features(layer, find_raw_features(x))
    if isinstance(layer, NormalizedInputLayer):
        layer._batches_to_check = 0
