"""The paper's sampler, from Optuna, behind keras-tuner's interface."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import keras_tuner
import numpy as np
from keras_tuner.engine import hyperparameters
from keras_tuner.engine.trial import Trial, TrialStatus

from keras_numembed.arguments import MAX_SEED, check_count, check_int
from keras_numembed.extras import require
from keras_numembed.internals import OracleState
from keras_numembed.tuning.oracles import GuardedOracle
from keras_numembed.tuning.tuners import GuardedTuner

_MAX_TRIALS, _MAX_REPEATS = 50, 40
_NEAR = 0.2  # A deviation, as a share of a range.


class TPEOracle(GuardedOracle, keras_tuner.Oracle):
    """Proposes trials with Optuna's tree-structured Parzen estimator.

    The first trial takes every default. The oracle keeps no state of its own: each proposal
    depends only on the seed and the trials so far, so a resumed search continues as it would
    have. A failed trial counts as the worst, which steers the search away from it.

    Args:
        objective: A metric's name or a `keras_tuner.Objective`.
        max_trials: The number of trials, failed ones included. None sets no limit.
        num_initial_points: The trials before TPE takes over from random sampling.
        leads: For a space whose defaults are hard to beat by chance: changes to them, each a dict,
            to try next. The other initial points are then drawn near the best trial so far.
        seed: Any integer from 0. None draws one, which the folder keeps.
        max_consecutive_failed_trials: So many failures in a row end the search.
        **kwargs: The other arguments of `keras_tuner.Oracle`.
    """

    def __init__(
        self,
        objective: Any = None,
        max_trials: int | None = _MAX_TRIALS,
        *,
        num_initial_points: int = 10,
        leads: Sequence[Mapping[str, Any]] | None = None,
        seed: int | None = None,
        max_consecutive_failed_trials: int = 10,
        **kwargs: Any,
    ) -> None:
        _optuna()
        super().__init__(
            objective,
            None if max_trials is None else check_count("max_trials", max_trials),
            max_consecutive_failed_trials=max_consecutive_failed_trials,
            **kwargs,
        )
        self.num_initial_points = check_count("num_initial_points", num_initial_points)
        self.leads = leads
        self.given_seed = None if seed is None else check_int("seed", seed, 0, MAX_SEED)
        if self.given_seed is not None:  # keras-tuner would take 0 for no seed.
            self.seed = self.given_seed
            OracleState(self).restart_sampling(0)

    def populate_space(self, trial_id: str) -> dict[str, Any]:
        """Returns the next trial's values, or stops if the space seems used up."""
        for values in self._proposals():
            if not OracleState(self).has_tried(values):
                return {"status": TrialStatus.RUNNING, "values": values}
        return {"status": TrialStatus.STOPPED, "values": None}

    def _proposals(self) -> Iterator[dict[str, Any]]:
        """Yields values, in case the earlier ones have been tried."""
        count, planned = len(self.trials), [{}, *(self.leads or ())]
        if count < len(planned):
            yield self._walk(lambda _, hp: _within(hp, planned[count].get(hp.name, hp.default)))
        history = [self._to_optuna(self.trials[earlier]) for earlier in self.start_order]
        for attempt in range(_MAX_REPEATS):
            seed = np.random.SeedSequence([self.seed, count, attempt]).generate_state(1)[0]
            if attempt >= _MAX_REPEATS // 2:  # In a small space, TPE's favourite keeps coming up.
                yield self._sample([], int(seed))
            elif self.leads is not None and count < self.num_initial_points:
                yield self._near_the_best(np.random.default_rng(seed))
            else:
                yield self._sample(history, int(seed))

    def _near_the_best(self, rng: np.random.Generator) -> dict[str, Any]:
        finished = [t for t in self.get_best_trials() if t.status == TrialStatus.COMPLETED]
        best = finished[0].hyperparameters.values if finished else {}

        def nudge(key: str, hp: Any) -> Any:
            value = best.get(hp.name, hp.default)
            if _is_categorical(hp):
                return hp.prob_to_value(rng.random()) if rng.random() < 2 * _NEAR else value
            return _value_at(hp, hp.value_to_prob(value) + rng.normal(0, _NEAR))

        return self._walk(nudge)

    def _sample(self, history: list[Any], seed: int) -> dict[str, Any]:
        optuna = _optuna()
        sampler = optuna.samplers.TPESampler(
            n_startup_trials=self.num_initial_points, seed=seed, multivariate=False
        )
        verbosity = optuna.logging.get_verbosity()
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        try:
            study = optuna.create_study(sampler=sampler, direction="minimize")
        finally:
            optuna.logging.set_verbosity(verbosity)
        study.add_trials([trial for trial in history if trial is not None])
        trial = study.ask()

        def suggest(key: str, hp: Any) -> Any:
            if _is_categorical(hp):
                return trial.suggest_categorical(key, list(hp.values))
            return _value_at(hp, trial.suggest_float(key, 0, 1))

        return self._walk(suggest)

    def _walk(self, choose: Callable[[str, Any], Any]) -> dict[str, Any]:
        """Chooses a value for each hyperparameter that the earlier choices leave active."""
        chosen = keras_tuner.HyperParameters()
        for index, hp in enumerate(self.hyperparameters.space):
            if chosen.is_active(hp):
                chosen.values[hp.name] = choose(f"{index} {hp.name}", hp)
        return chosen.values

    def _to_optuna(self, trial: Trial) -> Any:
        """Returns an ended trial as Optuna records one, or None for one that is running."""
        if trial.status not in (TrialStatus.COMPLETED, TrialStatus.FAILED):
            return None
        optuna, values = _optuna(), trial.hyperparameters.values
        params, distributions = {}, {}
        for index, hp in enumerate(self.hyperparameters.space):
            key = f"{index} {hp.name}"
            if hp.name not in values or not trial.hyperparameters.is_active(hp):
                continue
            if not _is_categorical(hp):
                params[key] = float(np.clip(hp.value_to_prob(values[hp.name]), 0, 1))
                distributions[key] = optuna.distributions.FloatDistribution(0, 1)
            elif values[hp.name] in hp.values:
                params[key] = values[hp.name]
                distributions[key] = optuna.distributions.CategoricalDistribution(list(hp.values))
        loss = math.inf
        if trial.status == TrialStatus.COMPLETED:
            loss = trial.score if self.objective.direction == "min" else -trial.score
        return optuna.trial.create_trial(params=params, distributions=distributions, value=loss)


