"""Tuners whose folders survive a kill and are never mixed with another search's."""

import contextlib
import functools
import inspect
import math
import os
import time
from pathlib import Path
from typing import Any

import keras
import keras_tuner
from keras_tuner.engine.trial import Trial

from keras_numembed import internals
from keras_numembed.arguments import check_count, check_float
from keras_numembed.files import is_remote, write_atomically
from keras_numembed.training.callbacks import Deadline
from keras_numembed.training.randomness import borrowed_randomness
from keras_numembed.tuning import manifest, processes, workers
from keras_numembed.tuning.clock import Clock, Timekeeping
from keras_numembed.tuning.fingerprints import describe_call, describe_model
from keras_numembed.tuning.folders import erase_search
from keras_numembed.tuning.hypermodel import NumEmbedHyperModel
from keras_numembed.tuning.oracles import (
    BayesianOptimizationOracle,
    HyperbandOracle,
    RandomSearchOracle,
)
from keras_numembed.tuning.pack_trials import PackedTrials, check_tuner, has_packs
from keras_numembed.tuning.results import REASON_FILE, finished_trials
from keras_numembed.tuning.resuming import resume


class GuardedTuner(internals.TunerInternals, keras_tuner.Tuner):
    """Adds atomic state files, checks of the folder, a clock, and best trials that finished."""

    _worker_timeout = 120.0
    """The seconds of silence after which a chief takes a worker for dead."""

    def __init__(
        self,
        oracle: keras_tuner.Oracle,
        hypermodel: Any = None,
        *,
        time_limit: float | None = None,
        trials_per_process: int | str | None = "auto",
        **kwargs: Any,
    ) -> None:
        self.time_limit = math.inf if time_limit is None else check_float("time_limit", time_limit)
        if trials_per_process not in ("auto", None):
            check_count("trials_per_process", trials_per_process)
        self.trials_per_process = trials_per_process
        self._process: processes.TrialProcess | None = None
        self._packs: PackedTrials | None = None
        folder = Path(
            kwargs.get("directory") or ".", kwargs.get("project_name") or "untitled_project"
        )
        if is_remote(kwargs.get("directory")):
            raise ValueError(
                "`directory` must be a path on this machine, where files can be replaced whole. "
                "Mount the bucket, copy the folder to it afterwards, or use keras-tuner's own "
                f"tuners. Received: directory={kwargs['directory']!r}"
            )
        if kwargs.pop("overwrite", False):  # keras-tuner would erase the whole folder.
            if _has_chief():
                raise ValueError(
                    "With a chief and workers, `overwrite=True` would let each process erase the "
                    "others' trials. Use a new `directory` or `project_name`."
                )
            erase_search(folder)
        self._identity: dict[str, Any] = {}
        super().__init__(oracle, hypermodel, **kwargs)
        self.clock = self._start_clock()
        # In a worker, keras-tuner has put a connection to the chief in the oracle's place.
        self._local_oracle, self._serving_oracle = oracle, self.oracle
        if has_packs(self):
            check_tuner(self, oracle)

    def reload(self) -> None:
        """Checks that the folder is this search's and whole, and resumes from it."""
        if not self._identity:
            self._declare_space()
            self._identity = self._identify()
        folder = Path(self.project_dir)
        trial_files = list(folder.glob("trial_*/trial.json"))
        has_state = (folder / "oracle.json").exists() or any(folder.glob("trial_*/checkpoint*"))
        if (has_state or trial_files) and not manifest.exists(folder):
            raise ValueError(
                f"The folder {folder} holds a different search: it has trials but no "
                f"{manifest.NAME}. {manifest.ADVICE}"
            )
        manifest.check(folder, **self._identity)
        if (has_state or trial_files) and not internals.is_worker(self):
            resume(self.oracle, folder)

    def _identify(self) -> dict[str, Any]:
        oracle, objective = self.oracle, self.oracle.objective
        space = {}
        for hp in oracle.get_space().space:
            config = hp.get_config()
            conditions = [condition["config"] for condition in config.pop("conditions")]
            space[hp.name] = {**config, "conditions": conditions}
        options = {name: getattr(oracle, name, None) for name in ("given_seed", "max_epochs")}
        identity = {
            "tuner": {"oracle": type(oracle).__name__, **options},
            "objective": [objective.name, objective.direction],
            "space": space,
        }
        describe = getattr(self.hypermodel, "_describe", None)
        return {"hypermodel": describe(), **identity} if describe else identity

    def search(self, *fit_args: Any, **fit_kwargs: Any) -> None:
        """Runs the remaining trials, passing the arguments to the hypermodel's `fit`."""
        given = dict(zip(("x", "y"), fit_args, strict=False)) | fit_kwargs
        self.oracle = self._serving_oracle
        more = {"further arguments": fit_args[2:] or None, **self._options_of_trials()}
        manifest.claim(
            self.project_dir,
            **self._identity,
            **describe_call(given | more),
            **self._default_model(),
        )
        folder, run = (
            Path(self.project_dir),
            functools.partial(super().search, *fit_args, **fit_kwargs),
        )
        self.clock = self._start_clock()
        lifetime: Any = self.trials_per_process
        if lifetime == "auto":
            is_needed = processes.is_needed_and_safe(self, given)
            lifetime = processes.TRIALS_PER_PROCESS if is_needed else None
        self._process = processes.TrialProcess(lifetime) if lifetime else None
        self._packs = PackedTrials(self) if has_packs(self) else None
        try:
            if internals.is_worker(self):
                with workers.heartbeat(folder, self.tuner_id, self._worker_timeout):
                    run()
                # The chief ends with the search, so any results must come from the folder.
                self.oracle = self._local_oracle
                resume(self.oracle, folder)
                return
            self.oracle._begin_search(self.clock)
            if _has_chief():
                workers.watch(run, self.oracle, folder, self._worker_timeout)
            else:
                run()
            if self.oracle._failure:
                raise self.oracle._failure
        finally:
            if self._process:
                self._process.close()
            self._packs = None
            self.clock.write()

    def _options_of_trials(self) -> dict[str, Any]:
        options = {f"the tuner's {name}": getattr(self, name) for name in ("optimizer", "loss")}
        executions = self.executions_per_trial
        return options | {"executions_per_trial": executions if executions > 1 else None}

    def _default_model(self) -> dict[str, Any]:
        """Our own hypermodel describes itself. Another shows what it builds."""
        if self.hypermodel is None or type(self.hypermodel) is NumEmbedHyperModel:
            return {}
        hp = self._local_oracle.get_space()
        hp.values = {one.name: one.default for one in hp.space}
        with borrowed_randomness(0), contextlib.suppress(keras_tuner.errors.FailedTrialError):
            return {"model": describe_model(self.hypermodel.build(hp))}
        return {}

    def _start_clock(self) -> Clock:
        return Clock(Path(self.project_dir, f"{self.tuner_id}.clock.json"), self.time_limit)

    def pre_create_trial(self) -> None:
        if internals.is_worker(self):
            time.sleep(0.2)  # An idle worker asks again and again.

    def run_trial(self, trial: Trial, *args: Any, **kwargs: Any) -> Any:
        if self._packs:  # They compile once, and so need no other process.
            return self._packs.run(trial, *args, **kwargs)
        if self._process:
            return self._process.run(self, trial, args, kwargs)
        return self._run_trial_here(trial, *args, **kwargs)

    def _run_trial_here(self, trial: Trial, *args: Any, **kwargs: Any) -> Any:
        """Runs a trial in this process, within the time that is left."""
        if self.time_limit < math.inf:
            own = [Timekeeping(self.clock), Deadline(self.clock.end)]
            kwargs["callbacks"] = [*(kwargs.get("callbacks") or ()), *own]
        return super().run_trial(trial, *args, **kwargs)

    def on_trial_end(self, trial: Trial) -> None:
        if trial.message and internals.is_worker(self):  # The message does not travel to the chief.
            path = Path(self.get_trial_dir(trial.trial_id), REASON_FILE)
            write_atomically(path, trial.message.encode())
        super().on_trial_end(trial)
        self.clock.write()

    def get_best_hyperparameters(self, num_trials: int = 1) -> list[keras_tuner.HyperParameters]:
        """Returns the hyperparameters of the best finished trials, best first."""
        return [trial.hyperparameters for trial in finished_trials(self, num_trials)]

    def get_best_models(self, num_models: int = 1) -> list[keras.Model]:
        """Returns the models of the best finished trials, best first."""
        return [self.load_model(trial) for trial in finished_trials(self, num_models)]

    def load_model(self, trial: Trial) -> keras.Model:
        try:
            return super().load_model(trial)
        except OSError as error:
            raise manifest.damaged(internals.checkpoint_path(self, trial.trial_id), error) from None


