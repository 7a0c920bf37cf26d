"""keras-tuner's oracles, with atomic files and a clock."""

from typing import Any

import keras_tuner
from keras_tuner import oracles
from keras_tuner.engine.trial import Trial, TrialStatus

from keras_numembed.internals import AtomicOracleFiles
from keras_numembed.tuning.clock import Clock


class GuardedOracle(AtomicOracleFiles):
    """A base for an oracle, which comes before `keras_tuner.Oracle`."""

    _clock: Clock | None = None
    """That of the search which is running, if one of our tuners runs it."""
    _has_had_workers = False

    def create_trial(self: Any, tuner_id: str) -> Trial:
        """Stops when the time is up. Until the others have ended, a worker may still be needed."""
        if self._clock is None:
            return super().create_trial(tuner_id)  # type: ignore[misc]
        self._has_had_workers = True
        self._clock.write(always=False)
        if self.end_order and not self._clock.has_time_for_a_trial:
            self.tuner_ids.discard(tuner_id)
            return Trial(keras_tuner.HyperParameters(), "stopped", status=TrialStatus.STOPPED)
        trial = super().create_trial(tuner_id)  # type: ignore[misc]
        if trial.status == TrialStatus.STOPPED and self.ongoing_trials:
            self.tuner_ids.add(tuner_id)
            trial.status = TrialStatus.IDLE
        return trial


# A search's folder records the name of its oracle's class.


class RandomSearchOracle(GuardedOracle, oracles.RandomSearchOracle):
    """The oracle of `RandomSearch`."""


class BayesianOptimizationOracle(GuardedOracle, oracles.BayesianOptimizationOracle):
    """The oracle of `BayesianOptimization`."""


class HyperbandOracle(GuardedOracle, oracles.HyperbandOracle):
    """The oracle of `Hyperband`."""
