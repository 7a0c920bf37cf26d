"""Running a functional model on arrays, safely from several threads."""

import math
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import keras
import numpy as np
from keras.tree import map_structure

from keras_numembed.data.rows import Rows, map_arrays
from keras_numembed.data.streams import iterate_batches
from keras_numembed.layers.base.adaptive import AdaptiveLayer
from keras_numembed.models.inputs import is_dataset, read_inputs
from keras_numembed.tabular.tracing import adaptable_layers

# A batch is padded to one of two sizes. So few shapes are compiled, and within a size no row's
# rounding depends on the others.
_SMALL_BATCH, _LARGE_BATCH, _MANY_ROWS = 256, 1024, 8192
_BATCHES_AT_ONCE = 3
_COMPILING = threading.Lock()


def run_graph(
    model: keras.Model,
    x: Any,
    size: int | None = None,
    steps: int | None = None,
    callbacks: Any = None,
    verbose: Any = 0,
) -> Any:
    """Returns a `TableModel`'s outputs, not yet decoded, for what it takes or for checked rows."""
    if not isinstance(x, Rows) and is_dataset(model, x):
        tables: Any = (read_inputs(model, batch[0]) for batch in iterate_batches(x, steps))
        count, is_long = None, False
    else:
        rows = x if isinstance(x, Rows) else read_inputs(model, x)
        is_long = size is None and len(rows) > _MANY_ROWS  # A given size may ration memory.
        size = size or (_LARGE_BATCH if is_long else _SMALL_BATCH)
        tables = [rows if steps is None else rows.take(slice(steps * size))]
        count = math.ceil(len(tables[0]) / size)
    forward, outputs = forward_pass(model), []
    hooks = keras.callbacks.CallbackList(
        callbacks, add_progbar=verbose != 0, model=model, verbose=verbose, epochs=1, steps=count
    )
    model.stop_predicting = False
    hooks.on_predict_begin()

    def batches() -> Iterator[tuple[Any, int]]:
        for number, batch in enumerate(_padded_batches(tables, size or _SMALL_BATCH)):
            hooks.on_predict_batch_begin(number)
            yield batch

    def run(batch: tuple[Any, int]) -> Any:
        return Rows(forward(batch[0])).take(slice(batch[1])).x

    for number, result in enumerate((_map_overlapping if is_long else map)(run, batches())):
        outputs.append(result)
        hooks.on_predict_batch_end(number, {"outputs": outputs[-1]})
        if model.stop_predicting:
            break
    hooks.on_predict_end()
    if not outputs:
        raise ValueError("`x` must have at least one row. Received: an empty dataset")
    return map_arrays(lambda *parts: np.concatenate(parts), *outputs)


def forward_pass(model: keras.Model) -> "Forward":
    """Returns a `TableModel`'s compiled pass. Keras drops it along with its own functions."""
    with _COMPILING:
        if not isinstance(model.predict_function, Forward):
            for layer in adaptable_layers(model):
                if isinstance(layer, AdaptiveLayer):
                    layer._require_adapted()
            model.predict_function = Forward(model)
        return model.predict_function


def _padded_batches(tables: Any, size: int) -> Iterator[tuple[Any, int]]:
    """Yields inputs of `size` rows, and how many of those are real."""
    for rows in tables:
        for start in range(0, max(len(rows), 1), size):
            batch = rows.take(slice(start, start + size))
            if 0 < len(batch) < size <= _MANY_ROWS:
                yield batch.take(np.arange(size) % len(batch)).x, len(batch)
            else:
                yield batch.x, len(batch)


class Forward:
    """A functional model's forward pass, from arrays to arrays.

    On JAX, Keras's own takes the weights out of the model while it runs, so that a second thread
    or Ctrl-C destroys them.
    """

    def __init__(self, model: keras.Model) -> None:
        compilers = {"jax": _on_jax, "tensorflow": _on_tensorflow, "torch": _on_torch}
        self.run = compilers[keras.backend.backend()](model)

    def __call__(self, x: Any) -> Any:
        return map_structure(keras.ops.convert_to_numpy, self.run(x))


def _map_overlapping(function: Callable[[Any], Any], batches: Iterable[Any]) -> Iterator[Any]:
    """Maps in order. TensorFlow runs a few at once, since its many small operations idle cores."""
    if keras.backend.backend() != "tensorflow":
        yield from map(function, batches)
        return
    with ThreadPoolExecutor(_BATCHES_AT_ONCE) as pool:
        running: deque[Future[Any]] = deque()
        for batch in batches:
            running.append(pool.submit(function, batch))
            if len(running) > _BATCHES_AT_ONCE:
                yield running.popleft().result()
        yield from (future.result() for future in running)


def _on_jax(model: keras.Model) -> Callable[[Any], Any]:
    import jax

    pure = jax.jit(lambda *args: model.stateless_call(*args, training=False)[0])
    groups = model.trainable_variables, model.non_trainable_variables
    return lambda x: pure(*([one.value for one in group] for group in groups), x)


def _on_tensorflow(model: keras.Model) -> Callable[[Any], Any]:
    import tensorflow as tf

    # A concrete function never retraces, and so never warns of it.
    graph = tf.function(lambda x: model(x, training=False), autograph=False)
    specs = map_structure(lambda one: tf.TensorSpec(one.shape, one.dtype), model.input)
    concrete = graph.get_concrete_function(specs)
    return lambda x: concrete(map_structure(tf.convert_to_tensor, x))


def _on_torch(model: keras.Model) -> Callable[[Any], Any]:
    import torch

    def forward(x: Any) -> Any:
        with torch.no_grad():
            return model(map_structure(keras.ops.convert_to_tensor, x), training=False)

    return forward
