"""The arithmetic of `fuse`: multiplying an embedding's closing linear map into a dense kernel."""

from typing import Any, NamedTuple, TypeAlias

import keras
import numpy as np

from keras_numembed.layers.blocks.folded_embedding import FoldedEmbedding
from keras_numembed.layers.linear_embedding import LinearEmbedding
from keras_numembed.layers.nlinear import NLinear
from keras_numembed.layers.numerical_embedding import NumericalEmbedding
from keras_numembed.layers.piecewise_linear_embedding import PiecewiseLinearEmbedding
from keras_numembed.layers.piecewise_linear_encoding import PiecewiseLinearEncoding

Layer: TypeAlias = keras.layers.Layer


class _LinearMap(NamedTuple):
    stages: list[Layer]
    kernel: np.ndarray  # (features, input width, output width)
    bias: np.ndarray  # (features, output width)
    append_input: bool = False


def ends_in_linear_map(layer: Any) -> bool:
    """Tells whether `fold` can take the layer."""
    if isinstance(layer, NumericalEmbedding):
        layer = layer.stages[-1]
        if isinstance(layer, keras.layers.Dense):  # The shared map of a lite embedding.
            return layer.activation is keras.activations.linear
    is_map = isinstance(layer, LinearEmbedding | NLinear | PiecewiseLinearEmbedding)
    return is_map and layer.activation is keras.activations.linear


def fold(embedding: Layer, kernel: np.ndarray, bias: np.ndarray, **kwargs: Any) -> Layer:
    """Returns a layer equal to the embedding, a `Flatten` and a dense map without activation."""
    is_whole = isinstance(embedding, NumericalEmbedding)
    stages = list(embedding.stages) if is_whole else [embedding]
    features = (
        embedding.kernel.shape[0] if isinstance(embedding, NLinear) else embedding.num_features
    )
    closing = _closing_map(stages, features)
    units = len(bias)
    kernel = kernel.astype(np.float64).reshape(features, -1, units)
    folded = closing.kernel @ kernel
    bias_of_feature = np.einsum("fd,fdu->fu", closing.bias, kernel)
    bias = bias + bias_of_feature.sum(axis=0)
    if isinstance(embedding, NLinear):  # Its input is already one vector a feature.
        dense = keras.layers.Dense(units)
        layer = keras.Sequential([keras.layers.Flatten(), dense], name=kwargs["name"])
        layer.build((None, *folded.shape[:2]))
        dense.set_weights([folded.reshape(-1, units), bias])
        return layer

    allow_missing = is_whole and embedding.allow_missing
    layer = FoldedEmbedding(
        units,
        stages=closing.stages,
        append_input=closing.append_input,
        allow_missing=allow_missing,
        keep_infinite=embedding.bounds_input,
        **kwargs,
    )
    layer.build((None, features))
    layer.kernel.assign(folded.astype(np.float32))
    layer.bias.assign(bias.astype(np.float32))
    if allow_missing:
        missing = np.einsum("fd,fdu->fu", _values(embedding.missing), kernel) - bias_of_feature
        layer.missing.assign(missing.astype(np.float32))
    return layer


def _closing_map(stages: list[Layer], features: int) -> _LinearMap:
    last = stages[-1]
    if isinstance(last, LinearEmbedding):
        return _LinearMap([], _values(last.slope)[:, None], _values(last.bias))
    kernel = np.broadcast_to(_values(last.kernel), (features, *last.kernel.shape[-2:]))
    bias = np.broadcast_to(0.0 if last.bias is None else _values(last.bias), kernel.shape[::2])
    if not isinstance(last, PiecewiseLinearEmbedding):
        return _LinearMap(stages[:-1], kernel, bias)
    last.require_adapted()
    encoding = PiecewiseLinearEncoding(last.num_bins, clip=last.clip, dtype=last.dtype_policy)
    encoding.build((None, features))
    encoding.set_state([_values(last.edges)])
    encoding.trainable = False  # New edges would not suit the folded kernel.
    if last.residual:
        kernel = np.concatenate([kernel, _values(last.slope)[:, None]], axis=1)
    return _LinearMap([encoding], kernel, bias, last.residual)


def _values(variable: keras.Variable) -> np.ndarray:
    return keras.ops.convert_to_numpy(variable).astype(np.float64)
