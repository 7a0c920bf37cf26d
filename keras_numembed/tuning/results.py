"""Reading a search's trials."""

from pathlib import Path
from typing import Any

import keras_tuner
import pandas as pd
from keras_tuner.engine.trial import Trial, TrialStatus

from keras_numembed.tuning.search_metric import BEST_EPOCH

REASON_FILE = "reason.txt"
_ALL = 2**31 - 1


def results_table(tuner: keras_tuner.Tuner) -> Any:
    """Returns a pandas DataFrame with one row a trial, best first and failed ones last.

    The columns are `trial`, `status`, the objective, `best_epoch` (from 1), each hyperparameter
    (missing where it was inactive) and `reason`, which says why a trial failed.

    Args:
        tuner: Any keras-tuner tuner.
    """
    objective, rows = tuner.oracle.objective.name, []
    for trial in tuner.oracle.get_best_trials(_ALL):
        row = {"trial": trial.trial_id, "status": trial.status, **trial.hyperparameters.values}
        if trial.status == TrialStatus.COMPLETED:
            row |= {objective: trial.score, "best_epoch": _best_epoch(trial)}
        rows.append({**row, "reason": _reason(tuner, trial)})
    names = [hp.name for hp in tuner.oracle.get_space().space]
    others = [name for row in rows for name in row if name != "reason"]
    columns = dict.fromkeys(["trial", "status", objective, "best_epoch", *names, *others, "reason"])
    return pd.DataFrame(rows, columns=list(columns)).astype({"best_epoch": "Int64"})


def finished_trials(tuner: keras_tuner.Tuner, count: int) -> list[Trial]:
    """Returns up to `count` of the best trials. keras-tuner would pad them with failed ones."""
    trials = tuner.oracle.get_best_trials(count)
    if finished := [trial for trial in trials if trial.status == TrialStatus.COMPLETED]:
        return finished
    reason = _reason(tuner, trials[0]) if trials else ""
    detail = f"The first failed with: {reason}" if reason else "Call `search` first."
    raise ValueError(f"The search has no finished trial. {detail}")


def _best_epoch(trial: Trial) -> int:
    """Our hypermodel reports it. keras-tuner finds it in any other's `History`."""
    if trial.metrics.exists(BEST_EPOCH):
        return round(trial.metrics.get_last_value(BEST_EPOCH))
    return trial.hyperparameters.values.get("tuner/initial_epoch", 0) + trial.best_step + 1


def _reason(tuner: keras_tuner.Tuner, trial: Trial) -> str:
    """Returns the error at the end of a failed trial's traceback, on one line."""
    if trial.status != TrialStatus.FAILED:
        return ""
    path = Path(tuner.get_trial_dir(trial.trial_id), REASON_FILE)
    message = trial.message or (path.read_text(encoding="utf-8") if path.exists() else "")
    lines = message.rpartition('\n  File "')[2].splitlines()[1:]
    text = " ".join(line for line in lines if not line.startswith(" ")) or message
    return text.partition("FailedTrialError: ")[2] or text
