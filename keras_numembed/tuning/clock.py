"""The time that a search has spent, which its folder keeps across restarts."""

import contextlib
import math
import time
from pathlib import Path
from typing import Any

import keras

from keras_numembed.files import write_json
from keras_numembed.tuning import manifest

_SECONDS_BETWEEN_WRITES = 10


class Clock:
    """One process's share of `time_limit`.

    Attributes:
        start_up: The longest that a trial has taken to end its first epoch.
    """

    def __init__(self, path: Path, limit: float) -> None:
        self.path, self.limit, self.began = path, limit, time.monotonic()
        self._written, self.before, self.start_up = self.began, 0.0, 0.0
        with contextlib.suppress(ValueError, KeyError, TypeError):
            state = manifest.read_state(path)
            self.before, self.start_up = float(state["seconds"]), float(state["start_up"])

    @property
    def spent(self) -> float:
        """The seconds of this run and of the earlier ones."""
        return self.before + time.monotonic() - self.began

    @property
    def end(self) -> float:
        """The `time.monotonic()` by which training must stop, to leave time for saving."""
        return self.began + self.limit - self.before - self.start_up / 4

    @property
    def has_time_for_a_trial(self) -> bool:
        """Whether another trial would get beyond compiling."""
        return self.limit - self.spent > 1.5 * self.start_up

    def note_pack(self, seconds: float) -> None:
        """Lets another pack start only if there is time for half as long a one."""
        self.start_up = seconds / 3

    def write(self, always: bool = True) -> None:
        """Stores the time, unless that was done a moment ago."""
        if self.limit < math.inf and (
            always or time.monotonic() > self._written + _SECONDS_BETWEEN_WRITES
        ):
            self._written = time.monotonic()
            write_json(self.path, {"seconds": self.spent, "start_up": self.start_up})


class Timekeeping(keras.callbacks.Callback):
    """Keeps a clock up to date during one trial, so that a kill loses little of it."""

    def __init__(self, clock: Clock) -> None:
        super().__init__()
        self.clock, self.began = clock, time.monotonic()

    def __deepcopy__(self, memo: Any) -> "Timekeeping":
        return Timekeeping(self.clock)  # keras-tuner copies the callbacks for each execution.

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        self.clock.start_up = max(self.clock.start_up, time.monotonic() - self.began)
        self.began = math.inf
        self.clock.write(always=False)
