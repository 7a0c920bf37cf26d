"""The callbacks that `train` adds to `fit`."""

import math
import time
from typing import Any

import keras

from keras_numembed.training.metrics import find_name


class TrainingHistory(keras.callbacks.History):
    """Keras's `History`, and the scores of the model as `train` left it.

    Attributes:
        final_scores: The best epoch's logs, with the validation scores after any blend.
    """

    def __init__(self) -> None:
        super().__init__()
        self.final_scores: dict[str, float] = {}

    def logs_of(self, epoch: int) -> dict[str, float]:
        """Returns one epoch's entries."""
        index = self.epoch.index(epoch)
        return {name: values[index] for name, values in self.history.items() if values[index:]}


class KeepBest(keras.callbacks.Callback):
    """Stops when the score stalls or the loss is no longer finite, and restores the best epoch.

    Keras's `EarlyStopping` would keep a first epoch that scored NaN, or one whose accuracy is
    finite although its weights are not. `mode` is "min", "max" or "last".
    """

    def __init__(self, monitor: str, mode: str, patience: int | None) -> None:
        super().__init__()
        self.monitor, self.patience = monitor, patience
        self.keeps_last = mode == "last"
        self.sign = -1 if mode == "max" else 1
        self.best, self.best_epoch = math.inf, -1
        self.diverged_at: int | None = None
        self._weights: list[Any] | None = None

    def on_train_begin(self, logs: Any = None) -> None:
        self._weights = self.model.get_weights()

    def add_alias(self, logs: dict[str, Any]) -> None:
        """Reports the score under `monitor` too, if Keras has spelled its name another way."""
        if name := find_name(self.monitor, logs):
            logs[self.monitor] = logs[name]

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        if self.monitor not in logs:
            raise ValueError(
                f"`monitor` must be one of {list(logs)}. Received: monitor={self.monitor!r}"
            )
        if self.best_epoch < 0:
            self.best_epoch = epoch
        if has_diverged(logs):
            self.diverged_at = epoch
            self.model.stop_training = True
        elif self.keeps_last or self.sign * logs[self.monitor] < self.best:
            self.best, self.best_epoch = self.sign * logs[self.monitor], epoch
            self._weights = self.model.get_weights()
        elif self.patience is not None and epoch - self.best_epoch >= self.patience:
            self.model.stop_training = True

    def restore(self) -> None:
        """Gives the model its best weights, or else those that it began with."""
        if self._weights is not None:
            self.model.set_weights(self._weights)
        self._weights = None


def has_diverged(logs: dict[str, float]) -> bool:
    """Tells whether an epoch's training or validation loss is NaN or infinite."""
    return not all(math.isfinite(logs.get(name, 0.0)) for name in ("loss", "val_loss"))


class EpochProgress(keras.callbacks.Callback):
    """One bar over the epochs. It ends where training would stop without a better score."""

    def __init__(self, keeper: KeepBest) -> None:
        super().__init__()
        self.keeper = keeper
        self.label = keeper.monitor if keeper.keeps_last else f"best_{keeper.monitor}"

    def on_train_begin(self, logs: Any = None) -> None:
        self.bar = keras.utils.Progbar(
            self.params["epochs"], stateful_metrics=[self.label], unit_name="epoch"
        )

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        keeper = self.keeper
        if self.model.stop_training:
            self.bar.target = epoch + 1
        elif keeper.patience is not None:
            self.bar.target = min(self.params["epochs"], keeper.best_epoch + 1 + keeper.patience)
        self.bar.update(epoch + 1, [(self.label, keeper.sign * keeper.best)])


class Deadline(keras.callbacks.Callback):
    """Ends the epoch, and with it the training, once `time.monotonic()` has passed `end`."""

    async_safe = True  # It reads no result, so no step waits for the device.

    def __init__(self, end: float) -> None:
        super().__init__()
        self.end = end

    def set_model(self, model: keras.Model) -> None:
        self._stopped = model  # On JAX, reading `self.model` would fetch every weight.

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        if time.monotonic() >= self.end:
            self._stopped.stop_training = True

    on_epoch_end = on_train_batch_end
