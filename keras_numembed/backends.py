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


def call_on_host_if(condition: Any, function: Callable[[np.ndarray], None], value: Any) -> None:
    """Calls a Python function from within a step. Under TensorFlow's XLA, nothing can."""
    backend = keras.backend.backend()
    if backend == "jax":
        import jax

        jax.lax.cond(condition, lambda: jax.debug.callback(function, value), lambda: None)
    elif backend == "tensorflow":
        import tensorflow as tf

        def call() -> None:
            tf.numpy_function(function, [value], [])

        if tf.__internal__.get_enclosing_xla_context() is None:
            tf.cond(condition, call, lambda: None)
    elif not condition.is_meta and condition:
        function(keras.ops.convert_to_numpy(value))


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