def _has_chief() -> bool:
    return "KERASTUNER_ORACLE_IP" in os.environ


class _WithOurOracle:
    """A base for one of keras-tuner's tuners, whose own constructor would make a stock oracle."""

    _oracle_class: type

    def __init__(self: Any, hypermodel: Any = None, *args: Any, **kwargs: Any) -> None:
        signature = inspect.signature(super().__init__)
        given = signature.bind(hypermodel, *args, **kwargs).arguments
        given.pop("hypermodel")
        for_tuner = given.pop("kwargs", {})
        if for_tuner.get("time_limit") is not None and "max_trials" in signature.parameters:
            given.setdefault("max_trials", None)
        GuardedTuner.__init__(self, self._oracle_class(**given), hypermodel, **for_tuner)


class RandomSearch(_WithOurOracle, keras_tuner.RandomSearch, GuardedTuner):
    """`keras_tuner.RandomSearch`, with `TPETuner`'s folder, `time_limit` and processes."""

    _oracle_class = RandomSearchOracle


class BayesianOptimization(_WithOurOracle, keras_tuner.BayesianOptimization, GuardedTuner):
    """`keras_tuner.BayesianOptimization`, with `TPETuner`'s folder, `time_limit` and processes."""

    _oracle_class = BayesianOptimizationOracle


class Hyperband(_WithOurOracle, keras_tuner.Hyperband, GuardedTuner):
    """`keras_tuner.Hyperband`, with `TPETuner`'s folder, `time_limit` and processes."""

    _oracle_class = HyperbandOracle
