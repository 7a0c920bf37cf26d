"""Which files in a search's folder are the search's own."""

import re
from pathlib import Path

LAST_WEIGHTS = "checkpoint_last.weights.h5"
"""A packed trial's last epoch, beside its best. `best_ensemble` chooses among both."""
DEFAULT_MODEL = "default_model.keras"
"""The recipe's model, which a search of packs trains first, for `best_ensemble`."""
_OF_THE_SEARCH = (
    DEFAULT_MODEL,
    "oracle.json",
    "manifest.json",
    "manifest.copy.json",
    "tuner0.json",
    "chief.json",
)
_OF_A_PROCESS = (".clock.json", ".beat")
_OF_A_TRIAL = (
    "trial.json",
    "build_config.json",
    "checkpoint.weights.h5",
    LAST_WEIGHTS,
    "curve.json",
    "reason.txt",
)


def trial_folders(folder: Path) -> dict[str, Path]:
    """Returns the folders that hold a trial's files, by the trial's ID."""
    return {
        path.name.removeprefix("trial_"): path
        for path in folder.glob("trial_*")
        if re.fullmatch(r"trial_\d+", path.name)
        and any((path / one).is_file() for one in _OF_A_TRIAL)
    }


def erase_search(folder: Path) -> None:
    """Erases what a tuner writes, and leaves whatever else the user keeps there."""
    for trial in trial_folders(folder).values():
        for name in _OF_A_TRIAL:
            (trial / name).unlink(missing_ok=True)
        if not any(trial.iterdir()):
            trial.rmdir()
    for suffix in _OF_A_PROCESS:
        for path in folder.glob(f"*{suffix}"):
            path.with_name(path.name.removesuffix(suffix) + ".json").unlink(missing_ok=True)
            path.unlink()
    for name in _OF_THE_SEARCH:  # Last, so that an interrupted call leaves no nameless trials.
        (folder / name).unlink(missing_ok=True)
