"""A per-feature linear map of the piecewise linear encoding."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_numembed.arguments import check_choice, check_int
from keras_numembed.layers.base.binned import BinnedLayer
from keras_numembed.layers.base.layer import (
    FanUniform,
    LinearMap,
    Tensor,
    is_rising,
    register,
    signed,
    to_float64,
)
from keras_numembed.layers.piecewise_linear_encoding import PiecewiseLinearEncoding

_MIN_BINS_FOR_LOOKUP = 64
_MAX_BINS_FOR_TRIANGLE = 512


@register
class PiecewiseLinearEmbedding(BinnedLayer):
    """`PiecewiseLinearEncoding` followed by `NLinear`, in one faster layer.

    `f(x) = bias + sum(e[t] * kernel[t])`. Since `e` is ones, one fraction and zeros, the sum is
    also a row of the kernel's running sum plus a fraction of one row. That lookup costs the
    same however many bins there are.

    Args:
        embedding_dim: The length of each feature's vector.
        num_bins: The most bins a feature gets from `adapt`: 48 unless `bin_edges` is given.
        bin_edges: One rising array of edges a feature, in place of `num_bins` and `adapt`.
        clip: Whether to hold the first and last bins to [0, 1] too.
        residual: Whether to add `slope * x` and start the kernel at zero, so that training
            begins from a linear embedding. It needs normalised input.
        activation: Applied to the result.
        form: `"dense"` forms the encoding and `"lookup"` does not; `"auto"` chooses by shape.
            They have the same weights, values and gradients.
        non_negative: Whether to use the weights' absolute values, which makes the layer rise.
        kernel_regularizer, bias_regularizer: As in `Dense`. The slope counts as a kernel.
        **kwargs: The other options of `compute_bin_edges`, and those of any Keras layer.

    Shapes:
        (..., features) to (..., features, embedding_dim).

    Example:
        >>> x = np.random.default_rng(0).normal(size=(100, 3))
        >>> layer = PiecewiseLinearEmbedding(16, num_bins=8, activation="relu")
        >>> layer.adapt(x)
        >>> tuple(layer(x).shape)
        (100, 3, 16)

    Reference:
        Gorishniy, Rubachev and Babenko (2022), section 3.2. The residual form is from
        Gorishniy, Kotelnikov and Babenko (2025).
    """

    def __init__(
        self,
        embedding_dim: int,
        *,
        num_bins: int | None = None,
        bin_edges: Sequence[Any] | None = None,
        clip: bool = False,
        residual: bool = False,
        activation: Any = None,
        form: str = "auto",
        non_negative: bool = False,
        kernel_regularizer: Any = None,
        bias_regularizer: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(num_bins, bin_edges=bin_edges, **kwargs)
        self._set_regularizers(kernel_regularizer, bias_regularizer)
        self.embedding_dim = check_int("embedding_dim", embedding_dim)
        self.clip = bool(clip)
        self.residual = bool(residual)
        self.activation = keras.activations.get(activation)
        self.non_negative = bool(non_negative)
        self.form = check_choice("form", form, ("auto", "dense", "lookup"))

    @property
    def width(self) -> int:
        return self.embedding_dim

    @property
    def _needs_normalized_input(self) -> bool:  # type: ignore[override]
        return self.residual

    @property
    def _bounds_input(self) -> bool:
        return self.clip and not self.residual

    @property
    def _keeps_order(self) -> bool:
        return self.non_negative and is_rising(self.activation)

    @property
    def _uses_lookup(self) -> bool:
        """Whether the layer skips forming the encoding."""
        if self.form == "auto":
            return self.num_bins >= max(_MIN_BINS_FOR_LOOKUP, self.embedding_dim)
        return self.form == "lookup"

    def _build_features(self, num_features: int) -> None:
        super()._build_features(num_features)
        bins, width = self.num_bins, self.embedding_dim
        # An absolute value has no gradient at zero.
        starts_at_zero = self.residual and not self.non_negative
        self.kernel = self._add_float32_weight(
            "kernel",
            (num_features, bins, width),
            "zeros" if starts_at_zero else FanUniform(bins**2 if self.non_negative else bins),
            self.kernel_regularizer,
        )
        shape, fan = (num_features, width), width if self.residual else bins
        self.bias = self._add_float32_weight("bias", shape, FanUniform(fan), self.bias_regularizer)
        if self.residual:
            self.slope = self._add_float32_weight(
                "slope", shape, FanUniform(width), self.kernel_regularizer
            )

    def _transform(self, x: Tensor) -> Tensor:
        kernel = signed(self.kernel, self.non_negative)
        outputs = self._look_up(x, kernel) if self._uses_lookup else self._multiply(x, kernel)
        if self.residual:
            outputs = outputs + ops.expand_dims(x, -1) * signed(self.slope, self.non_negative)
        return self.activation(outputs)

    def _linear_map(self) -> LinearMap | None:
        if self.activation is not keras.activations.linear:
            return None
        self._require_adapted()
        encoding = PiecewiseLinearEncoding(self.num_bins, clip=self.clip, dtype=self.dtype_policy)
        encoding.build((None, self.num_features))
        encoding._set_state([to_float64(self.edges)])
        encoding.trainable = False  # New edges would not suit the folded kernel.
        kernel = to_float64(signed(self.kernel, self.non_negative))
        if self.residual:
            slope = to_float64(signed(self.slope, self.non_negative))
            kernel = np.concatenate([kernel, slope[:, None]], axis=1)
        return LinearMap([encoding], kernel, to_float64(self.bias), self.residual)

    def _multiply(self, x: Tensor, kernel: Tensor) -> Tensor:
        encoded = self._bins.fractions_by_feature(ops.reshape(x, (-1, x.shape[-1])), self.clip)
        product = ops.matmul(*(ops.cast(a, self._output_dtype) for a in (encoded, kernel)))
        product = ops.reshape(ops.transpose(product, (1, 0, 2)), (*ops.shape(x), self.width))
        return ops.cast(product, "float32") + self.bias

    def _look_up(self, x: Tensor, kernel: Tensor) -> Tensor:
        index, fraction = self._bins.locate(x, self.clip)
        at_start = _sum_of_earlier_rows(kernel) + ops.expand_dims(self.bias, 1)
        start, step = (
            ops.take(ops.reshape(table, (-1, self.embedding_dim)), index, axis=0)
            for table in (at_start, kernel)
        )
        return start + ops.expand_dims(fraction, -1) * step


def _sum_of_earlier_rows(kernel: Tensor) -> Tensor:
    """A product with a triangle of ones is faster than `cumsum`, until the square outgrows it."""
    bins = int(kernel.shape[1])
    if bins > _MAX_BINS_FOR_TRIANGLE:
        return ops.cumsum(kernel, axis=1) - kernel
    return ops.matmul(np.tri(bins, k=-1, dtype="float32"), kernel)
