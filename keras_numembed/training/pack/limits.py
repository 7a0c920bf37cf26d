"""What a pack can do, and how many members suit a device and a time limit."""

import math
from collections.abc import Iterable

import joblib
import keras

from keras_numembed.training.devices import count_replicas, has_accelerator
from keras_numembed.training.schedule import multiplies_per_row
from keras_numembed.training.settings import Settings

_ON_A_CPU, _ON_A_GPU, _FEWEST_FOR_TIME = 16, 64, 4
_MAX_BYTES = 4e9
_COPIES_OF_WEIGHTS, _VALUES_PER_FEATURE_ENTRY = 12, 16
_SCORED_BATCH = 1024
_PRODUCTS_PER_SECOND, _USEFUL_CORES = 2.5e9, 4  # Forward multiplications that one core trains on.
_OF_ONE_NETWORK = (
    "optimizer",
    "global_clipnorm",
    "ema_momentum",
    "initial_epoch",
    "monitor",
    "mode",
)


def check_options(model: keras.Model, names: Iterable[str]) -> None:
    """Refuses the arguments of `train` that a pack cannot follow."""
    if refused := sorted(set(names) & set(_OF_ONE_NETWORK)):
        raise ValueError(
            "A pack trains its members with its own optimizer, from the start, and compares their "
            f"epochs by the loss. Leave out any `scoring`, and these. Received: {refused}"
        )
    if count_replicas(model) > 1:
        raise ValueError("A pack runs on one device. For several, give a search a worker on each.")


def count_members(single: keras.Model, settings: Settings, seconds: float) -> int:
    """Returns how many copies of a pack of one fit in memory and, on a CPU, in these seconds."""
    assert settings.batch_size and settings.steps_per_epoch
    backbone = single.get_layer("pack")
    values_per_row = (sum(backbone.feature_widths) + backbone.block_dim) * _VALUES_PER_FEATURE_ENTRY
    values = values_per_row * max(settings.batch_size, _SCORED_BATCH)
    values += sum(math.prod(one.shape) for one in single.trainable_weights) * _COPIES_OF_WEIGHTS
    in_memory = max(int(_MAX_BYTES / (4 * values)), 1)
    if has_accelerator():
        return min(_ON_A_GPU, in_memory)
    rows = settings.batch_size * settings.steps_per_epoch * settings.max_epochs
    speed = _PRODUCTS_PER_SECOND * min(joblib.cpu_count(), _USEFUL_CORES) ** 0.75
    in_time = seconds * speed / (rows * multiplies_per_row(single))
    return int(min(_ON_A_CPU, in_memory, max(in_time, _FEWEST_FOR_TIME)))
