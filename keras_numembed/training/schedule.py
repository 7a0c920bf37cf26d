"""The recipe's schedule: its epochs, their cost, and the rate, fitted to them or to the clock."""

import math
import time
from typing import Any

import keras

from keras_numembed.internals import sublayers
from keras_numembed.layers.blocks.category_vectors import CategoryVectors
from keras_numembed.training.optimization import is_kernel

_MIN_EPOCHS = 12
_MAX_STEPS_PER_EPOCH = 256


class CosineSchedule(keras.callbacks.Callback):
    """Lowers the rate along half a cosine, once an epoch, and stops training at its end.

    Args:
        epochs: The most epochs.
        end: The `time.monotonic()` by which to have finished. What is left of the curve is spread
            over the epochs that will still fit.
    """

    def __init__(self, epochs: int, end: float = math.inf) -> None:
        super().__init__()
        self.epochs, self.end = epochs, end

    def on_train_begin(self, logs: Any = None) -> None:
        self.peak = float(keras.ops.convert_to_numpy(self.model.optimizer.learning_rate))
        self.progress, self.left, self.durations = 0.0, self.epochs, list[float]()

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        self.began, step = time.monotonic(), (1 - self.progress) / self.left
        factor = (1 + math.cos(math.pi * (self.progress + step / 2))) / 2
        self.model.optimizer.learning_rate = self.peak * factor
        self.progress += step

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        now = time.monotonic()
        self.durations.append(now - self.began)
        recent = self.durations[1:][-4:]  # The first epoch compiles too.
        fitting = (self.end - now) * len(recent) / sum(recent) if any(recent) else math.inf
        self.left = int(min(self.epochs - epoch - 1, fitting))
        if self.left < 1 or self.progress > 1 - 1e-9:
            self.left, self.model.stop_training = 1, True


def epoch_length(steps: int, end: float) -> int:
    """With little time, epochs are short, so that the rate can still come down in several steps."""
    by_clock = 32 * max(min(end - time.monotonic(), 1e6) // 30, 1)
    length = int(min(math.ceil(steps / _MIN_EPOCHS), _MAX_STEPS_PER_EPOCH, by_clock))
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
