"""Running a functional model on arrays, safely from several threads."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import keras
from keras.tree import map_structure

_BATCHES_AT_ONCE = 3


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


def map_overlapping(function: Callable[[Any], Any], batches: Iterable[Any]) -> Iterator[Any]:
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
