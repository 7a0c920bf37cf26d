"""One-hot categories, for the MLP-like backbones."""

import numpy as np
from keras import ops

from keras_numembed.layers.base.layer import Shape, Tensor, register
from keras_numembed.tabular.features.categorical import CategoricalLayer


@register
class CategoricalEncoding(CategoricalLayer):
    """Joins the one-hot vectors of several features. A code out of range gives zeros.

    Args:
        cardinalities: Each feature's number of categories.

    Shapes:
        (..., features) to (..., sum(cardinalities)).
    """

    def call(self, inputs: Tensor) -> Tensor:
        codes = ops.cast(inputs, "int32")
        parts = [
            ops.equal(codes[..., index : index + 1], np.arange(count, dtype="int32"))
            for index, count in enumerate(self.cardinalities)
        ]
        return ops.concatenate([ops.cast(part, self.compute_dtype) for part in parts], axis=-1)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return (*input_shape[:-1], sum(self.cardinalities))
