"""The recipe's embedding, for many networks at once."""

from collections.abc import Sequence
from typing import Any

from keras import ops

from keras_numembed.layers.base.layer import FeatureLayer, Tensor, deserialize, register
from keras_numembed.tabular.statistics.detail_gate import DetailGate


@register
class PackedEmbedding(FeatureLayer):
    """Gives each member of a pack its own vector for each feature. They share only the bins.

    For the piecewise linear part, M members are M times the width. The periodic parts have
    frequencies too, so for those M members are M times the features.

    Args:
        parts: The piecewise linear embedding for all members, and the smooth and any fine
            periodic one.
        num_members: The number of members.

    Shapes:
        (rows, features) to (rows, features, members * a member's width).
    """

    _takes_missing = True

    def __init__(self, parts: Sequence[Any], *, num_members: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.parts = list(map(deserialize, parts))
        self.num_members = num_members
        self.gate = DetailGate(name="gate") if len(self.parts) > 2 else None

    @property
    def width(self) -> int:
        return self.parts[0].width + self.num_members * sum(one.width for one in self.parts[1:])

    def _build_features(self, num_features: int) -> None:
        for number, part in enumerate(self.parts):
            if not part.built:
                part.build((None, num_features * (self.num_members if number else 1)))
        if self.gate is not None:
            self.gate.build((None, num_features))
        self.piecewise_scale = self._add_float32_weight(
            "piecewise_scale", (self.num_members,), "ones", trainable=False
        )

    def _transform(self, x: Tensor) -> Tensor:
        features, members = self.num_features, self.num_members
        piecewise = self.parts[0]
        width = piecewise.width // members
        scales = ops.cast(ops.repeat(self.piecewise_scale, width), self._output_dtype)
        blocks = [ops.reshape(piecewise(x) * scales, (-1, features, members, width))]
        for number, part in enumerate(self.parts[1:]):
            values = self.gate(x) if number and self.gate is not None else x
            copies = ops.tile(ops.expand_dims(values, -1), (1, 1, members))
            vectors = part(ops.reshape(copies, (-1, features * members)))
            blocks.append(ops.reshape(vectors, (-1, features, members, part.width)))
        return ops.reshape(ops.concatenate(blocks, -1), (-1, features, self.width))
