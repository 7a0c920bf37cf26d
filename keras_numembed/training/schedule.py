"""The recipe's schedule: the length of its epochs, and their cost."""

import math

import keras

from keras_numembed.internals import sublayers
from keras_numembed.tabular.features.category_vectors import CategoryVectors
from keras_numembed.training.optimization import is_kernel

_MIN_EPOCHS = 12
_MAX_STEPS_PER_EPOCH = 256


def epoch_length(steps: int) -> int:
    """Returns the steps between two validations."""
    length = min(math.ceil(steps / _MIN_EPOCHS), _MAX_STEPS_PER_EPOCH)
    return length if length < 32 else length // 16 * 16  # TensorFlow runs 16 steps a call.


def multiplies_per_row(model: keras.Model) -> int:
    """Estimates them from the kernels. The backbone's are applied to every member or token."""
    total = 1
    for layer in model.layers:
        lookups = [one.kernel for one in sublayers(layer) if isinstance(one, CategoryVectors)]
        kernels = [
            weight
            for weight in layer.trainable_weights
            if is_kernel(weight) and not any(weight is lookup for lookup in lookups)
        ]
        is_shared = kernels and layer.name != "embedding" and not layer.name.endswith("head")
        has_graph = is_shared and getattr(model, "outputs", None)
        shape = keras.tree.flatten(layer.output)[0].shape if has_graph else ()
        uses = math.prod(size or 1 for size in shape[1:-1])
        total += uses * sum(math.prod(kernel.shape) for kernel in kernels)
    return total
