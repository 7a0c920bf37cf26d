"""What differs between TensorFlow, JAX and PyTorch, each with its reason."""

import contextlib
from typing import Any

import keras
import numpy as np

_STEPS_PER_CALL = 16


def read_eagerly(variable: Any) -> np.ndarray | None:
    """Returns a variable's value even while a graph is traced, or None where it has none."""
    backend = keras.backend.backend()
    scope: Any = contextlib.nullcontext()
    if backend == "tensorflow":
        import tensorflow as tf

        scope = tf.init_scope()  # Steps out of the graph.
    with scope:
        value = variable.value
        if backend == "jax":
            import jax

            if isinstance(value, jax.core.Tracer):
                return None
        if backend == "torch" and value.is_meta:
            return None
        return np.asarray(keras.ops.convert_to_numpy(value))


def quick_compile_options(steps_per_epoch: int) -> dict[str, Any]:
    """Returns the `compile` arguments that train quickest on this backend."""
    # Keras's cost for each call is a large part of a small model's step. Grouping steps costs
    # another compilation, which a short epoch does not repay. JAX and PyTorch gain nothing.
    is_grouped = keras.backend.backend() == "tensorflow" and steps_per_epoch >= 2 * _STEPS_PER_CALL
    return {"steps_per_execution": _STEPS_PER_CALL if is_grouped else 1}


def bound(x: Any, least: Any, most: Any) -> Any:
    """Holds x between two tensors, passing NaN on."""
    ops = keras.ops
    if keras.backend.backend() == "jax":  # A third quicker there, and slower on TensorFlow.
        return ops.where(x < least, least, ops.where(x > most, most, x))
    return ops.minimum(ops.maximum(x, least), most)


def has_slow_sine() -> bool:
    """Whether a polynomial beats `sin` and `cos`, as it does in XLA's loops on a CPU."""
    if keras.backend.backend() != "jax":
        return False
    import jax

    return jax.default_backend() == "cpu"


def count_replicas(model: keras.Model) -> int:
    """Returns the number of devices among which each batch is divided."""
    if keras.backend.backend() == "tensorflow":
        return model.distribute_strategy.num_replicas_in_sync
    distribution = keras.distribution.distribution()
    return 1 if distribution is None else distribution.device_mesh.devices.size


def device_scope(model: keras.Model) -> Any:
    """Returns the scope in which TensorFlow needs a model's optimizer and metrics to be made."""
    if keras.backend.backend() == "tensorflow":
        import tensorflow as tf

        if not tf.distribute.has_strategy():
            return model.distribute_strategy.scope()
    return contextlib.nullcontext()


def own_backend_generator() -> Any:
    """Returns a scope that puts back PyTorch's random state, from which a `DataLoader` draws."""
    if keras.backend.backend() == "torch":
        import torch

        return torch.random.fork_rng(devices=[])
    return contextlib.nullcontext()


def release_compiled_functions() -> None:
    """Frees the code compiled for earlier models, which JAX would keep for good."""
    if keras.backend.backend() == "jax":
        import jax

        jax.clear_caches()


def is_out_of_memory(error: BaseException) -> bool:
    """Recognises each backend's way of saying that an allocation failed."""
    names = ("MemoryError", "OutOfMemoryError", "ResourceExhaustedError")
    text = str(error).lower()
    phrases = ("resource_exhausted", "out of memory", "can't allocate memory")
    return any(kind.__name__ in names for kind in type(error).__mro__) or any(
        phrase in text for phrase in phrases
    )
