"""Tuners whose folders survive a kill and are never mixed with another search's."""

from pathlib import Path
from typing import Any

import keras
import keras_tuner
from keras_tuner.engine.trial import Trial, TrialStatus
from keras_tuner.src.distribute.utils import has_chief_oracle

from keras_numembed.files import write_atomically
from keras_numembed.tuning import manifest
from keras_numembed.tuning.results import REASON_FILE, finished_trials


class GuardedTuner(keras_tuner.Tuner):
    """Adds atomic state files, checks of the folder, and best trials that really finished."""

    def __init__(self, oracle: keras_tuner.Oracle, hypermodel: Any = None, **kwargs: Any) -> None:
        if kwargs.get("overwrite") and has_chief_oracle():
            raise ValueError(
                "With a chief and workers, `overwrite=True` would let each process erase the "
                "others' trials. Remove the folder before starting them."
            )
        # keras-tuner writes these files in place, so a kill can leave one empty.
        oracle.save = lambda: manifest.write_state(oracle._get_oracle_fname(), oracle.get_state())
        oracle._save_trial = lambda trial: manifest.write_state(
            Path(oracle._get_trial_dir(trial.trial_id), "trial.json"), trial.get_state()
        )
        self._identity: dict[str, Any] = {}
        super().__init__(oracle, hypermodel, **kwargs)

    def _populate_initial_space(self) -> None:
        # keras-tuner comes here whenever this tuner's own file is absent, even if trials are not.
        self.reload()

    def reload(self) -> None:
        """Checks that the folder is this search's and whole, and resumes from it."""
        if not self._identity:
            super()._populate_initial_space()
            self._identity = self._identify()
        folder = Path(self.project_dir)
        trial_files = list(folder.glob("trial_*/trial.json"))
        has_state = (folder / "oracle.json").exists() or any(folder.glob("trial_*/checkpoint*"))
        if (has_state or trial_files) and not (folder / manifest.NAME).exists():
            raise ValueError(
                f"The folder {folder} holds a different search: it has trials but no "
                f"{manifest.NAME}. {manifest.ADVICE}"
            )
        manifest.check(folder, **self._identity)
        if has_state and not self._is_worker():
            _resume(self.oracle, folder, trial_files)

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
        describe = getattr(self.hypermodel, "describe", None)
        return {"hypermodel": describe(), **identity} if describe else identity

    def search(self, *fit_args: Any, **fit_kwargs: Any) -> None:
        """Runs the remaining trials, passing the arguments to the hypermodel's `fit`."""
        given = dict(zip(("x", "y"), fit_args, strict=False)) | fit_kwargs
        data = {"data": manifest.digest(given["x"], given.get("y"), given)} if "x" in given else {}
        manifest.claim(self.project_dir, **self._identity, **data)
        super().search(*fit_args, **fit_kwargs)

    def on_trial_end(self, trial: Trial) -> None:
        if trial.message and self._is_worker():  # The message does not travel to the chief.
            path = Path(self.get_trial_dir(trial.trial_id), REASON_FILE)
            write_atomically(path, trial.message.encode())
        super().on_trial_end(trial)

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
            path = Path(self._get_checkpoint_fname(trial.trial_id))
            raise manifest.damaged(path, error) from None


def _resume(oracle: keras_tuner.Oracle, folder: Path, trial_files: list[Path]) -> None:
    """Reloads the oracle, and settles the trials that a kill caught between two writes."""
    path = folder / "oracle.json"
    state = manifest.read_state(path)
    try:
        oracle.trials = {}
        named = [folder / f"trial_{trial_id}" / "trial.json" for trial_id in state["start_order"]]
        for path in named:
            trial = Trial.from_state(manifest.read_state(path))
            oracle.trials[trial.trial_id] = trial
        path = folder / "oracle.json"
        oracle.set_state(state)
    except (KeyError, TypeError, AttributeError) as error:
        raise manifest.damaged(path, repr(error)) from None
    # A trial's file is written just before the oracle's, so one that never ran may be unnamed.
    if any(any(file.parent.glob("checkpoint*")) for file in set(trial_files) - set(named)):
        raise manifest.damaged(path, "it does not list every trial")
    oracle.ongoing_trials, oracle._retry_queue = {}, []
    for trial_id, trial in reversed(oracle.trials.items()):
        if trial.status not in (TrialStatus.COMPLETED, TrialStatus.FAILED):
            oracle.trials[trial_id] = Trial(trial.hyperparameters, trial_id)  # With no scores.
            oracle._retry_queue.append(trial_id)
        elif trial_id not in oracle.end_order:
            oracle.end_order.append(trial_id)


class RandomSearch(keras_tuner.RandomSearch, GuardedTuner):
    """`keras_tuner.RandomSearch`, with the same arguments and `TPETuner`'s care of its folder."""


class BayesianOptimization(keras_tuner.BayesianOptimization, GuardedTuner):
    """`keras_tuner.BayesianOptimization`, with `TPETuner`'s care of its folder."""


class Hyperband(keras_tuner.Hyperband, GuardedTuner):
    """`keras_tuner.Hyperband`, with the same arguments and `TPETuner`'s care of its folder."""
