"""The bases of the weightless encodings with one component a bin."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from keras_numembed.binning.edges import merge_edges
from keras_numembed.data.rows import Rows
from keras_numembed.layers.base.binned import BinnedLayer
from keras_numembed.layers.base.layer import Shape, Tensor, flatten_features


class BinEncoding(BinnedLayer):
    """Adds the `flatten` option to a layer that defines `_encode`."""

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
    def _bounds_input(self) -> bool:
        return True

    def _encode(self, x: Tensor) -> Tensor:
        """Maps (..., features) to (..., features, bins)."""
        raise NotImplementedError

    def _transform(self, x: Tensor) -> Tensor:
        encoded = self._encode(x)
        return flatten_features(encoded) if self.flatten else encoded

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        if not self.flatten:
            return (*input_shape, self.num_bins)
        return (*input_shape[:-1], input_shape[-1] and input_shape[-1] * self.num_bins)


class StepEncoding(BinEncoding):
    """Halves the bin of a feature that `adapt` finds only one for, so that 0 and 1 differ."""

    def _find_edges(self, rows: Rows, task: str | None) -> list[np.ndarray]:
        return [
            merge_edges(np.linspace(float(edges[0]), float(edges[1]), 3))
            if len(edges) == 2 <= self.num_bins
            else edges
            for edges in super()._find_edges(rows, task)
        ]
