"""keras-tuner's oracles, with atomic files and a clock."""

import functools
from collections.abc import Callable
from typing import Any

import keras_tuner
from keras_tuner import oracles
from keras_tuner.engine.trial import Trial, TrialStatus

from keras_numembed.internals import AtomicOracleFiles
from keras_numembed.tuning.clock import Clock
from keras_numembed.tuning.workers import MEMBER_MARK, release


class GuardedOracle(AtomicOracleFiles):
    """A base for an oracle, which comes before `keras_tuner.Oracle`."""

    _clock: Clock | None = None
    """That of the search which is running, if one of our tuners runs it."""
    _has_had_workers = False
    _failure: Exception | None = None
    """What has ended that search, such as too many failed trials in a row."""

    def _begin_search(self, clock: Clock) -> None:
        self._clock, self._has_had_workers, self._failure = clock, False, None

    def create_trial(self: Any, tuner_id: str) -> Trial:
        """Stops when the time is up. Until the others have ended, a worker may still be needed."""
        create = functools.partial(super().create_trial, tuner_id)  # type: ignore[misc]
        if self._clock is None:
            return create()
        self._has_had_workers = True
        for name in list(self.ongoing_trials):  # What is left of a pack that was interrupted.
            if name.startswith(tuner_id + MEMBER_MARK):
                release(self, name)
        self._clock.write(always=False)
        if self._failure or (self.end_order and not self._clock.has_time_for_a_trial):
            self.tuner_ids.discard(tuner_id)
            return Trial(keras_tuner.HyperParameters(), "stopped", status=TrialStatus.STOPPED)
        trial = self._noting_failure(create)
        if trial.status == TrialStatus.STOPPED and self.ongoing_trials:
            self.tuner_ids.add(tuner_id)
            trial.status = TrialStatus.IDLE
        return trial

    def update_trial(self, *args: Any, **kwargs: Any) -> Trial:
        update = super().update_trial  # type: ignore[misc]
        return self._noting_failure(lambda: update(*args, **kwargs))

    def end_trial(self, *args: Any, **kwargs: Any) -> None:
        end = super().end_trial  # type: ignore[misc]
        self._noting_failure(lambda: end(*args, **kwargs))

    def _noting_failure(self, call: Callable[[], Any]) -> Any:
        result, error = _under_the_lock(self, call)
        if error is not None:
            self._failure = error
            raise error
        return result


@keras_tuner.synchronized
def _under_the_lock(oracle: Any, call: Callable[[], Any]) -> tuple[Any, Exception | None]:
    """Returns the result or the error: keras-tuner never frees a lock that an error has passed."""
    try:
        return call(), None
    except Exception as error:
        return None, error


# A search's folder records the name of its oracle's class.


class RandomSearchOracle(GuardedOracle, oracles.RandomSearchOracle):
    """The oracle of `RandomSearch`."""


class BayesianOptimizationOracle(GuardedOracle, oracles.BayesianOptimizationOracle):
    """The oracle of `BayesianOptimization`."""


class HyperbandOracle(GuardedOracle, oracles.HyperbandOracle):
    """The oracle of `Hyperband`."""
