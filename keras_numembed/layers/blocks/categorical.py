"""The base of layers over category codes."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np

from keras_numembed.arguments import check_int
from keras_numembed.layers.base import ConfiguredLayer

MAX_CARDINALITY = 10_000_000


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


class CategoricalLayer(ConfiguredLayer):
    """A layer over (..., features) integer codes. A code out of range means no category."""

    def __init__(self, cardinalities: Sequence[int], **kwargs: Any) -> None:
        super().__init__(**{**kwargs, "autocast": False})
        self.cardinalities = check_cardinalities(cardinalities)
        self.input_spec = keras.layers.InputSpec(min_ndim=2, axes={-1: len(self.cardinalities)})
