"""Running a tuner's trials a pack at a time, and reporting each as an ordinary trial."""

import copy
import math
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import keras
from keras_tuner.engine.trial import Trial, TrialStatus
from keras_tuner.errors import FailedTrialError

from keras_numembed import internals
from keras_numembed.training.callbacks import Deadline
from keras_numembed.training.metrics import name_of
from keras_numembed.training.pack.limits import check_options
from keras_numembed.training.pack.trainer import Result
from keras_numembed.tuning import trials as single_trials
from keras_numembed.tuning.folders import DEFAULT_MODEL, LAST_WEIGHTS
from keras_numembed.tuning.hypermodel import NumEmbedHyperModel, seeded
from keras_numembed.tuning.oracles import HyperbandOracle
from keras_numembed.tuning.pack_space import NO_HYPERBAND, PackSearch
from keras_numembed.tuning.workers import MEMBER_MARK

LAST_EPOCH = "last_epoch"
_PACKS_IN_A_SEARCH = 2  # On a CPU, a pack is small enough that so many fit in the time limit.


def has_packs(tuner: Any) -> bool:
    """Tells whether the trials can share a model. A subclass may build or fit each otherwise."""
    kind = type(tuner.hypermodel)
    is_ours = issubclass(kind, NumEmbedHyperModel) and tuner.hypermodel.space == "pack"
    return is_ours and (kind.build, kind.fit) == (NumEmbedHyperModel.build, NumEmbedHyperModel.fit)


def check_tuner(tuner: Any, oracle: Any) -> None:
    """Refuses the options of a tuner that its packs cannot follow."""
    if isinstance(oracle, HyperbandOracle):
        raise ValueError(NO_HYPERBAND)
    names = ("optimizer", "loss", "metrics", "distribution_strategy", "max_model_size")
    given = [name for name in names if getattr(tuner, name)]
    if given := given + ["executions_per_trial"] * (tuner.executions_per_trial > 1):
        raise ValueError(
            "With space='pack', the trials share one compiled model and run once each, so the "
            f"tuner cannot take these. Received: {given}"
        )


class PackedTrials:
    """Fills a pack with more trials for each one that keras-tuner's loop runs."""

    def __init__(self, tuner: Any) -> None:
        self.tuner = tuner
        self.search: PackSearch | None = None

    def run(self, first: Trial, x: Any, y: Any = None, **kwargs: Any) -> dict[str, float]:
        """Returns the first trial's scores, having ended the others.

        If it raises, the oracle takes back those that have not ended.
        """
        tuner = self.tuner
        callbacks = copy.deepcopy(list(kwargs.pop("callbacks", None) or ()))
        if self.search is None:
            self.search = self._start(first, x, y, kwargs)
        began = time.monotonic()
        if tuner.time_limit < math.inf:
            callbacks.append(Deadline(tuner.clock.end))
        others = self._ask(self.search.trainer.size - 1)
        values = [tuner.hypermodel._space.values(one.hyperparameters) for one in (first, *others)]
        with single_trials.sorting_errors(has_begun=lambda: True):
            results = self.search.run(values, callbacks)
        for trial, result in zip(others, results[1:], strict=True):
            try:
                tuner.oracle.update_trial(trial.trial_id, self._store(trial, result))
            except FailedTrialError as error:
                self._end(trial, TrialStatus.FAILED, str(error))
            else:
                self._end(trial, TrialStatus.COMPLETED)
        tuner.clock.note_pack(time.monotonic() - began)
        return self._store(first, results[0])

    def _start(self, trial: Trial, x: Any, y: Any, kwargs: Mapping[str, Any]) -> PackSearch:
        """Checks the arguments, trains the default model if the folder lacks it, and compiles."""
        tuner, hypermodel = self.tuner, self.tuner.hypermodel
        metrics = [*hypermodel.score.extra_metrics(), *(kwargs.get("metrics") or ())]
        options = {**kwargs, "metrics": metrics or None}
        values = hypermodel._space.values(trial.hyperparameters)
        with single_trials.sorting_errors(has_begun=lambda: False):
            hypermodel._check_options(options)
            with seeded(hypermodel.seed):
                single = hypermodel._make_model(values)
            self._check(single, options)
            self._train_default(values, x, y, kwargs)
            seconds = (tuner.time_limit - tuner.clock.spent) / _PACKS_IN_A_SEARCH
            most = tuner._local_oracle.max_trials or math.inf
            with seeded(hypermodel.seed):
                return PackSearch(single, values, x, y, options, most, seconds)

    def _check(self, single: keras.Model, options: Mapping[str, Any]) -> None:
        check_options(single, options)
        if options.get("refit"):
            raise ValueError("A search of packs takes no `refit`. Give `best_ensemble` `refit_on`.")
        if (plan := self.tuner.hypermodel.training_objective).only_output:
            names = ["loss", *map(name_of, plan.metrics(options["metrics"])[0])]
            objective = self.tuner._local_oracle.objective
            single_trials.check_objective(objective, [f"val_{name}" for name in names])

    def _train_default(
        self, values: Mapping[str, Any], x: Any, y: Any, options: Mapping[str, Any]
    ) -> None:
        tuner, path = self.tuner, Path(self.tuner.project_dir, DEFAULT_MODEL)
        # Until a trial has ended, the folder lets the rows change.
        if path.exists() and any(path.parent.glob("trial_*/checkpoint*")):
            return
        clock = [Deadline(tuner.clock.end)] if tuner.time_limit < math.inf else []
        with seeded(tuner.hypermodel.seed):
            model = tuner.hypermodel._space.train_default(
                values, x, y, {**options, "callbacks": clock}
            )
        model.save(path)

    def _ask(self, count: int) -> list[Trial]:
        """Returns up to so many more trials. The oracle gives one tuner ID one trial at a time."""
        trials = []
        for number in range(count):
            trial = self.tuner.oracle.create_trial(f"{self.tuner.tuner_id}{MEMBER_MARK}{number}")
            if trial.status != TrialStatus.RUNNING:
                break
            self.tuner.on_trial_begin(trial)
            trials.append(trial)
        return trials

    def _store(self, trial: Trial, result: Result) -> dict[str, float]:
        """Writes a trial's weights, and returns its scores."""
        assert self.search is not None
        single: keras.Model = self.search.trainer.single
        path: Path = internals.checkpoint_path(self.tuner, trial.trial_id)
        with single_trials.sorting_errors(has_begun=lambda: True):
            scores = self.tuner.hypermodel.score.result_of(self.search.score(result))
        single.save_weights(path)
        if result.last is not result.best:
            single.set_weights(result.last.weights)
            single.save_weights(path.with_name(LAST_WEIGHTS))
        objective = self.tuner._local_oracle.objective
        return scores | {
            objective.name: objective.get_value(scores),
            LAST_EPOCH: result.last.epoch + 1,
        }

    def _end(self, trial: Trial, status: str, message: str | None = None) -> None:
        trial.status, trial.message = status, message
        self.tuner.on_trial_end(trial)
