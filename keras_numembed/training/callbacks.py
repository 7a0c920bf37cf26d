"""The callbacks that `train` adds to `fit`."""

import math
import sys
import time
from typing import Any

import keras
import numpy as np

from keras_numembed.training.metrics import find_name

Logs = dict[str, float]
MIN_STEPS = 256
_WORST = 1e30  # It stands for a score of NaN.
_WEAK_GAIN, _CLEAR_RISE = 0.2, 0.02


class History(keras.callbacks.History):
    """Keras's `History`, whose best epoch has the scores of the model as `train` validated it.

    Attributes:
        kept: The place in each list of the epoch whose weights the model has.
    """

    kept = -1

    def amend(self, epoch: int, scores: Logs) -> None:
        """Replaces some of one epoch's entries."""
        for name, score in scores.items():
            self.history[name][self.epoch.index(epoch)] = score


class ValidationRows(keras.callbacks.Callback):
    """Tells the other callbacks, which share its `params`, which of the given rows validate."""

    def __init__(self, rows: np.ndarray | None) -> None:
        super().__init__()
        self.rows = rows

    def set_params(self, params: dict[str, Any]) -> None:
        params["validation_rows"] = self.rows


class EarlyStopping(keras.callbacks.EarlyStopping):
    """Keras's, which also stops when the loss is no longer finite, and never keeps such an epoch.

    Args:
        monitor, patience: As in Keras. With a patience of None it never stops for lack of gain.
        mode: "min", "max", or "last" to count every epoch as the best so far.
        margin: By how much a later epoch must beat the first.
    """

    best: float | None

    def __init__(self, monitor: str, mode: str, patience: int | None, margin: float = 0.0) -> None:
        self.margin = margin
        self.keeps_last = mode == "last"
        patience = sys.maxsize if patience is None else patience
        mode = "min" if self.keeps_last else mode
        super().__init__(monitor, patience=patience, mode=mode, restore_best_weights=True)
        self.sign = -1 if mode == "max" else 1
        self.has_best = False
        self.scores: set[float] = set()
        self.best_loss = math.inf
        self.diverged_at: int | None = None

    def on_train_begin(self, logs: Logs | None = None) -> None:
        super().on_train_begin(logs)
        self.best_weights = self.model.get_weights()

    def add_alias(self, logs: Logs) -> None:
        """Reports the score under `monitor` too, if Keras has spelled its name another way."""
        if name := find_name(self.monitor, logs):
            logs[self.monitor] = logs[name]

    def on_epoch_end(self, epoch: int, logs: Logs) -> None:
        if self.monitor not in logs:
            raise ValueError(
                f"`monitor` must be one of {list(logs)}. Received: monitor={self.monitor!r}"
            )
        if has_diverged(logs):
            self.diverged_at = epoch
            self.model.stop_training = True
            return
        score = logs[self.monitor] if math.isfinite(logs[self.monitor]) else self.sign * _WORST
        self.scores.add(score)
        loss = logs.get("val_loss", math.inf)
        if self.keeps_last or not self.has_best or (self.goes_by_loss and loss < self.best_loss):
            self.best = self.sign * math.inf
        self.best_loss = min(self.best_loss, loss)
        if not self.has_best:
            score -= self.sign * self.margin
        self.has_best = True
        super().on_epoch_end(epoch, {self.monitor: score})

    @property
    def goes_by_loss(self) -> bool:
        """Whether the score has always been the same, or NaN. The loss then picks the epoch."""
        return len(self.scores) == 1 and not self.monitor.endswith("loss")

    @property
    def has_no_score(self) -> bool:
        """Whether the score has always been NaN."""
        return self.scores == {self.sign * _WORST}

    def on_train_end(self, logs: Logs | None = None) -> None:
        """`restore` has been called by now, before the user's callbacks."""

    def restore(self) -> None:
        """Gives the model its best weights, or else those that it began with."""
        if self.best_weights is not None:
            self.model.set_weights(self.best_weights)
        self.best_weights = None

    def is_new_best(self, logs: Logs) -> bool:
        """Tells whether these scores would beat the best epoch's."""
        return self.sign * logs.get(self.monitor, math.nan) < self.sign * (self.best or 0.0)


def has_diverged(logs: dict[str, float]) -> bool:
    """Tells whether an epoch's training or validation loss is NaN or infinite."""
    return not all(math.isfinite(logs.get(name, 0.0)) for name in ("loss", "val_loss"))


class OverfitStopping(keras.callbacks.Callback):
    """Ends a fit with weak signal once its log loss has clearly risen twice in a row.

    Such a fit does not recover. One with strong signal may, since a few rows decide its loss.
    """

    def on_train_begin(self, logs: Logs | None = None) -> None:
        self.losses: list[float] = []

    def on_epoch_end(self, epoch: int, logs: Logs) -> None:
        self.losses.append(logs["val_loss"])
        best, last_two = min(self.losses), self.losses[-2:]
        is_weak = best > self.losses[0] * (1 - _WEAK_GAIN)
        if is_weak and best * (1 + _CLEAR_RISE) < last_two[0] < last_two[-1]:
            self.model.stop_training = True


class EpochProgress(keras.callbacks.Callback):
    """One bar over the epochs. It ends where training would stop without a better score."""

    def __init__(self, stopping: EarlyStopping) -> None:
        super().__init__()
        self.stopping = stopping
        self.label = stopping.monitor if stopping.keeps_last else f"best_{stopping.monitor}"

    def on_train_begin(self, logs: Logs | None = None) -> None:
        self.bar = keras.utils.Progbar(
            self.params["epochs"], stateful_metrics=[self.label], unit_name="epoch"
        )

    def on_epoch_end(self, epoch: int, logs: Logs | None = None) -> None:
        stopping = self.stopping
        last = epoch if self.model.stop_training else stopping.best_epoch + stopping.patience
        self.bar.target = min(self.params["epochs"], last + 1)
        self.bar.update(epoch + 1, [] if stopping.has_no_score else [(self.label, stopping.best)])


def deadline_after(seconds: float | None) -> float:
    """Returns the `time.monotonic()` at which a time limit that starts now ends."""
    return math.inf if seconds is None else time.monotonic() + seconds


def seconds_until(deadline: float) -> float:
    """Returns the time limit that ends then, or a moment if that has passed."""
    return max(deadline - time.monotonic(), 1e-3)


class Deadline(keras.callbacks.Callback):
    """Ends the epoch, and with it the training, once `time.monotonic()` has passed `end`.

    Args:
        end: That time.
        min_steps: The steps that run in any case. Compiling may have taken all the time, and fewer
            would leave a model that has not learned.

    Attributes:
        was_overruled: Whether those steps have run on past the end.
    """

    async_safe = True  # It reads no result, so no step waits for the device.

    def __init__(self, end: float, min_steps: int = MIN_STEPS) -> None:
        super().__init__()
        self.end, self.min_steps = end, min_steps
        self.was_overruled = False
        self._steps = self._steps_before_epoch = 0

    def set_model(self, model: keras.Model) -> None:
        self._stopped = model  # On JAX, reading `self.model` would fetch every weight.

    def on_train_batch_end(self, batch: int, logs: Logs | None = None) -> None:
        self._steps = self._steps_before_epoch + batch + 1
        self._check()

    def on_epoch_end(self, epoch: int, logs: Logs | None = None) -> None:
        self._steps_before_epoch = self._steps
        self._check()

    def _check(self) -> None:
        if time.monotonic() < self.end:
            return
        if self._steps >= self.min_steps:
            self._stopped.stop_training = True
        else:
            self.was_overruled = True
