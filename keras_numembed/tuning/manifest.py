"""`manifest.json`: which search a folder belongs to."""

import contextlib
import json
from pathlib import Path
from typing import Any

from keras_numembed.files import write_json
from keras_numembed.migrations.configs import upgrade_manifest

NAME, _COPY = "manifest.json", "manifest.copy.json"
FORMAT_VERSION = 2
_CORRECTABLE = ("data", "streams", "search", "model")  # Until a trial has a score.
ADVICE = (
    "Nothing in the folder was erased. Use another `directory` or `project_name`. Or give one of "
    "this package's tuners `overwrite=True`, which erases only the search's own files."
)


def read_state(path: Path) -> dict[str, Any]:
    """Returns the content of a state file, or explains that it is damaged."""
    try:
        state = json.loads(path.read_bytes())
    except (FileNotFoundError, ValueError) as error:
        raise damaged(path, error) from None
    if not isinstance(state, dict):
        raise damaged(path, "not a JSON object")
    return state


def damaged(path: Path, reason: Any) -> ValueError:
    """Returns the error for a state file that cannot be used."""
    return ValueError(
        f"The search's state file {path} is damaged or missing ({reason}). Restore it from a "
        f"copy to resume. {ADVICE}"
    )


def check(folder: str | Path, **parts: Any) -> dict[str, Any]:
    """Raises if the folder's manifest differs in a given part. Returns it with the parts added."""
    path = Path(folder, NAME)
    parts = json.loads(json.dumps(parts, default=_plain))
    stored = upgrade_manifest(_read_either(path, Path(folder, _COPY)), parts)
    if stored.get("format_version") != FORMAT_VERSION:
        raise ValueError(
            f"{path} must have format version {FORMAT_VERSION} or less; a later release may have "
            f"written it. Received: {stored.get('format_version')!r}. {ADVICE}"
        )
    compared = set(parts) & set(stored)
    if not _has_scores(Path(folder)):
        compared -= set(_CORRECTABLE)
    if stored.get("model", {}).get("releases") != parts.get("model", {}).get("releases"):
        compared.discard("model")
    differences = [
        difference
        for name in filter(compared.__contains__, parts)
        for difference in _differences(name, stored[name], parts[name])
    ]
    if differences:
        raise ValueError(
            f"The folder {folder} holds a different search: {'; '.join(differences[:5])}. {ADVICE}"
        )
    return stored | parts


def claim(folder: str | Path, **parts: Any) -> None:
    """Checks the parts, and records them."""
    state = check(folder, **parts)
    for path in (Path(folder, _COPY), Path(folder, NAME)):
        if not path.exists() or path.read_bytes() != json.dumps(state).encode():
            write_json(path, state)


def exists(folder: Path) -> bool:
    """Tells whether the folder has a manifest or its copy."""
    return (folder / NAME).exists() or (folder / _COPY).exists()


def _has_scores(folder: Path) -> bool:
    states = (path.read_bytes() for path in folder.glob("trial_*/trial.json"))
    return any(folder.glob("trial_*/checkpoint*")) or any(b'"COMPLETED"' in one for one in states)


def _read_either(path: Path, copy: Path) -> dict[str, Any]:
    """The copy stands in for a manifest that is lost or cut short."""
    for one in (path, copy):
        with contextlib.suppress(ValueError):
            if "format_version" in (state := read_state(one)):
                return state
    return read_state(path) if path.exists() else {"format_version": FORMAT_VERSION}


def _differences(name: str, old: Any, new: Any) -> list[str]:
    if isinstance(old, dict) and isinstance(new, dict):
        return [
            difference
            for key in dict.fromkeys([*old, *new])
            for difference in _differences(f"{name}.{key}", old.get(key), new.get(key))
        ]
    if json.dumps(old, sort_keys=True) == json.dumps(new, sort_keys=True) or old == new:  # Or NaN.
        return []
    is_hash = name.startswith(("data", "streams"))
    return [f"{name} differs" if is_hash else f"{name} was {old!r}, not {new!r}"]


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)
