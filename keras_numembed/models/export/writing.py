"""The steps of an export: Keras's exporter, the schema around it, a trial run, and the name."""

import contextlib
import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import keras

from keras_numembed.backends import copy_to_numpy
from keras_numembed.data import reader as cell_reader
from keras_numembed.data.rows import flatten
from keras_numembed.files import is_remote, replacing
from keras_numembed.internals import sublayers
from keras_numembed.models.export.plan import ExportPlan
from keras_numembed.models.export.routes import check_raw_route, exporter_options
from keras_numembed.models.export.trial_run import TrialRun

_SUFFIXES = {".onnx": "onnx", ".tflite": "litert"}


def export_model(
    plan: ExportPlan,
    path: str | os.PathLike[str],
    format: str | None,
    verbose: Any = None,
    input_signature: Any = None,
    *,
    reader: str | os.PathLike[str] | None = None,
    **options: Any,
) -> None:
    """Writes the file, or refuses it and leaves any old one as it is."""
    format = format or _SUFFIXES.get(Path(path).suffix.lower(), "tf_saved_model")
    if plan.is_raw:
        check_raw_route(plan.model, format)
    elif reader is not None:
        raise ValueError(f"`reader` is for a model with a schema. Received: reader={reader!r}")
    if reader is not None and (Path(reader).suffix != ".py" or is_remote(reader)):
        raise ValueError(f"`reader` must be a local path that ends in .py. Received: {reader!r}")
    options = exporter_options(plan.model, format, options)
    options |= {} if input_signature is None else {"input_signature": input_signature}
    if plan.is_raw and format == "tf_saved_model":
        _saved_model().names_in_file(plan)  # Refuses a collision before the slow part.
    trial = TrialRun(plan, options)
    if format == "tf_saved_model" and not is_remote(path):
        is_home = reader is not None and Path(reader).parent == Path(path)
        (Path(path) if is_home else Path(path).parent).mkdir(parents=True, exist_ok=True)
    with contextlib.ExitStack() as files:
        if reader is not None:
            source = Path(cell_reader.__file__).read_bytes()
            files.enter_context(replacing(reader)).write_bytes(source)
        written = files.enter_context(replacing(path))
        try:
            _write_and_run(trial, os.fspath(written), format, options)
        except (ImportError, OSError):
            raise
        except Exception as error:  # Each converter and runtime has errors of its own.
            raise _refusal(plan.model, format, options, error) from error
    if verbose:
        print(f"Saved artifact at '{path}'.")


def _write_and_run(trial: TrialRun, path: str, format: str, options: dict[str, Any]) -> None:
    plan = trial.plan
    with (
        tempfile.TemporaryDirectory() as folder,
        _statistics_as_constants(plan.model),
        _weights_as_constants(plan.model),
    ):
        inner = str(Path(folder, "graph" + ".onnx" * (format == "onnx"))) if plan.is_raw else path
        plan.graph().export(inner, format, verbose=False, **options)
        if format == "onnx":
            from keras_numembed.models.export import onnx_file

            onnx_file.write(inner, path, plan)
        elif plan.is_raw:
            _saved_model().write(inner, path, plan)
    trial.compare(path, format)


@contextlib.contextmanager
def _statistics_as_constants(model: keras.Model) -> Iterator[None]:
    """Keras's `Normalization` keeps them in tensors, which tf2onnx would turn into inputs."""
    layers = [one for one in sublayers(model) if isinstance(one, keras.layers.Normalization)]
    tensors = [(layer.mean, layer.variance) for layer in layers]
    try:
        for layer in layers:
            layer.mean, layer.variance = map(copy_to_numpy, (layer.mean, layer.variance))
        yield
    finally:
        for layer, pair in zip(layers, tensors, strict=True):
            layer.mean, layer.variance = pair


@contextlib.contextmanager
def _weights_as_constants(model: keras.Model) -> Iterator[None]:
    """Of an ensemble's weights with one path, PyTorch tracks one, and would refuse the others."""
    tensors = [one.value for one in model.weights if getattr(one.value, "requires_grad", False)]
    try:
        for tensor in tensors:
            tensor.requires_grad = False
        yield
    finally:
        for tensor in tensors:
            tensor.requires_grad = True


def _saved_model() -> Any:
    """It needs TensorFlow, which the other backends do without."""
    from keras_numembed.models.export import saved_model

    return saved_model


def _refusal(
    model: keras.Model, format: str, options: dict[str, Any], error: Exception
) -> ValueError:
    """Finds the layer at fault by exporting each alone, with other people's layers first."""

    def fails(layer: keras.layers.Layer) -> bool:
        part = ExportPlan.of(keras.Model(layer.input, layer.output))
        try:
            with tempfile.TemporaryDirectory() as folder:
                suffix = {name: suffix for suffix, name in _SUFFIXES.items()}.get(format, "")
                _write_and_run(TrialRun(part, options), f"{folder}/part{suffix}", format, options)
        except Exception:
            return True
        return False

    cause = " ".join(str(error).split())[:600]
    (plain := keras.layers.Dense(1))(keras.Input((1,)))
    layers = [] if fails(plain) else model.layers  # Then the fault lies in the arguments.
    layers = sorted(layers, key=lambda one: type(one).__module__.startswith("keras_numembed"))
    faulty = next((one for one in layers if flatten(one.input) and fails(one)), None)
    if faulty is None:
        return ValueError(f"The model cannot be exported with format={format!r}. {cause}")
    other = (
        "use another format" if keras.backend.backend() == "tensorflow" else "export on TensorFlow"
    )
    return ValueError(
        f"The layer {faulty.name!r}, a `{type(faulty).__name__}`, cannot be exported with "
        f"format={format!r}. Replace it, or {other}. {cause}"
    )
