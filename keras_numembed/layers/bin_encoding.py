"""The base of the weightless encodings with one component a bin."""

from collections.abc import Sequence
from typing import Any

from keras_numembed.layers.base import Shape, Tensor, flatten_features
from keras_numembed.layers.binned import BinnedLayer


class BinEncoding(BinnedLayer):
    """Adds the `flatten` option to a layer that defines `encode`."""

    def __init__(
        self,
        num_bins: int | None = None,
        *,
        bin_edges: Sequence[Any] | None = None,
        flatten: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(num_bins, bin_edges=bin_edges, **kwargs)
        self.flatten = bool(flatten)

    @property
    def bounds_input(self) -> bool:
        return True

    def encode(self, x: Tensor) -> Tensor:
        """Maps (..., features) to (..., features, bins)."""
        raise NotImplementedError

    def transform(self, x: Tensor) -> Tensor:
        encoded = self.encode(x)
        return flatten_features(encoded) if self.flatten else encoded

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        if not self.flatten:
            return (*input_shape, self.num_bins)
        return (*input_shape[:-1], input_shape[-1] and input_shape[-1] * self.num_bins)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "flatten": self.flatten}
