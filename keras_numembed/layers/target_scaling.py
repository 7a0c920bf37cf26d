"""Bringing a network's output to the target's units."""

from dataclasses import replace
from typing import Any

import numpy as np

from keras_numembed.data.arrays import read_target
from keras_numembed.data.rows import Rows
from keras_numembed.data.streams import is_stream
from keras_numembed.layers.adaptive import read_arguments
from keras_numembed.layers.base import Tensor, register
from keras_numembed.layers.output import Output, OutputLayer
from keras_numembed.layers.rescaling import MomentLayer, RescalingLayer


class TargetLayer(RescalingLayer, OutputLayer):
    """A layer at the end of a regression output, which adapts on that output's target alone."""

    def target_rows(self, rows: Rows) -> Rows:
        """Returns rows whose columns are the target's."""
        if rows.y is None or rows.y.dtype.kind not in "biuf":
            received = None if rows.y is None else rows.y.dtype
            raise ValueError(f"`TargetScaling` needs a numeric target `y`. Received: {received}")
        return replace(rows, x=rows.y.reshape(len(rows.y), -1).astype(np.float32), names=None)


@register
class TargetScaling(MomentLayer, TargetLayer):
    """Maps a standardised prediction to the target's units: `x * deviation + mean`.

    As a model's last layer, it lets the network learn a standardised target while `fit` and
    `predict` use the raw one. A constant target is predicted exactly.

    Shapes:
        (..., outputs), unchanged. The output is float32 under any dtype policy.

    Example:
        >>> layer = TargetScaling()
        >>> layer.adapt([10.0, 30.0])
        >>> keras.ops.convert_to_numpy(layer(np.array([[0.0], [1.0]]))).tolist()
        [[20.0], [30.0]]
    """

    def adapt(
        self,
        x: Any,
        y: Any = None,
        *,
        sample_weight: Any = None,
        steps: int | None = None,
        verbose: int = 1,
    ) -> None:
        """Sets the mean and standard deviation from the training target.

        Args:
            x: The target, of shape (rows,) or (..., outputs), or a dataset of (x, y) or
                (x, y, weight) batches.
            y: The target, if `x` holds the features, as for the other layers.
            sample_weight: One weight a row.
            steps: The most batches to read from a dataset.
            verbose: Whether a dataset gets a progress bar.
        """
        if y is None and not is_stream(x):
            x = read_target(x)
            x = x[:, None] if x.ndim == 1 else x
        rows = read_arguments(x, y, sample_weight, steps, verbose)
        self.adapt_rows(rows if rows.y is None else self.target_rows(rows))

    def describe_output(self, before: Output) -> Output:
        return before.as_regression("squared_error")

    def transform(self, x: Tensor) -> Tensor:
        return x * self.deviation + self.mean
