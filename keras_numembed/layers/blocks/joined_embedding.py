"""Several embeddings of the same features, side by side."""

from collections.abc import Sequence
from typing import Any

import keras
from keras import ops

from keras_numembed.layers.base import FeatureLayer, Tensor, register


@register
class JoinedEmbedding(FeatureLayer):
    """Concatenates each feature's vectors from several embeddings. The estimators use it.

    Args:
        parts: The embeddings.
        scales: A fixed factor for each. Under Adam, a small one makes its part learn slowly.

    Shapes:
        (..., features) to (..., features, the sum of the widths).
    """

    def __init__(self, parts: Sequence[Any], *, scales: Sequence[float], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.parts = [keras.layers.deserialize(p) if isinstance(p, dict) else p for p in parts]
        self.scales = [float(scale) for scale in scales]

    @property
    def width(self) -> int:
        return sum(part.width for part in self.parts)

    def build_features(self, num_features: int) -> None:
        for part in self.parts:
            if not part.built:
                part.build((None, num_features))

    def transform(self, x: Tensor) -> Tensor:
        pairs = zip(self.parts, self.scales, strict=True)
        return ops.concatenate([p(x) if scale == 1 else p(x) * scale for p, scale in pairs], -1)
