"""Running an exported file in its own runtime, on made-up rows, beside the model."""

import importlib.util
from collections.abc import Iterator
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_numembed.backends import as_one_graph, copy_to_numpy
from keras_numembed.data.categories import Vocabulary
from keras_numembed.data.reader import UNKNOWN, Levels
from keras_numembed.data.rows import flatten, map_arrays
from keras_numembed.data.schema import Schema, typical_values
from keras_numembed.data.text import TextColumn
from keras_numembed.files import is_remote
from keras_numembed.models.decoding import NumpyOps
from keras_numembed.models.export.plan import ExportPlan, Input
from keras_numembed.models.inputs import schema_of
from keras_numembed.models.outputs import unpack
from keras_numembed.tabular.tracing import to_tensors

_ROWS = 64
_RUNTIMES = {"onnx": "onnxruntime", "litert": "ai_edge_litert", "tf_saved_model": "tensorflow"}
_TOLERANCE = 1e-2  # Of the predictions' deviation. A GPU's products have three digits.
_MIN_AGREEING = 0.95  # Rounding can put a row on the other side of a step.


class TrialRun:
    """Made-up inputs of a file, and what the model predicts for them.

    Args:
        options: The exporter's. With a signature of the user's, no rows are known to fit.
    """

    def __init__(self, plan: ExportPlan, options: dict[str, Any]) -> None:
        self.plan, self.options = plan, options
        rng, schema = np.random.default_rng(0), schema_of(plan.model)
        self.inputs = [_column(*pair) for pair in _drawn_columns(schema)] if schema else []
        self.inputs += [_tensor(own, rng) for own in plan.inputs[len(self.inputs) :]]
        with np.errstate(all="ignore"):
            x = plan.feed(self.inputs, NumpyOps)
        x = keras.tree.pack_sequence_as(plan.model.input, to_tensors(x))
        run = as_one_graph(lambda x: plan.model(x, training=False))
        first, second = (unpack(plan.outputs, map_arrays(_to_numpy, run(x))) for _ in range(2))
        self.expected = [one.apply(y) for one, y in zip(plan.decodings, first, strict=True)]
        self.is_repeatable = all(map(_agree, first, second))  # Dropout may be on for good.

    def compare(self, path: str, format: str) -> None:
        """Raises if the file does not run, or gives other predictions."""
        is_installed = format in _RUNTIMES and importlib.util.find_spec(_RUNTIMES[format])
        if not is_installed or "input_signature" in self.options or is_remote(path):
            return
        run = {"onnx": self._run_onnx, "litert": self._run_litert}.get(
            format, self._run_saved_model
        )
        outputs = [np.asarray(one) for one in flatten(run(path))]
        is_quantized = format == "litert" and self.options
        if not self.is_repeatable or is_quantized:
            return
        for expected in self.expected:  # An exporter may list the outputs in another order.
            if not any(_agree(expected, found) for found in outputs):
                raise ValueError("On made-up rows, the file's outputs differ from `predict`'s.")

    def _run_onnx(self, path: str) -> Any:
        import onnxruntime

        options = onnxruntime.SessionOptions()
        options.log_severity_level = 4  # The error is raised too.
        session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
        return session.run(None, self._by_name([one.name for one in session.get_inputs()]))

    def _run_litert(self, path: str) -> Any:
        from ai_edge_litert.interpreter import Interpreter

        runner = Interpreter(path).get_signature_runner()
        return runner(**self._by_name(sorted(runner.get_input_details())))

    def _run_saved_model(self, path: str) -> Any:
        import tensorflow as tf

        model = tf.saved_model.load(path)
        if not self.plan.is_raw:
            return model.serve(keras.tree.pack_sequence_as(self.plan.model.input, self.inputs))
        from keras_numembed.models.export.saved_model import names_in_file

        return model.serve(dict(zip(names_in_file(self.plan)[0], self.inputs, strict=True)))

    def _by_name(self, names: list[str]) -> dict[str, np.ndarray]:
        """Where the exporter has renamed the inputs, they are in order."""
        own = [one.name for one in self.plan.inputs]
        if len(names) != len(own):
            raise ValueError(f"The file has the inputs {names}, in place of {own}.")
        return dict(zip(own if set(own) == set(names) else names, self.inputs, strict=True))


def _drawn_columns(schema: Schema) -> Iterator[tuple[Any, np.ndarray]]:
    """Yields each column's encoding with numbers or codes. Some schemas have no summaries."""
    if schema.summaries:
        pairs = zip(schema.columns, typical_values(schema, _ROWS), strict=True)
        yield from (pair for pair in pairs if pair[0].features)
        return
    for column in schema.columns:
        is_category = isinstance(column, Vocabulary)
        yield column, np.arange(_ROWS) + (-1.0 if is_category else getattr(column, "median", 0))


def _column(encoding: Any, values: np.ndarray) -> np.ndarray:
    if isinstance(encoding, TextColumn):
        return np.array(encoding.typical, np.float32)[values.astype(int)]
    if not isinstance(encoding, Vocabulary):
        return values.astype(np.float64)
    levels = Levels(encoding.levels)
    codes = np.where(values < len(encoding.levels), values, UNKNOWN).astype(int)
    return np.array(list(map(levels.name_of, codes)), object)


def _tensor(own: Input, rng: np.random.Generator) -> np.ndarray:
    shape = (_ROWS, *(size or 3 for size in own.shape))
    if own.dtype == "string":
        return np.full(shape, "some text", object)
    return (rng.normal(size=shape) if "float" in own.dtype else rng.integers(2, size=shape)).astype(
        own.dtype
    )


def _to_numpy(values: Any) -> np.ndarray:
    return copy_to_numpy(ops.cast(values, "float32"))


def _agree(expected: np.ndarray, found: np.ndarray) -> bool:
    if expected.shape != found.shape:
        return False
    deviation = np.ma.masked_invalid(expected).std(dtype=np.float64)
    allowed = _TOLERANCE * np.ma.filled(deviation, 0) + 1e-6
    rounding = 4e-3 if found.dtype == np.float16 else 1e-5
    is_close = np.isclose(found, expected, rounding, allowed, equal_nan=True)
    return bool(is_close.reshape(len(found), -1).all(axis=1).mean() >= _MIN_AGREEING)
