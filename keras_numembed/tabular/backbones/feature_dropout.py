"""Dropout of whole features, for a target that is partly noise."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from keras import ops

from keras_numembed.layers.base.layer import Tensor, register
from keras_numembed.tabular.backbones.pooled_dropout import PooledDropout


@register
class FeatureDropout(PooledDropout):
    """Hides random features from each member in training, as a forest does from each tree.

    A member then cannot tell one row from all others, and so cannot learn its noise. Where the
    features decide the target, hiding any only does harm, so `adapt` sets the strength.

    Args:
        rate: The share of the features to hide at full strength, or one for each member.
        feature_widths: How many entries each feature has.
        strength: From 0 to 1, or None until it is set.

    Shapes:
        (rows, members, width), unchanged.
    """

    _seed = 0  # It draws none, so that a model starts alike with and without this layer.

    def __init__(
        self,
        rate: Any,
        *,
        feature_widths: Sequence[int],
        strength: float | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(rate, **kwargs)
        self.feature_widths = tuple(map(int, feature_widths))
        self.strength = strength

    def call(self, inputs: Tensor, training: bool = False) -> Tensor:
        if not training or not self.strength:
            return inputs
        count = len(self.feature_widths)
        owners = np.arange(count, dtype="int32").repeat(self.feature_widths)
        draws = ops.take(self._draw_pool(count), owners, axis=1)
        return self._drop(inputs, np.multiply(self.rate, self.strength), draws)
