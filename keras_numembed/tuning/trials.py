"""What passes between one trial's training and keras-tuner."""

import contextlib
import math
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import keras
import keras_tuner
from keras_tuner.errors import FailedTrialError, FatalValueError

from keras_numembed import internals
from keras_numembed.files import is_remote
from keras_numembed.models.adaptation import MissingValueError
from keras_numembed.training.callbacks import Deadline
from keras_numembed.training.metrics import name_of

SaveBestEpoch, TunerCallback, _ = internals.tuner_parts()


class Trial:
    """Takes keras-tuner's checkpoint over, since it would miss what `train` does at its end.

    Attributes:
        callbacks: Those to train with.
        tuner, folder: The tuner and the trial's folder, in a search on this machine's disk.
        end: The `time.monotonic()` at which the search's time is up.
    """

    def __init__(self, callbacks: Sequence[Any] | None) -> None:
        given, self._begun = list(callbacks or ()), []  # type: ignore[var-annotated]
        self.saver = next((one for one in given if isinstance(one, SaveBestEpoch)), None)
        relay = next((one for one in given if isinstance(one, TunerCallback)), None)
        self.tuner = relay and relay.tuner
        folder = relay and relay.tuner.get_trial_dir(relay.trial.trial_id)
        self.folder = None if folder is None or is_remote(folder) else Path(folder)
        self.end = min((one.end for one in given if isinstance(one, Deadline)), default=math.inf)
        if relay and not has_hooks(relay.tuner, "batch"):  # They would make each step wait.
            given[given.index(relay)] = _EpochRelay(relay.tuner, relay.trial)
        self._has_others = any(
            not type(one).__module__.startswith(("keras_tuner", "keras_numembed")) for one in given
        )
        watcher = keras.callbacks.LambdaCallback(on_train_begin=self._begun.append)
        self.callbacks = [watcher, *(one for one in given if one is not self.saver)]

    def check_objective(self, metrics: Sequence[Any]) -> None:
        """Refuses a tuner's objective that is neither the loss nor one of these metrics."""
        if self.saver is None or self._has_others:  # A user's callback may report more.
            return
        names = list(map(name_of, metrics))
        names = [prefix + name for prefix in ("val_", "") for name in ("loss", *names)]
        check_objective(self.saver.objective, names)

    def has_begun(self) -> bool:
        """Tells whether the input has passed its checks, and training has started."""
        return bool(self._begun)

    def save(self, model: keras.Model, scores: dict[str, float]) -> None:
        """Stores the checkpoint, unless an earlier execution of the trial did better."""
        if (saver := self.saver) is None:
            return
        if saver.objective.has_value(scores):
            score = saver.objective.get_value(scores)
            if not saver.objective.better_than(score, saver.best_value):
                return
            saver.best_value = score
        saver.set_model(model)
        internals.save_checkpoint(saver)


class _EpochRelay(TunerCallback):  # type: ignore[misc, valid-type]
    on_batch_begin = keras.callbacks.Callback.on_batch_begin
    on_batch_end = keras.callbacks.Callback.on_batch_end


def check_objective(objective: Any, names: Sequence[str]) -> None:
    """Refuses a tuner's objective that is not among the scores that the trials report."""
    for part in getattr(objective, "objectives", [objective]):
        if part.name not in names:
            raise ValueError(
                f"The tuner's objective must be one of {names}, which the trials report. For "
                f"another, give the hypermodel `metric=`. Received: {part.name!r}"
            )


@contextlib.contextmanager
def sorting_errors(has_begun: Callable[[], bool], may_suit_others: bool = False) -> Iterator[None]:
    """Fails this trial alone, or ends the search if every trial would fail alike."""
    try:
        yield
    except FloatingPointError as error:
        raise FailedTrialError(str(error)) from None
    except Exception as error:
        if is_out_of_memory(error):
            reason = " ".join(str(error).split())[:500]
            raise FailedTrialError(f"The trial ran out of memory. {reason}") from None
        if isinstance(error, MissingValueError) and may_suit_others:
            raise FailedTrialError(str(error)) from None
        if isinstance(error, ValueError | TypeError) and not has_begun():
            raise FatalValueError(str(error)) from error
        raise


def has_hooks(tuner: Any, unit: str) -> bool:
    """Tells whether the tuner's class runs code of its own around each "batch" or "epoch"."""
    hooks = (f"on_{unit}_begin", f"on_{unit}_end")
    return any(getattr(type(tuner), hook) is not getattr(keras_tuner.Tuner, hook) for hook in hooks)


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
