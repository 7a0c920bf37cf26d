"""The devices that a model trains on."""

import contextlib
from typing import Any

import keras


def count_replicas(model: keras.Model) -> int:
    """Returns the number of devices among which each batch is divided."""
    if keras.backend.backend() == "tensorflow":
        return model.distribute_strategy.num_replicas_in_sync
    distribution = keras.distribution.distribution()
    return 1 if distribution is None else distribution.device_mesh.devices.size


def device_scope(model: keras.Model) -> contextlib.AbstractContextManager[Any]:
    """Returns the scope in which TensorFlow needs a model's optimizer and metrics to be made."""
    if keras.backend.backend() == "tensorflow":
        import tensorflow as tf

        if not tf.distribute.has_strategy():
            return model.distribute_strategy.scope()
    return contextlib.nullcontext()


def has_accelerator() -> bool:
    """Tells whether a new tensor lands on a GPU or a TPU."""
    return "cpu" not in device_name().lower()


def device_name() -> str:
    """Returns where a new tensor lands."""
    tensor = keras.ops.ones((1,)) + 1
    return str(tensor.devices() if keras.backend.backend() == "jax" else tensor.device)
