"""Files that take a table's raw columns, and run without this package."""

import os
import tempfile
from pathlib import Path
from typing import Any

import keras

from keras_numembed.internals import sublayers
from keras_numembed.models.export.plan import Ending, plan_endings
from keras_numembed.models.outputs import describe_outputs, unpack

_ROUTES = {"tf_saved_model": ("tensorflow", "jax"), "onnx": ("tensorflow", "torch")}

__all__ = ["Ending", "export_raw", "plan_endings"]


def export_raw(
    model: Any,
    path: str | os.PathLike[str],
    format: str,
    levels: Any = None,
    verbose: Any = None,
    *,
    endings: list[Ending] | None = None,
    **options: Any,
) -> None:
    """Has Keras export the graph, and puts the schema before it and the decoding after it."""
    _check_route(model, format)
    endings = endings or plan_endings(model, levels)
    # Flat and in a fixed order, which every exporter keeps.
    graph = keras.Model(model.input, unpack(describe_outputs(model), model.output))
    graph(
        keras.tree.map_structure(lambda x: keras.ops.zeros((2, x.shape[1]), x.dtype), model.input)
    )
    if format == "onnx":
        from keras_numembed.models.export.onnx_file import write
    else:
        from keras_numembed.models.export.saved_model import input_names, write

        input_names(model.schema)  # Refuses a collision before the slow part.
    with tempfile.TemporaryDirectory() as folder:
        inner = str(Path(folder, "graph.onnx" if format == "onnx" else "graph"))
        graph.export(inner, format, verbose=False, **options)
        write(inner, os.fspath(path), model.schema, endings)
    if verbose:
        print(f"Saved artifact at '{path}'.")


def _check_route(model: keras.Model, format: str) -> None:
    if format not in _ROUTES:
        raise ValueError(
            f"For a model with a schema or a quantile head, `format` must be one of "
            f"{list(_ROUTES)}: the others cannot take text or float64. Received: format={format!r}"
        )
    backend, subject = keras.backend.backend(), f"format={format!r}"
    is_open = backend in _ROUTES[format]
    if is_open and backend == "torch":
        subject = "ONNX with `LayerNormalization`, as in the Transformer,"
        is_open = not any(isinstance(x, keras.layers.LayerNormalization) for x in sublayers(model))
    if not is_open:
        other = next(name for name, backends in _ROUTES.items() if backend in backends)
        advice = "" if other == format else f"Use format={other!r}. Or: "
        raise ValueError(
            f"{subject} cannot be exported from the {backend} backend. {advice}Save the model, "
            "and export it on TensorFlow, with KERAS_BACKEND=tensorflow."
        )
