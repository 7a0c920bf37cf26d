"""The recipe's learning rate, fitted to a number of rounds or to the clock."""

import math
import time
from typing import Any

import keras


class CosineRounds(keras.callbacks.Callback):
    """Lowers the rate along half a cosine, once a round, and stops training at its end.

    Args:
        rounds: The most rounds.
        end: The `time.monotonic()` by which to have finished. What is left of the curve is spread
            over the rounds that will still fit.
    """

    def __init__(self, rounds: int, end: float = math.inf) -> None:
        super().__init__()
        self.rounds, self.end = rounds, end

    def on_train_begin(self, logs: Any = None) -> None:
        self.peak = float(keras.ops.convert_to_numpy(self.model.optimizer.learning_rate))
        self.progress, self.left, self.durations = 0.0, self.rounds, list[float]()

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        self.began, step = time.monotonic(), (1 - self.progress) / self.left
        factor = (1 + math.cos(math.pi * (self.progress + step / 2))) / 2
        self.model.optimizer.learning_rate = self.peak * factor
        self.progress += step

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        now = time.monotonic()
        self.durations.append(now - self.began)
        recent = self.durations[1:][-4:]  # The first round compiles too.
        fitting = (self.end - now) * len(recent) / sum(recent) if any(recent) else math.inf
        self.left = int(min(self.rounds - epoch - 1, fitting))
        if self.left < 1 or self.progress > 1 - 1e-9:
            self.left, self.model.stop_training = 1, True
