"""Finds the values that reach a layer, by running the model with that layer's `call` replaced.

Unlike a walk over the graph, this also sees into nested models and users' own layers.
"""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_numembed.layers.base import Tensor
from keras_numembed.models.inputs import count_rows, take_rows

_ROWS_PER_BATCH = 16_384


class _Reached(BaseException):
    """Ends a forward pass early. Keras would wrap an ordinary `Exception`."""


def sublayers(layer: keras.layers.Layer) -> list[keras.layers.Layer]:
    """Returns the layer and every layer inside it, each once."""
    # Keras lists a model's layers in public, but not those of a plain layer.
    return list(layer._flatten_layers())


def call_order(
    model: keras.Model, inputs: Any, layers: Sequence[keras.layers.Layer]
) -> list[keras.layers.Layer]:
    """Returns the layers in the order that the model calls them, once for each call."""
    order: list[keras.layers.Layer] = []
    with _intercepted(layers, lambda layer, x: order.append(layer)):
        model(_to_tensors(take_rows(inputs, slice(2))))
    return order


def values_reaching(
    model: keras.Model, inputs: Any, pending: Sequence[keras.layers.Layer]
) -> list[np.ndarray]:
    """Returns the input of each call of `pending[0]`, over all rows.

    `pending` is what remains of `call_order`. Those layers are not run.
    """
    target = pending[0]
    calls: list[list[np.ndarray]] = [[] for layer in pending if layer is target]
    remaining: list[list[np.ndarray]] = []

    def record(layer: keras.layers.Layer, x: Tensor) -> None:
        if layer is target:
            remaining.pop().append(ops.convert_to_numpy(ops.cast(x, "float32")))
            if not remaining:
                raise _Reached

    with _intercepted(pending, record):
        for start in range(0, count_rows(inputs), _ROWS_PER_BATCH):
            remaining[:] = calls
            with contextlib.suppress(_Reached):
                model(_to_tensors(take_rows(inputs, slice(start, start + _ROWS_PER_BATCH))))
    return [np.concatenate(batches) for batches in calls]


def run_eagerly(model: keras.Model, inputs: Any) -> list[np.ndarray]:
    """Returns the model's outputs on a few rows."""
    return [ops.convert_to_numpy(y) for y in keras.tree.flatten(model(_to_tensors(inputs)))]


def _to_tensors(inputs: Any) -> Any:
    return keras.tree.map_structure(ops.convert_to_tensor, inputs)


@contextlib.contextmanager
def _intercepted(
    layers: Sequence[keras.layers.Layer], record: Callable[[keras.layers.Layer, Tensor], None]
) -> Iterator[None]:
    def stand_in(layer: keras.layers.Layer) -> Callable[..., Tensor]:
        def call(inputs: Tensor, **kwargs: Any) -> Tensor:
            record(layer, inputs)
            return ops.zeros(layer.compute_output_shape(tuple(inputs.shape)), layer.compute_dtype)

        return call

    for layer in layers:
        vars(layer)["call"] = stand_in(layer)
    try:
        yield
    finally:
        for layer in layers:
            vars(layer).pop("call", None)
