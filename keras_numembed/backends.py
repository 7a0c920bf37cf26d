"""Reading values and running functions outside the backend's usual tracing."""

import contextlib
from collections.abc import Callable
from typing import Any

import keras
import numpy as np


def outside_any_graph() -> contextlib.AbstractContextManager[Any]:
    """Returns a scope that steps out of a graph that TensorFlow is tracing."""
    if keras.backend.backend() != "tensorflow":
        return contextlib.nullcontext()
    import tensorflow as tf

    return tf.init_scope()


def read_eagerly(variable: Any) -> np.ndarray | None:
    """Returns a variable's value even while a graph is traced, or None where it has none."""
    backend = keras.backend.backend()
    with outside_any_graph():
        value = variable.value
        if backend == "jax":
            import jax

            if isinstance(value, jax.core.Tracer):
                return None
        if backend == "torch" and value.is_meta:
            return None
        return np.asarray(keras.ops.convert_to_numpy(value))


def copy_to_numpy(value: Any) -> np.ndarray:
    """Returns an array that later steps cannot change. PyTorch's would share its memory."""
    return np.array(keras.ops.convert_to_numpy(value))


def trace_only(function: Callable[[Any], Any], x: Any) -> None:
    """Calls a function for what it does in Python. JAX would compile each operation to run it."""
    if keras.backend.backend() == "jax":
        import jax

        jax.eval_shape(lambda x: function(x), x)  # A function that JAX has seen is not run again.
    else:
        function(x)


def as_one_graph(function: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """On JAX, compiles a function that is run once or twice. Else each operation is compiled."""
    if keras.backend.backend() != "jax":
        return function
    import jax

    return jax.jit(function)


def to_dense(gradient: Any) -> Any:
    """TensorFlow gives the gradient of a lookup as the rows that were read, with repeats."""
    if keras.backend.backend() != "tensorflow":
        return gradient
    import tensorflow as tf

    return tf.convert_to_tensor(gradient)


class StepReporter:
    """Passes flags from within a training step to a Python function, if any of them is set.

    TensorFlow's XLA cannot call Python. There the step stores the flags, for `report_stored`.
    """

    def __init__(self, function: Callable[[np.ndarray], None]) -> None:
        self.function = function
        self.stored: Any = None

    def report(self, flags: Any) -> None:
        backend, is_set = keras.backend.backend(), keras.ops.any(flags)
        if backend == "jax":
            import jax

            jax.lax.cond(is_set, lambda: jax.debug.callback(self.function, flags), lambda: None)
        elif backend == "tensorflow":
            import tensorflow as tf

            def call() -> None:
                tf.numpy_function(self.function, [flags], [])

            if tf.__internal__.get_enclosing_xla_context() is None:
                tf.cond(is_set, call, lambda: None)
            elif not tf.distribute.has_strategy():
                if self.stored is None:
                    with tf.init_scope():
                        self.stored = tf.Variable(np.zeros(flags.shape, bool), trainable=False)
                self.stored.assign(self.stored | flags)
        elif not is_set.is_meta and is_set:
            self.function(keras.ops.convert_to_numpy(flags))

    def report_stored(self) -> None:
        with outside_any_graph():
            if self.stored is not None and (flags := self.stored.numpy()).any():
                self.function(flags)


def is_in_dataset_map() -> bool:
    """Tells whether TensorFlow is tracing a function of `tf.data`."""
    if keras.backend.backend() != "tensorflow":
        return False
    import tensorflow as tf

    graph: Any = tf.compat.v1.get_default_graph() if tf.inside_function() else None
    while hasattr(graph, "outer_graph"):
        if graph.name.startswith("Dataset_"):
            return True
        graph = graph.outer_graph
    return False
