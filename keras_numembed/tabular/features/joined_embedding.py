"""Several embeddings of the same features, side by side."""

from collections.abc import Sequence
from typing import Any

from keras import ops

from keras_numembed.layers.base.layer import FeatureLayer, Piece, Tensor, deserialize, register
from keras_numembed.tabular.statistics.detail_gate import DetailGate


@register
class JoinedEmbedding(FeatureLayer):
    """Concatenates each feature's vectors from several embeddings. The recipe uses it.

    Args:
        parts: The embeddings.
        scales: A fixed factor for each. Under Adam, a small one makes its part learn slowly.
        is_last_optional: Whether only half of TabM's members see the last part.
        is_last_gated: Whether the last part's input passes a `DetailGate`.

    Shapes:
        (..., features) to (..., features, the sum of the widths).
    """

    def __init__(
        self,
        parts: Sequence[Any],
        *,
        scales: Sequence[float],
        is_last_optional: bool = False,
        is_last_gated: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.parts = list(map(deserialize, parts))
        self.is_last_optional, self.is_last_gated = is_last_optional, is_last_gated
        self.gate: Any = DetailGate(name="gate") if is_last_gated else None
        self.scales = [float(scale) for scale in scales]

    @property
    def width(self) -> int:
        return sum(part.width for part in self.parts)

    @property
    def _takes_missing(self) -> bool:
        return all(part._takes_missing for part in self.parts)

    def _pieces(self) -> list[Piece]:
        pieces, start = [], 0
        for part, scale in zip(self.parts, self.scales, strict=True):
            pieces += [
                piece._replace(
                    start=start + piece.start,
                    scale=scale * piece.scale,
                    before=[*self._before(part), *piece.before],
                    is_optional=self.is_last_optional and part is self.parts[-1],
                )
                for piece in part._pieces()
            ]
            start += part.width
        return pieces

    def _build_features(self, num_features: int) -> None:
        for part in [*self.parts, *self._before(self.parts[-1])]:
            if not part.built:
                part.build((None, num_features))

    def _transform(self, x: Tensor) -> Tensor:
        blocks = []
        for part, scale in zip(self.parts, self.scales, strict=True):
            block = part(self.gate(x) if self._before(part) else x)
            blocks.append(block if scale == 1 else block * scale)
        return ops.concatenate(blocks, -1)

    def _before(self, part: Any) -> list[Any]:
        return [self.gate] if self.gate is not None and part is self.parts[-1] else []
