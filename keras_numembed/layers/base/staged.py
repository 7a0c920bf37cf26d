"""The base of layers that run other layers in turn and deal with missing values for them."""

from typing import Any

import keras
import numpy as np
from keras import ops

from keras_numembed.layers.base.layer import FeatureLayer, Shape, Tensor, by_feature

_LARGEST = float(np.finfo(np.float32).max)


class StagedLayer(FeatureLayer):
    """Runs `stages`, the first of which is a `FeatureLayer`."""

    stages: list[keras.layers.Layer]

    def __init__(self, *, allow_missing: bool, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.allow_missing = bool(allow_missing)

    @property
    def _takes_missing(self) -> bool:
        return self.allow_missing

    def _build_stages(self, num_features: int) -> Shape:
        """Builds the stages and returns the last one's output shape."""
        shape: Shape = (None, num_features)
        for stage in self.stages:
            if not stage.built:
                stage.build(shape)
            shape = stage.compute_output_shape(shape)
        return shape

    def _run_stages(self, x: Tensor) -> Tensor:
        """Returns the last stage's output."""
        for stage in self.stages:
            x = by_feature(stage, x) if isinstance(stage, keras.layers.Dense) else stage(x)
        return x

    def _replace_missing(self, x: Tensor, *, keep_infinite: bool) -> tuple[Tensor, Tensor]:
        """Returns x with a harmless value for each missing one, and where those are.

        Masking only the output would still let NaN into the gradients.
        """
        # tf2onnx turns a `where` into arithmetic, which NaN spoils, unless it has a constant NaN
        # or its condition is `isnan`.
        if not keep_infinite:
            x = ops.where(ops.abs(x) > _LARGEST, np.nan, x)
        missing = ops.isnan(x)
        stand_in = self.stages[0]._missing_stand_in() if self.stages else 0.0
        return ops.where(missing, stand_in, x), missing
