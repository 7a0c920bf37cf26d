"""Short descriptions of all that decides a search's scores, for its folder to keep."""

import hashlib
import inspect
import json
import math
import os
from collections.abc import Iterator, Mapping
from typing import Any

import keras
import numpy as np

from keras_numembed.data.arrays import to_numpy
from keras_numembed.data.rows import flatten, hash_whole_rows
from keras_numembed.data.streams import count_batches, is_stream, iterate_batches
from keras_numembed.internals import compile_arguments
from keras_numembed.migrations.configs import schema_in_format_1
from keras_numembed.version import __version__

_ROWS = ("x", "y", "sample_weight", "validation_data", "groups")
_DECIDING_CALLBACKS = (
    keras.callbacks.EarlyStopping,
    keras.callbacks.LearningRateScheduler,
    keras.callbacks.ReduceLROnPlateau,
    keras.callbacks.SwapEMAWeights,
)
_SCALARS = (str, int, float, type(None))


def describe_call(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Returns the manifest's parts for the arguments of `search`, among which are x and y."""
    names = _ROWS if arguments.get("groups") is not None else _ROWS[:-1]
    data = {name: _hash(arguments.get(name), name == "validation_data") for name in names}
    others = {name: one for name, one in arguments.items() if name not in (*_ROWS, "verbose")}
    callbacks = flatten(others.get("callbacks"))
    others["callbacks"] = [one for one in callbacks if isinstance(one, _DECIDING_CALLBACKS)] or None
    validation = arguments.get("validation_data")
    streams = {}
    if is_stream(arguments.get("x"), arguments.get("y")):
        streams["x"] = _hash_stream(arguments["x"], arguments.get("steps_per_epoch"))
    if not isinstance(validation, tuple | list) and is_stream(validation):
        streams["validation_data"] = _hash_stream(validation, arguments.get("validation_steps"))
    return {
        "data": data if "x" in arguments else {},
        "streams": streams,
        "search": {name: describe(one) for name, one in others.items() if one is not None},
    }


def describe_model(model: Any) -> dict[str, Any]:
    """Describes what a user's `build` gives by default: its layers, and how it is compiled."""
    if not isinstance(model, keras.Model):
        return {}
    layers = {f"layer {number}": describe(layer) for number, layer in enumerate(model.layers)}
    compiled = compile_arguments(model) if model.compiled else {}
    chosen = {name: describe(compiled.get(name)) for name in ("optimizer", "loss", "loss_weights")}
    # Other releases have other layers inside a builder's model, and other defaults.
    return {"releases": [keras.__version__, __version__], **layers, **chosen}


def describe(value: Any) -> Any:
    """Returns JSON that tells values apart, and is the same in every run."""
    if isinstance(value, np.generic | os.PathLike):
        return value.item() if isinstance(value, np.generic) else os.fspath(value)
    if isinstance(value, _SCALARS):
        return value
    if isinstance(value, Mapping):
        return {str(key): describe(one) for key, one in value.items()}
    if isinstance(value, list | tuple) and len(value) < 100:
        return list(map(describe, value))
    if inspect.isfunction(value):
        numbers = [one for one in value.__code__.co_consts if isinstance(one, int | float)]
        return [value.__name__, *numbers]
    if isinstance(value, keras.callbacks.Callback):
        names = set(inspect.signature(type(value)).parameters) - {"verbose"}
        return _with_class(value, {name: describe(vars(value).get(name)) for name in names})
    if hasattr(value, "get_config"):
        return _with_class(value, _plain_config(value))
    return _hash_stream(value, None) if _is_dataset(value) else _hash(value)


def _with_class(value: Any, options: dict[str, Any]) -> dict[str, Any]:
    return {"class": type(value).__name__, **options}


def _plain_config(value: Any) -> dict[str, Any]:
    """Leaves out the names that Keras numbers, the seeds that it draws, and nested configs."""
    try:
        config = value.get_config()
    except NotImplementedError:
        return {}
    return {
        key: describe(one)
        for key, one in config.items()
        if key not in ("name", "seed") and _is_plain(one)
    }


def _is_plain(value: Any) -> bool:
    is_list = isinstance(value, list | tuple)
    return all(map(_is_plain, value)) if is_list else isinstance(value, _SCALARS)


def _is_dataset(value: Any) -> bool:
    return hasattr(value, "num_batches") or hasattr(value, "element_spec")


def _hash_stream(stream: Any, steps: int | None) -> str:
    """Hashes the rows in any order. A stream whose rows change from pass to pass has no hash."""
    is_endless = count_batches(stream) == math.inf
    if isinstance(stream, Iterator) or (is_endless and steps is None):
        return "unknown"
    sums = []
    for _ in range(2):
        batches = iterate_batches(
            stream, None if count_batches(stream) and not is_endless else steps
        )
        sums.append(sum(int(hash_whole_rows(*_arrays(batch)).sum()) for batch in batches) % 2**64)
        if isinstance(stream, keras.utils.PyDataset):  # Where it may draw other rows.
            stream.on_epoch_end()
    return f"{sums[0]:016x}" if sums[0] == sums[1] else "unknown"


def _arrays(batch: Any) -> list[np.ndarray]:
    if isinstance(batch, Mapping):
        batch = tuple(batch[key] for key in sorted(batch, key=str))
    if isinstance(batch, tuple):
        return [array for part in batch if part is not None for array in _arrays(part)]
    array = np.atleast_1d(to_numpy(batch, "data"))
    return [array.astype(str) if array.dtype == object else array]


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
