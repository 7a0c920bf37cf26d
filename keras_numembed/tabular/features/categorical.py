"""The base of layers over category codes."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_numembed.arguments import check_int
from keras_numembed.data.inference import MAX_CARDINALITY
from keras_numembed.layers.base.layer import BaseLayer, Tensor


def check_cardinalities(cardinalities: Any) -> list[int]:
    """Returns the number of categories of each categorical feature, as a list."""
    if np.ndim(cardinalities) != 1:
        raise ValueError(
            "`cardinalities` must list each categorical feature's number of categories. "
            f"Received: cardinalities={cardinalities!r}"
        )
    return [
        check_int(f"cardinalities[{index}]", count, high=MAX_CARDINALITY)
        for index, count in enumerate(cardinalities)
    ]


class CategoricalLayer(BaseLayer):
    """A layer over (..., features) integer codes. A code out of range means no category."""

    def __init__(self, cardinalities: Sequence[int], **kwargs: Any) -> None:
        super().__init__(**{**kwargs, "autocast": False})
        self.cardinalities = check_cardinalities(cardinalities)
        self.input_spec = keras.layers.InputSpec(min_ndim=2, axes={-1: len(self.cardinalities)})

    def look_up(self, table: Tensor, inputs: Tensor) -> Tensor:
        """Returns each code's row of a table that lists all features' categories, or zeros."""
        counts = np.array([self.cardinalities], "int32")  # As a vector, LiteRT takes it for a bias.
        codes = ops.cast(inputs, "int32")
        is_known = ops.logical_and(codes >= 0, ops.less(codes, counts))
        rows = ops.add(ops.where(is_known, codes, 0), np.cumsum(counts, 1, dtype="int32") - counts)
        # The reshape sums a repeated row's gradients. On TensorFlow, Adam would square each alone.
        vectors = ops.take(ops.reshape(table, (-1, table.shape[-1])), rows, axis=0)
        return vectors * ops.cast(ops.expand_dims(is_known, -1), vectors.dtype)
