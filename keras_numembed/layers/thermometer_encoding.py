"""The paper's binary ablation of the piecewise linear encoding."""

from keras import ops

from keras_numembed.layers.base.bin_encoding import StepEncoding
from keras_numembed.layers.base.layer import Tensor, register


@register
class ThermometerEncoding(StepEncoding):
    """Encodes each feature as 1 for the bin that holds its value and all earlier bins, else 0.

    A bin includes its left edge. Values outside the range fall in the end bins.
    `adapt` halves a feature's only bin, so that a 0/1 column keeps its meaning.

    Args:
        num_bins: The most bins a feature gets from `adapt`: 48 unless `bin_edges` is given.
        bin_edges: One rising array of edges a feature, in place of `num_bins` and `adapt`.
        flatten: Whether to join the features' encodings into one axis.
        **kwargs: The other options of `compute_bin_edges`, and those of any Keras layer.

    Shapes:
        (..., features) to (..., features, num_bins), or (..., features * num_bins).

    Example:
        >>> layer = ThermometerEncoding(bin_edges=[[0, 1, 3, 4]], flatten=True)
        >>> keras.ops.convert_to_numpy(layer(np.array([[-1.0], [2.0]]))).tolist()
        [[1.0, 0.0, 0.0], [1.0, 1.0, 0.0]]

    Reference:
        Gorishniy, Rubachev and Babenko (2022), section 5.2.
    """

    @property
    def _keeps_order(self) -> bool:
        return True

    def _encode(self, x: Tensor) -> Tensor:
        bins, x = self._bins, ops.expand_dims(x, -1)
        reached = ops.logical_or(ops.greater_equal(x, bins.lower), bins.is_first)
        encoded = ops.cast(ops.logical_and(reached, bins.is_real), "float32")
        return ops.where(ops.isnan(x), x, encoded)
