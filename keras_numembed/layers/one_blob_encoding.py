"""The paper's smooth ablation of the piecewise linear encoding."""

import math
from collections.abc import Sequence
from typing import Any

from keras import ops

from keras_numembed.arguments import check_float
from keras_numembed.layers.base.bin_encoding import StepEncoding
from keras_numembed.layers.base.layer import Tensor, register


@register
class OneBlobEncoding(StepEncoding):
    """Encodes each feature as the mass that a Gaussian centred on its value puts in each bin.

    `e[t] = Phi((b[t + 1] - x) / s) - Phi((b[t] - x) / s)`, with `s = T ** -gamma` for a feature
    of T bins. `s` is in the input's units, so normalise the input.
    `adapt` halves a feature's only bin, so that a 0/1 column keeps its meaning.

    Args:
        num_bins: The most bins a feature gets from `adapt`: 48 unless `bin_edges` is given.
        gamma: How fast the Gaussian narrows as bins are added.
        bin_edges: One rising array of edges a feature, in place of `num_bins` and `adapt`.
        flatten: Whether to join the features' encodings into one axis.
        **kwargs: The other options of `compute_bin_edges`, and those of any Keras layer.

    Shapes:
        (..., features) to (..., features, num_bins), or (..., features * num_bins).

    Example:
        >>> layer = OneBlobEncoding(bin_edges=[[-9, 0, 9]], flatten=True)
        >>> keras.ops.convert_to_numpy(layer(np.zeros((1, 1)))).round(3).tolist()
        [[0.5, 0.5]]

    Reference:
        Müller et al. (2019); Gorishniy, Rubachev and Babenko (2022), section 5.2.
    """

    _needs_normalized_input = True

    def __init__(
        self,
        num_bins: int | None = None,
        *,
        gamma: float = 0.5,
        bin_edges: Sequence[Any] | None = None,
        flatten: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(num_bins, bin_edges=bin_edges, flatten=flatten, **kwargs)
        self.gamma = check_float("gamma", gamma)

    def _encode(self, x: Tensor) -> Tensor:
        counts = ops.sum(ops.cast(self._bins.is_real, "float32"), axis=-1, keepdims=True)
        scale = ops.power(ops.maximum(counts, 1.0), self.gamma) / math.sqrt(2)
        cumulative = ops.erf(ops.subtract(self.edges, ops.expand_dims(x, -1)) * scale)
        return (cumulative[..., 1:] - cumulative[..., :-1]) * 0.5
