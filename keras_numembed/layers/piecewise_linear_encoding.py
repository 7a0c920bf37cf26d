"""The paper's Equation 1."""

from collections.abc import Sequence
from typing import Any

from keras_numembed.layers.base.bin_encoding import BinEncoding
from keras_numembed.layers.base.layer import Tensor, register


@register
class PiecewiseLinearEncoding(BinEncoding):
    """Encodes each feature by how far its value has come through each of its bins.

    `e[t] = (x - b[t]) / (b[t + 1] - b[t])`, held to [0, 1], except that the first bin has no
    lower bound and the last no upper bound. Features with fewer bins end in zeros.

    Args:
        num_bins: The most bins a feature gets from `adapt`: 48 unless `bin_edges` is given.
        bin_edges: One rising array of edges a feature, in place of `num_bins` and `adapt`.
        clip: Whether to hold the first and last bins to [0, 1] too.
        flatten: Whether to join the features' encodings into one axis.
        **kwargs: `strategy`, `cap_ties`, `min_samples_leaf`, `min_impurity_decrease`, `task`
            and `max_samples`, as in `compute_bin_edges`, and those of any Keras layer.

    Shapes:
        (..., features) to (..., features, num_bins), or (..., features * num_bins).

    Example:
        >>> layer = PiecewiseLinearEncoding(bin_edges=[[0, 1, 3]], flatten=True)
        >>> keras.ops.convert_to_numpy(layer(np.array([[-1.0], [2.0], [5.0]]))).tolist()
        [[-1.0, 0.0], [1.0, 0.5], [1.0, 2.0]]

    Reference:
        Gorishniy, Rubachev and Babenko (2022), section 3.2.
    """

    def __init__(
        self,
        num_bins: int | None = None,
        *,
        bin_edges: Sequence[Any] | None = None,
        clip: bool = False,
        flatten: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(num_bins, bin_edges=bin_edges, flatten=flatten, **kwargs)
        self.clip = bool(clip)

    @property
    def _bounds_input(self) -> bool:
        return self.clip

    @property
    def _keeps_order(self) -> bool:
        return True

    def _encode(self, x: Tensor) -> Tensor:
        return self._bins.fractions(x, self.clip)
