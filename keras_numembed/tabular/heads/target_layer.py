"""The base of the layers that adapt on the target."""

from dataclasses import replace

import numpy as np

from keras_numembed.data.rows import Rows
from keras_numembed.layers.base.rescaling import RescalingLayer
from keras_numembed.tabular.heads.output import OutputLayer


class TargetLayer(RescalingLayer, OutputLayer):
    """A layer at the end of a regression output, which adapts on that output's target alone."""

    def _target_rows(self, rows: Rows) -> Rows:
        """Returns rows whose columns are the target's."""
        if rows.y is None or rows.y.dtype.kind not in "biuf":
            received = None if rows.y is None else rows.y.dtype
            raise ValueError(f"`TargetScaling` needs a numeric target `y`. Received: {received}")
        return replace(rows, x=rows.y.reshape(len(rows.y), -1).astype(np.float32), names=None)
