"""`manifest.json`: which search a folder belongs to."""

import contextlib
import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from keras_numembed.data.arrays import to_numpy
from keras_numembed.data.streams import is_stream
from keras_numembed.files import write_json
from keras_numembed.migrations.configs import schema_in_format_1, upgrade_manifest

NAME, _COPY = "manifest.json", "manifest.copy.json"
FORMAT_VERSION = 1
ADVICE = (
    "Nothing in the folder was erased. Use another `directory` or `project_name`, or pass "
    "`overwrite=True` to erase it and start again."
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
    stored = _read_either(path, Path(folder, _COPY))
    if stored.get("format_version") != FORMAT_VERSION:
        raise ValueError(
            f"{path} must have format version {FORMAT_VERSION}; a later release may have written "
            f"it. Received: {stored.get('format_version')!r}. {ADVICE}"
        )
    parts = json.loads(json.dumps(parts, default=_plain))
    stored = upgrade_manifest(stored, parts)
    # Until a trial has trained, the data may still be corrected.
    has_trained = any(Path(folder).glob("trial_*/checkpoint*"))
    differences = [
        difference
        for name, part in parts.items()
        if name in stored and (name != "data" or has_trained)
        for difference in _differences(name, stored[name], part)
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


def _read_either(path: Path, copy: Path) -> dict[str, Any]:
    """The copy stands in for a manifest that is lost or cut short."""
    for one in (path, copy):
        with contextlib.suppress(ValueError):
            if "format_version" in (state := read_state(one)):
                return state
    return read_state(path) if path.exists() else {"format_version": FORMAT_VERSION}


def digest(x: Any, y: Any, kwargs: Mapping[str, Any]) -> dict[str, str]:
    """Returns a short hash of each array that a search trains or validates on."""
    named = {"x": x, "y": y} | {k: kwargs.get(k) for k in ("sample_weight", "validation_data")}
    if kwargs.get("groups") is not None:
        named["groups"] = kwargs["groups"]
    return {name: _hash(value, name == "validation_data") for name, value in named.items()}


def digest_schema(schema: Any) -> str:
    """Returns a short hash of the parts of a schema that decide a model."""
    text = json.dumps(schema_in_format_1(schema.get_config()))
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _hash(value: Any, is_parts: bool = False) -> str:
    if isinstance(value, Mapping):
        value, is_parts = [value[key] for key in sorted(value)], True
    if isinstance(value, list | tuple) and (is_parts or len(value) < 100 or is_stream(value)):
        content = " ".join(map(_hash, value)).encode()
    elif hasattr(value, "shape") or isinstance(value, list | tuple | int | float | str):
        array = to_numpy(value, "data")
        is_numeric = array.dtype.kind in "biuf"  # Hashed as the model reads it.
        if is_numeric or not any(isinstance(cell, str) for cell in array.flat):
            content = np.ascontiguousarray(array, np.float32 if is_numeric else str).tobytes()
        else:  # An array of text would pad every cell to the longest.
            content = "\0".join(map(str, array.flat)).encode(errors="replace")
    else:
        content = type(value).__name__.encode()  # A dataset cannot be read without using it up.
    return hashlib.sha256(content).hexdigest()[:16]


def _differences(name: str, old: Any, new: Any) -> list[str]:
    if isinstance(old, dict) and isinstance(new, dict):
        return [
            difference
            for key in dict.fromkeys([*old, *new])
            for difference in _differences(f"{name}.{key}", old.get(key), new.get(key))
        ]
    if old == new:
        return []
    return [f"{name} differs" if name.startswith("data") else f"{name} was {old!r}, not {new!r}"]


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)