class TPETuner(GuardedTuner):
    """A keras-tuner tuner that samples as the paper does, and can be left overnight.

    Its state files are written atomically, so a killed search resumes with every finished trial.
    A folder that holds another search or other data is refused, and left as it is.

    Args:
        hypermodel: A `NumEmbedHyperModel`, or any keras-tuner hypermodel or build function.
        objective: By default, `hypermodel.objective`.
        max_trials: The number of trials: by default 50, or no limit under `time_limit`.
        time_limit: The seconds that `search` may take, over all its runs in this folder.
        trials_per_process: Runs the trials on a copy of the tuner, in a process that is replaced
            after so many, to free what they compiled. `"auto"` does so under TensorFlow's XLA, for
            a `NumEmbedHyperModel` without callbacks. None runs them in this process.
        num_initial_points, seed, max_consecutive_failed_trials: As in `TPEOracle`.
        hyperparameters: Fixes or narrows some hyperparameters.
        tune_new_entries, allow_new_entries, max_retries_per_trial: As in `keras_tuner.Oracle`.
        **kwargs: Those of `keras_tuner.Tuner`, such as `directory` and `project_name`.
    """

    def __init__(
        self,
        hypermodel: Any = None,
        objective: Any = None,
        max_trials: int | None = None,
        *,
        time_limit: float | None = None,
        trials_per_process: int | str | None = "auto",
        num_initial_points: int = 10,
        seed: int | None = None,
        hyperparameters: keras_tuner.HyperParameters | None = None,
        tune_new_entries: bool = True,
        allow_new_entries: bool = True,
        max_retries_per_trial: int = 0,
        max_consecutive_failed_trials: int = 10,
        **kwargs: Any,
    ) -> None:
        oracle = TPEOracle(
            objective or getattr(hypermodel, "objective", None),
            _MAX_TRIALS if max_trials is None and time_limit is None else max_trials,
            num_initial_points=num_initial_points,
            leads=getattr(hypermodel, "leads", None),
            seed=seed,
            hyperparameters=hyperparameters and hyperparameters.copy(),
            tune_new_entries=tune_new_entries,
            allow_new_entries=allow_new_entries,
            max_retries_per_trial=max_retries_per_trial,
            max_consecutive_failed_trials=max_consecutive_failed_trials,
        )
        super().__init__(
            oracle,
            hypermodel,
            time_limit=time_limit,
            trials_per_process=trials_per_process,
            **kwargs,
        )


def _optuna() -> Any:
    return require("optuna", "The TPE sampler", "tuning")


def _is_categorical(hp: Any) -> bool:
    return not isinstance(hp, hyperparameters.Int | hyperparameters.Float)


def _value_at(hp: Any, share: float) -> Any:
    """On keras-tuner's own [0, 1) scale, logarithms and steps need no special case."""
    return hp.prob_to_value(min(max(share, 0.0), 1 - 1e-12))


def _within(hp: Any, value: Any) -> Any:
    """Returns the value, or the default where the user has narrowed the range to leave it out."""
    is_allowed = (
        value in hp.values if _is_categorical(hp) else hp.min_value <= value <= hp.max_value
    )
    return value if is_allowed else hp.default
