"""Reloading an oracle from whichever of its folder's files are whole."""

import contextlib
from pathlib import Path

import h5py
import keras_tuner
from keras_tuner.engine.trial import Trial, TrialStatus

from keras_numembed.exceptions import FileWarning, warn
from keras_numembed.internals import OracleState
from keras_numembed.tuning import manifest
from keras_numembed.tuning.folders import trial_folders

_DAMAGE = (ValueError, KeyError, TypeError, AttributeError)
_ENDED = (TrialStatus.COMPLETED, TrialStatus.FAILED)


def resume(oracle: keras_tuner.Oracle, folder: Path) -> None:
    """Keeps every trial that ended and whose files are whole, and queues the others again."""
    lost: list[Path] = []
    # Our hypermodel always leaves weights, but another's `fit` need not.
    has_weights = "hypermodel" in manifest.check(folder)
    stored = {
        name: _read_trial(path, lost, has_weights) for name, path in trial_folders(folder).items()
    }
    try:
        state = manifest.read_state(folder / "oracle.json")
        stored = dict.fromkeys(state["start_order"]) | stored
        oracle.set_state({**state, "ongoing_trials": {}})
    except _DAMAGE:
        lost.append(folder / "oracle.json")
        OracleState(oracle).restart_sampling(1000 * len(stored))  # Past the values drawn so far.
        for trial in filter(None, stored.values()):
            oracle.update_space(trial.hyperparameters)

    ended = [
        name for name in oracle.end_order if (one := stored.get(name)) and one.status in _ENDED
    ]
    oracle.trials = {}
    oracle.start_order = []
    oracle.end_order = ended
    OracleState(oracle).queue.clear()
    for name in sorted(stored, key=lambda name: (len(name.lstrip("0")), name.lstrip("0"))):
        trial = stored[name] or _stand_in(oracle, name)
        if trial.status not in _ENDED:
            trial = Trial(trial.hyperparameters, name)  # With no scores.
            OracleState(oracle).queue.insert(0, name)
        elif name not in ended:
            ended.append(name)
        oracle.trials[name] = trial
        oracle.start_order.append(name)
        if trial.hyperparameters.values:
            OracleState(oracle).remember(trial)
    if lost:
        names = [str(path.relative_to(folder)) for path in sorted(lost)]
        warn(
            f"In {folder}, {names} are damaged or missing. `search` repeats only what they held.",
            FileWarning,
        )


def _read_trial(folder: Path, lost: list[Path], has_weights: bool) -> Trial | None:
    """Returns the trial, as one still to run if its weights are cut short."""
    try:
        trial = Trial.from_state(manifest.read_state(folder / "trial.json"))
    except _DAMAGE:
        lost.append(folder / "trial.json")
        return None
    weights = folder / "checkpoint.weights.h5"
    if trial.status == TrialStatus.COMPLETED and (has_weights or weights.exists()):
        with contextlib.suppress(OSError), h5py.File(weights, "r"):
            return trial
        lost.append(weights)
        trial.status = TrialStatus.RUNNING
    return trial


def _stand_in(oracle: keras_tuner.Oracle, name: str) -> Trial:
    """Returns a trial for the place of one whose values are lost."""
    hyperparameters = oracle.hyperparameters.copy()
    OracleState(oracle).forget(name)
    is_bracketed = OracleState(oracle).has_brackets  # Hyperband has given that place out already.
    hyperparameters.values = {} if is_bracketed else oracle.populate_space(name).get("values") or {}
    if hyperparameters.values:
        return Trial(hyperparameters, name)
    return Trial(hyperparameters, name, TrialStatus.FAILED, "Its files were lost.")
