"""A different embedding for each group of features."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from keras import ops

from keras_numembed.layers.base.layer import (
    FeatureLayer,
    Piece,
    Tensor,
    deserialize,
    pick_features,
    register,
)
from keras_numembed.tabular.features.selection import Selection


@register
class GroupedEmbedding(FeatureLayer):
    """Runs each embedding once, on its own features. Narrower vectors end in zeros.

    Args:
        parts: The embeddings.
        groups: Each one's features. Together they list every feature once.

    Shapes:
        (..., features) to (..., features, the greatest width).
    """

    def __init__(
        self, parts: Sequence[Any], *, groups: Sequence[Sequence[int]], **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.parts = list(map(deserialize, parts))
        self.groups = [list(map(int, group)) for group in groups]

    @property
    def width(self) -> int:
        return max(part.width for part in self.parts)

    @property
    def _takes_missing(self) -> bool:
        return all(part._takes_missing for part in self.parts)

    def _pieces(self) -> list[Piece]:
        return [
            piece._replace(
                features=[group[index] for index in piece.features],
                before=[Selection(group), *piece.before],
            )
            for part, group in zip(self.parts, self.groups, strict=True)
            for piece in part._pieces()
        ]

    def _build_features(self, num_features: int) -> None:
        for part, group in zip(self.parts, self.groups, strict=True):
            if not part.built:
                part.build((None, len(group)))

    def _transform(self, x: Tensor) -> Tensor:
        blocks = []
        for part, group in zip(self.parts, self.groups, strict=True):
            block = part(pick_features(x, list(group)))
            if spare := self.width - part.width:
                block = ops.pad(block, [(0, 0)] * len(x.shape) + [(0, spare)])
            blocks.append(block)
        order = np.argsort([index for group in self.groups for index in group]).tolist()
        return pick_features(ops.concatenate(blocks, axis=-2), order, axis=-2)
