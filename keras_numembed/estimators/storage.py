"""An estimator's file: a ZIP archive of `estimator.json` and `model.keras`, with no pickle."""

import io
import json
import os
import tempfile
import zipfile
import zlib
from collections.abc import Set
from pathlib import Path
from typing import Any

import keras

from keras_numembed.files import write_atomically
from keras_numembed.training.randomness import borrowed_randomness

FORMAT_VERSION = 1
_STATE, _MODEL = "estimator.json", "model.keras"


def write(path: str | os.PathLike[str], state: dict[str, Any], model: keras.Model) -> None:
    """Writes the file whole or not at all."""
    text = json.dumps({"format_version": FORMAT_VERSION, **state}, default=_to_json, indent=1)
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(_STATE, text)
        archive.writestr(_MODEL, _model_to_bytes(model))
    write_atomically(path, content.getvalue())


def read(path: str | os.PathLike[str]) -> tuple[dict[str, Any], keras.Model]:
    """Returns what `write` was given."""
    content = Path(path).read_bytes()
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            text = archive.read(_STATE)
            version = json.loads(text)["format_version"]
            model = archive.read(_MODEL) if version == FORMAT_VERSION else b""
    except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, TypeError, ValueError) as error:
        raise ValueError(
            f"{path} must be a whole file written by an estimator's `save`. Received: {error}"
        ) from None
    if version != FORMAT_VERSION:
        raise ValueError(
            f"{path} must have format version {FORMAT_VERSION}; a later release may have written "
            f"it. Received: {version!r}"
        )
    with borrowed_randomness(0):
        return json.loads(text, object_hook=_from_json), _model_from_bytes(model)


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
    if isinstance(value, Set | range):
        return list(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    raise ValueError(f"`save` stores only numbers, text, lists and layers. Received: {value!r}")


def _from_json(value: dict[str, Any]) -> Any:
    if list(value) == ["layer_config"]:
        return keras.saving.deserialize_keras_object(json.loads(value["layer_config"]))
    return value
