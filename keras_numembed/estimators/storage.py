"""An estimator's file: a ZIP archive of `estimator.json` and `model.keras`, with no pickle."""

import io
import json
import os
import tempfile
import zipfile
import zlib
from collections.abc import Mapping, Set
from pathlib import Path
from typing import Any

import keras
import pandas as pd

from keras_numembed.files import write_atomically
from keras_numembed.migrations.estimators import upgrade_file
from keras_numembed.training.randomness import borrowed_randomness

FORMAT_VERSION = 3
_DAMAGE = (
    zipfile.BadZipFile,
    zlib.error,
    EOFError,
    LookupError,
    TypeError,
    ValueError,
    AttributeError,
)
_STATE, _MODEL = "estimator.json", "model.keras"


def write(path: str | os.PathLike[str], state: dict[str, Any], model: keras.Model) -> None:
    """Writes the file whole or not at all."""
    # JSON's keys are only text, and these may be labels, positions or `...`.
    parameters = {
        name: {"pairs": list(value.items())} if isinstance(value, Mapping) else value
        for name, value in state["parameters"].items()
    }
    state = {**state, "parameters": parameters}
    text = json.dumps({"format_version": FORMAT_VERSION, **state}, default=_to_json, indent=1)
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(_STATE, text)
        archive.writestr(_MODEL, _model_to_bytes(model))
    write_atomically(path, content.getvalue())


def read(path: str | os.PathLike[str]) -> tuple[dict[str, Any], Any]:
    """Returns what `write` was given."""
    content = Path(path).read_bytes()
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive, borrowed_randomness(0):
            text = archive.read(_STATE)
            if (version := json.loads(text)["format_version"]) in range(1, FORMAT_VERSION + 1):
                state = json.loads(text, object_hook=_from_json)
                state, model = upgrade_file(state, _model_from_bytes(archive.read(_MODEL)))
                return {key: state[key] for key in ("parameters", "history", "seed")}, model
    except _DAMAGE as error:
        raise ValueError(
            f"{path} is damaged: it must be a whole file written by an estimator's `save`. "
            f"Received: {type(error).__name__}: {error}"
        ) from None
    raise ValueError(
        f"{path} must have format version {FORMAT_VERSION} or less; a later release may have "
        f"written it. Received: {version!r}"
    )


def _model_to_bytes(model: keras.Model) -> bytes:
    """Returns a model's `.keras` file."""
    with tempfile.TemporaryDirectory() as folder:
        model.save(Path(folder, _MODEL))
        return Path(folder, _MODEL).read_bytes()


def _model_from_bytes(content: bytes) -> keras.Model:
    """Loads a `.keras` file, running no code that it holds."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, _MODEL).write_bytes(content)
        return keras.saving.load_model(Path(folder, _MODEL), compile=False, safe_mode=True)


def _to_json(value: Any) -> Any:
    if isinstance(value, keras.layers.Layer):
        return {"layer_config": json.dumps(keras.saving.serialize_keras_object(value))}
    if value is ... or isinstance(value, pd.Interval):
        return (
            {"rest": True}
            if value is ...
            else {"interval": [value.left, value.right, value.closed]}
        )
    if isinstance(value, Set | range):
        return list(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    raise ValueError(
        "`save` stores only numbers, text, lists and layers: set any other parameter, such as a "
        f"function in `scoring`, to None first. Received: {value!r}"
    )


def _from_json(value: dict[str, Any]) -> Any:
    if list(value) == ["layer_config"]:
        return keras.saving.deserialize_keras_object(json.loads(value["layer_config"]))
    if list(value) == ["pairs"]:
        return dict(value["pairs"])
    if list(value) in (["rest"], ["interval"]):
        return ... if "rest" in value else pd.Interval(*value["interval"])
    return value
