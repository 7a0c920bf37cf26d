"""The arithmetic of `fuse`: multiplying an embedding's closing linear map into a dense kernel."""

from typing import Any

import keras
import numpy as np

from keras_numembed.layers.base.layer import BaseLayer, FeatureLayer, LinearMap, Piece, Tensor
from keras_numembed.tabular.features.folded_embedding import FoldedEmbedding


def pieces_of(layer: Any) -> list[Piece]:
    """Returns an embedding's pieces, if one of them ends in a linear map."""
    if not isinstance(layer, BaseLayer):
        return []
    pieces = layer._pieces() if isinstance(layer, FeatureLayer) else [Piece(layer, ())]
    return pieces if any(piece.layer._linear_map() for piece in pieces) else []


def fold(embedding: Any, x: Tensor, kernel: np.ndarray, bias: np.ndarray, **kwargs: Any) -> list:
    """Returns terms whose sum is `flatten(embedding(x)) @ kernel + bias`."""
    pieces, terms, name = pieces_of(embedding), [], kwargs.pop("name")
    kernel = kernel.reshape(x.shape[1], -1, kernel.shape[-1])  # (features, width, units)
    for number, piece in enumerate(pieces):
        values, closing = x, piece.layer._linear_map()
        for layer in piece.before:
            values = layer(values)
        width = (
            closing.kernel.shape[-1]
            if closing
            else piece.layer.compute_output_shape(values.shape)[-1]
        )
        own = kernel[list(piece.features) or slice(None), piece.start : piece.start + width]
        own, own_bias = own * piece.scale, bias * (number == 0)
        options = {"name": name + f"_{number}" * bool(number), **kwargs}
        if closing is None:
            terms.append(dense_term(piece.layer(values), own, own_bias, **options))
        elif len(values.shape) == 3:  # A bare `NLinear`: its input is one vector a feature.
            own_bias = own_bias + np.einsum("fd,fdu->u", closing.bias, own)
            terms.append(dense_term(values, closing.kernel @ own, own_bias, **options))
        else:
            terms.append(_folded(piece.layer, closing, own, own_bias, options)(values))
    return terms


def dense_term(x: Tensor, kernel: np.ndarray, bias: np.ndarray | None, **kwargs: Any) -> Tensor:
    """Returns `flatten(x) @ kernel + bias`."""
    layer = keras.layers.Dense(kernel.shape[-1], use_bias=bias is not None, **kwargs)
    result = layer(keras.layers.Flatten()(x) if len(x.shape) > 2 else x)
    layer.set_weights([kernel.reshape(-1, kernel.shape[-1]), *([] if bias is None else [bias])])
    return result


def _folded(
    embedding: Any, closing: LinearMap, kernel: np.ndarray, bias: np.ndarray, options: Any
) -> FoldedEmbedding:
    layer = FoldedEmbedding(
        len(bias),
        stages=closing.stages,
        append_input=closing.append_input,
        allow_missing=closing.missing is not None,
        keep_infinite=embedding._bounds_input,
        **options,
    )
    layer.build((None, len(kernel)))
    bias_of_feature = np.einsum("fd,fdu->fu", closing.bias, kernel)
    layer.kernel.assign((closing.kernel @ kernel).astype(np.float32))
    layer.bias.assign((bias + bias_of_feature.sum(axis=0)).astype(np.float32))
    if closing.missing is not None:
        missing = np.einsum("fd,fdu->fu", closing.missing, kernel) - bias_of_feature
        layer.missing.assign(missing.astype(np.float32))
    return layer
