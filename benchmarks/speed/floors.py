"""The time of an epoch's matrix products alone, which no model on this backend can beat."""

import math
from collections.abc import Iterator
from typing import Any

import keras
import numpy as np
from keras import ops

from benchmarks.speed.timing import alternate
from keras_numembed.internals import sublayers


def floor(model: keras.Model, batch: int, rows: int, validation_rows: int) -> float:
    """Returns the ms of each kernel's product and its two gradients. Attention's are left out."""
    rng = np.random.default_rng(0)
    operands = [
        [ops.convert_to_tensor(rng.standard_normal(shape, np.float32)) for shape in shapes]
        for shapes in _products(model, batch)
    ]

    def products(operands: Any) -> Any:
        return [
            (
                ops.matmul(x, w),
                ops.matmul(ops.swapaxes(x, -1, -2), y),
                ops.matmul(y, ops.swapaxes(w, -1, -2)),
            )
            for x, w, y in operands
        ]

    if keras.backend.backend() == "tensorflow":
        import tensorflow as tf

        products = tf.function(products, autograph=False)
    elif keras.backend.backend() == "jax":
        import jax

        products = jax.jit(products)
    (step,) = alternate([lambda: ops.convert_to_numpy(products(operands)[-1][-1])], 3, turn=200)
    return step * (rows + validation_rows / 3) / batch


def _products(model: keras.Model, batch: int) -> Iterator[list[tuple[int, ...]]]:
    """Yields the shapes of each product's input, kernel and output."""
    for outer in model.layers:
        uses = batch * math.prod(outer.output.shape[1:-1])
        for layer in sublayers(outer):
            kernel = getattr(layer, "kernel", None)
            if kernel is None or getattr(layer, "_uses_lookup", False):
                continue
            shape, rows = tuple(kernel.shape), uses
            if isinstance(layer, keras.layers.EinsumDense):
                shape = (outer.output.shape[-1],) * 2
            elif len(shape) == 3:  # One matrix a feature or a member.
                rows = batch
            yield [(*shape[:-2], rows, shape[-2]), shape, (*shape[:-2], rows, shape[-1])]
