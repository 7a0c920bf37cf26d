"""Running trials in a process that is replaced now and then.

TensorFlow keeps whatever XLA has compiled until its process ends: about 25 MB for a small trial.
"""

import os
import pickle
from collections.abc import Mapping, Sequence
from typing import Any

import joblib
import keras
from joblib.externals import loky
from keras_tuner.engine.trial import Trial
from keras_tuner.errors import FailedTrialError

from keras_numembed.data.streams import is_stream
from keras_numembed.tuning.hypermodel import NumEmbedHyperModel
from keras_numembed.tuning.trials import has_hooks

TRIALS_PER_PROCESS = 5
_GROWTH = "TF_FORCE_GPU_ALLOW_GROWTH"
_tuner: Any = None  # In the other process, its copy of the tuner.


class TrialProcess:
    """Runs a tuner's trials on a copy of it, in a new process for every `lifetime` of them."""

    def __init__(self, lifetime: int) -> None:
        self.lifetime = lifetime
        self.trials_left = 0
        self.executor: Any = None

    def run(self, tuner: Any, trial: Trial, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
        """Returns what `run_trial` does."""
        if not self.trials_left:
            self.close()
            self.executor = loky.ProcessPoolExecutor(
                1, initializer=_keep, initargs=(tuner,), env={_GROWTH: "true"}
            )
            self.trials_left = self.lifetime
        self.trials_left -= 1
        try:
            answer = self.executor.submit(_run, trial, args, kwargs).result()
        except loky.process_executor.TerminatedWorkerError as error:
            self.close()
            raise FailedTrialError(f"The trial's process died. {error}") from None
        results, trial.hyperparameters, tuner.clock.start_up = answer
        return results

    def close(self) -> None:
        """Ends the process, even within a trial."""
        if self.executor is not None:
            self.executor.shutdown(kill_workers=True)
        self.executor = None
        self.trials_left = 0

    def __reduce__(self) -> tuple[Any, ...]:
        return TrialProcess, (self.lifetime,)


def is_needed_and_safe(tuner: Any, kwargs: Mapping[str, Any]) -> bool:
    """Tells whether XLA would fill this process, and no code of the user's must run in it."""
    if keras.backend.backend() != "tensorflow" or type(tuner.hypermodel) is not NumEmbedHyperModel:
        return False
    import tensorflow as tf

    gpus = tf.config.get_visible_devices("GPU")
    jit_compile = kwargs.get("jit_compile", "auto")
    uses_xla = bool(gpus) if jit_compile == "auto" else bool(jit_compile)
    # By default this process takes all of a GPU's memory, and leaves none for another.
    shares_gpus = gpus == tf.config.list_physical_devices("GPU") and (
        os.environ.get(_GROWTH) == "true"
        or all(map(tf.config.experimental.get_memory_growth, gpus))
    )
    is_hooked = has_hooks(tuner, "epoch") or has_hooks(tuner, "batch")
    has_own_code = is_hooked or kwargs.get("callbacks") or tuner.distribution_strategy
    is_streamed = is_stream(kwargs.get("x"), kwargs.get("y"))
    if not uses_xla or not shares_gpus or has_own_code or is_streamed:
        return False
    try:  # A dataset has no copy, and nor has a worker's connection to its chief.
        pickle.dumps(joblib.wrap_non_picklable_objects((tuner, kwargs)))
    except Exception:
        return False
    return True


def _keep(tuner: Any) -> None:
    global _tuner
    _tuner = tuner


def _run(trial: Trial, args: Sequence[Any], kwargs: Mapping[str, Any]) -> tuple[Any, ...]:
    results = _tuner._run_trial_here(trial, *args, **kwargs)
    for result in results:
        if isinstance(result, keras.callbacks.History):
            result.set_model(None)  # Only the scores go back.
    return results, trial.hyperparameters, _tuner.clock.start_up
