"""Any embedding by its name."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_numembed.layers import kinds
from keras_numembed.layers.base.adaptive import AdaptiveLayer, read_arguments
from keras_numembed.layers.base.binned import BinnedLayer
from keras_numembed.layers.base.input_checks import warn_if_raw
from keras_numembed.layers.base.layer import (
    FanUniform,
    LinearMap,
    Shape,
    Tensor,
    flatten_features,
    register,
    to_float64,
)
from keras_numembed.layers.base.staged import StagedLayer


@register
class NumericalEmbedding(StagedLayer):
    """Embeds each feature in one of the paper's ways, and learns a vector for missing values.

    A name reads left to right: L is a linear map, R a ReLU, Q and T the piecewise linear
    encoding on quantile and tree bins, and P the periodic layer. The names are L, LR, LRLR, Q,
    Q-L, Q-LR, Q-LRLR, T, T-L, T-LR, T-LRLR, P, PL, PLR and PLRLR, the baselines AutoDis, DICE
    and Fourier, and PBLD. An option left as None takes its part's default; one that the kind
    does not use is refused.

    Args:
        kind: The name.
        embedding_dim: The width of every L: 24 in a kind with a ReLU, else 16 (PBLD: 4).
        encoding: For Q and T: `"piecewise-linear"`, `"thermometer"` or `"one-blob"`.
        allow_missing: Whether NaN gets its own learned vector in each feature. So does
            infinity, unless the kind bounds it, as with `clip=True`. Fourier mixes the
            features, so it learns a value to fill in. If False, NaN is passed on.
        num_bins, cap_ties, min_samples_leaf, min_impurity_decrease, task, max_samples:
            For Q and T, as in `compute_bin_edges`.
        bin_edges, clip, residual, form: For Q and T, as in `PiecewiseLinearEmbedding`.
        gamma: As in `OneBlobEncoding`.
        num_frequencies, sigma: As in `Periodic`.
        lite: Whether the first linear map after P is shared between the features.
        num_meta_embeddings, temperature: As in `AutoDisEmbedding`.
        frequency_std: As in `FourierFeatures`.
        flatten: Whether to join the features' vectors into one axis. Unlike `Reshape`, it keeps
            a sequence's mask.
        non_negative: Whether the linear maps use their weights' absolute values. The L, Q and T
            kinds then never fall as a feature rises.
        kernel_regularizer, bias_regularizer, activity_regularizer: As in `Dense`, for every
            linear map.

    Attributes:
        adaptive_stage: The part that `adapt` sets, or None.

    Shapes:
        (..., features) to (..., features, width), or (..., features * width) with `flatten`.
        Fourier gives (..., width).

    Example:
        >>> x = np.random.default_rng(0).normal(size=(100, 3))
        >>> x[0, 0] = np.nan
        >>> layer = NumericalEmbedding("Q-LR", embedding_dim=8, num_bins=16)
        >>> layer.adapt(x)
        >>> tuple(layer(x).shape), bool(keras.ops.all(keras.ops.isfinite(layer(x))))
        ((100, 3, 8), True)

    Reference:
        Gorishniy, Rubachev and Babenko (2022), table 2. `lite` is from Gorishniy et al. (2024).
    """

    lite: bool | None

    def __init__(
        self,
        kind: str = "PLR",
        *,
        embedding_dim: int | None = None,
        encoding: str = kinds.DEFAULT_ENCODING,
        allow_missing: bool = True,
        num_bins: int | None = None,
        bin_edges: Sequence[Any] | None = None,
        cap_ties: bool | None = None,
        min_samples_leaf: int | None = None,
        min_impurity_decrease: float | None = None,
        task: str | None = None,
        max_samples: int | None = None,
        clip: bool | None = None,
        residual: bool | None = None,
        form: str | None = None,
        gamma: float | None = None,
        num_frequencies: int | None = None,
        sigma: float | None = None,
        lite: bool | None = None,
        num_meta_embeddings: int | None = None,
        temperature: float | None = None,
        frequency_std: float | None = None,
        flatten: bool = False,
        non_negative: bool = False,
        kernel_regularizer: Any = None,
        bias_regularizer: Any = None,
        **kwargs: Any,
    ) -> None:
        arguments = dict(locals())
        super().__init__(allow_missing=allow_missing, **kwargs)
        self._set_regularizers(kernel_regularizer, bias_regularizer)
        self.kind, self.flatten, self.non_negative = kind, bool(flatten), bool(non_negative)
        options = {name: arguments[name] for name in kinds.OPTIONS}
        given = {name: value for name, value in options.items() if value is not None}
        if encoding == kinds.DEFAULT_ENCODING:
            del given["encoding"]
        regularizers = {
            "kernel_regularizer": self.kernel_regularizer,
            "bias_regularizer": self.bias_regularizer,
        }
        self.stages = kinds.make_stages(
            kind, given, self.dtype_policy, self.name, regularizers, self.non_negative
        )
        for stage in self.stages:
            stage.trainable = self.trainable
        if bin_edges is not None:
            options["bin_edges"] = self.stages[0].bin_edges
        for name, value in options.items():
            setattr(self, name, value)

    @property
    def width(self) -> int:
        last = self.stages[-1]
        return last.width if len(self.stages) == 1 else last.units

    @property
    def _bounds_input(self) -> bool:
        return self.stages[0]._bounds_input

    @property
    def _keeps_order(self) -> bool:
        return all(getattr(stage, "_keeps_order", False) for stage in self.stages)

    @property
    def adaptive_stage(self) -> AdaptiveLayer | None:
        """Keras stores that part's weights under this name."""
        head = self.stages[0]
        return head if isinstance(head, AdaptiveLayer) and not head._is_fixed else None

    @property
    def is_adapted(self) -> bool:
        """Whether the layer is ready to be called. Kinds with no bins always are."""
        return self.adaptive_stage is None or self.adaptive_stage.is_adapted

    def adapt(
        self,
        x: Any,
        y: Any = None,
        *,
        sample_weight: Any = None,
        steps: int | None = None,
        verbose: int = 1,
    ) -> None:
        """Finds the bins, with the arguments of `PiecewiseLinearEncoding.adapt`.

        A kind with nothing to find, or with given `bin_edges`, only checks `x` and is built.
        """
        stage = self.adaptive_stage
        if stage is None:
            rows = read_arguments(x, None, sample_weight, steps, verbose)
            self._check_columns(rows.x.shape[1])
            warn_if_raw(self.stages[0], rows.x)
        elif self.allow_missing:
            rows = stage._read(x, y, sample_weight, steps, verbose)
            stage._adapt_rows(rows)
        else:
            stage.adapt(x, y, sample_weight=sample_weight, steps=steps, verbose=verbose)
        if not self.built:
            self.build((None, rows.x.shape[1] if stage is None else stage.num_features))

    def get_bin_edges(self) -> list[np.ndarray]:
        """Returns each feature's edges, for the Q and T kinds."""
        if not isinstance(self.stages[0], BinnedLayer):
            raise ValueError(f"Only the Q and T kinds have bins. Received: kind={self.kind!r}")
        return self.stages[0].get_bin_edges()

    def _build_features(self, num_features: int) -> None:
        self._build_stages(num_features)
        if self.allow_missing and self.kind == "Fourier":
            self.missing = self._add_float32_weight("missing", (num_features,), "zeros")
        elif self.allow_missing:
            shape = (num_features, self.width)
            self.missing = self._add_float32_weight("missing", shape, FanUniform(self.width))

    def _transform(self, x: Tensor) -> Tensor:
        vectors = self._embed(x) if self.allow_missing else self._run_stages(x)
        return flatten_features(vectors) if self.flatten and self.kind != "Fourier" else vectors

    def _linear_map(self) -> LinearMap | None:
        last = self.stages[-1]
        if not self.lite or len(self.stages) > 2:
            closing = last._linear_map()
        elif last.activation is keras.activations.linear:  # The map that the features share.
            kernel, bias = (
                to_float64(w)[None].repeat(self.num_features, 0) for w in (last.kernel, last.bias)
            )
            closing = LinearMap([], kernel, bias)
        else:
            closing = None
        return closing and closing._replace(
            stages=[*self.stages[:-1], *closing.stages],
            missing=to_float64(self.missing) if self.allow_missing else None,
        )

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        shape = (*self.stages[0].compute_output_shape(input_shape)[:-1], self.width)
        if self.flatten and self.kind != "Fourier":
            return (*shape[:-2], shape[-2] and shape[-2] * self.width)
        return shape

    def _embed(self, x: Tensor) -> Tensor:
        x, missing = self._replace_missing(x, keep_infinite=self._bounds_input)
        if self.kind == "Fourier":
            return self._run_stages(ops.where(missing, ops.convert_to_tensor(self.missing), x))
        learned = ops.cast(self.missing, self._output_dtype)
        return ops.where(ops.expand_dims(missing, -1), learned, self._run_stages(x))
