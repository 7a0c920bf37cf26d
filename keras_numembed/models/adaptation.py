"""Adapting every layer of a model."""

import contextlib
from collections.abc import Iterator
from typing import Any

import keras
import numpy as np

from keras_numembed.binning.scaling import moments
from keras_numembed.data.arrays import Rows, read_rows
from keras_numembed.data.diagnostics import (
    finite_range,
    list_columns,
    warn,
    warn_about_constants,
)
from keras_numembed.data.sampling import sample_rows
from keras_numembed.data.streams import check_stream_arguments
from keras_numembed.layers.adaptive import AdaptiveLayer
from keras_numembed.layers.target_scaling import TargetScaling
from keras_numembed.models import tracing
from keras_numembed.models.inputs import (
    input_names,
    is_dataset,
    read_inputs,
    sample_stream,
    take_rows,
)
from keras_numembed.models.outputs import task_of


def adapt(
    model: keras.Model,
    x: Any,
    y: Any = None,
    *,
    task: str | None = None,
    sample_weight: Any = None,
    steps: int | None = None,
    verbose: int = 1,
) -> None:
    """Adapts a model's layers in turn, each on the values that reach it.

    That covers this package's layers and Keras's `Normalization`, in nested models too. Frozen
    layers, given `bin_edges` and an inverted `Normalization` are left alone. If one layer
    refuses, none is changed.

    Args:
        model: Any Keras model.
        x: The training features as the model takes them, or a dataset or iterable of x, (x, y)
            or (x, y, weight) batches.
        y: The training target, for tree bins and `TargetScaling`.
        task: What tree bins take y for. By default, what the model's last layer implies.
        sample_weight: One weight a row.
        steps: The most batches to read from a dataset. An endless one needs it.
        verbose: Whether a dataset gets a progress bar.

    Example:
        >>> x = np.random.default_rng(0).normal(size=(200, 3))
        >>> model = kne.build_mlp(3, embedding="T-LR")
        >>> adapt(model, x, x.sum(axis=1))
        >>> model.predict(x, verbose=0).shape
        (200, 1)
    """
    task = task_of(model, task)
    streaming = is_dataset(model, x, y)
    check_stream_arguments(streaming, y, sample_weight, steps)
    if streaming:
        (x, y, sample_weight), _ = sample_stream(model, x, steps, verbose)
    inputs, names = read_inputs(model, x), input_names(model, x)
    with unchanged_on_error(model):
        adapt_layers(model, inputs, y, sample_weight, task, names, only_unadapted=False)
    if problem := missing_value_problem(model, inputs, names):
        warn(problem)


def adapt_layers(
    model: keras.Model,
    inputs: Any,
    y: Any,
    sample_weight: Any,
    task: str | None,
    names: list[Any],
    *,
    only_unadapted: bool,
) -> None:
    """Adapts on inputs already read."""
    layers = [
        layer
        for layer in _adaptable_layers(model)
        if layer.trainable and not (only_unadapted and _is_adapted(layer))
    ]
    if not layers:
        return
    pending = tracing.call_order(model, inputs, layers)
    if any(not isinstance(layer, TargetScaling) for layer in pending):
        for array, labels in _numerical_inputs(inputs, names):
            columns = array.reshape(-1, array.shape[-1])
            warn_about_constants(np.greater_equal(*finite_range(columns)), labels)
    while pending:
        layer = pending[0]
        if isinstance(layer, TargetScaling):
            first = keras.tree.flatten(inputs)[0]
            rows = read_rows(np.zeros((len(first), 1), np.float32), y, sample_weight)
            layer.adapt_rows(layer.target_rows(rows))
        else:
            calls = tracing.values_reaching(model, inputs, pending)
            _adapt_layer(layer, calls, y, sample_weight, task)
        pending = [other for other in pending if other is not layer]
    if any(isinstance(layer, keras.layers.Normalization) for layer in layers):
        forget_compiled_functions(model)  # They hold its statistics as constants.


def forget_compiled_functions(model: keras.Model) -> None:
    """Makes the next `fit`, `evaluate` or `predict` trace the model again."""
    model.train_function = model.test_function = model.predict_function = None


def missing_value_problem(model: keras.Model, inputs: Any, names: list[Any]) -> str | None:
    """Describes the columns whose NaN or infinity reaches the model's output, if any does."""
    columns: list[Any] = []
    rows: set[int] = set()
    for array, labels in _numerical_inputs(inputs, names):
        for bad in (np.isnan(array), np.isinf(array)):
            bad = bad.reshape(len(array), -1, array.shape[-1]).any(axis=1)
            rows.update(bad.argmax(axis=0)[bad.any(axis=0)])
            columns += [c for c in list_columns(bad.any(axis=0), labels) if c not in columns]
    if not rows:
        return None
    outputs = tracing.run_eagerly(model, take_rows(inputs, sorted(rows)))
    if all(np.isfinite(output).all() for output in outputs):
        return None
    return (
        f"Columns {columns} have missing or infinite values, for which the model gives NaN. "
        "Fill them in, or embed them with a `NumericalEmbedding`, which learns a vector for them."
    )


@contextlib.contextmanager
def unchanged_on_error(model: keras.Model) -> Iterator[None]:
    """Puts back every adapted state if the block raises."""
    saved = {id(layer): layer.get_weights() for layer in _adaptable_layers(model) if layer.built}
    try:
        yield
    except BaseException:
        for layer in _adaptable_layers(model):
            if id(layer) in saved:
                layer.set_weights(saved[id(layer)])
            if isinstance(layer, AdaptiveLayer) and layer.built:
                state = [keras.ops.convert_to_numpy(weight) for weight in layer.state]
                layer.set_state(state if id(layer) in saved else [s * np.nan for s in state])
            elif layer.built:
                layer.finalize_state()
        raise


def _adaptable_layers(model: keras.Model) -> list[keras.layers.Layer]:
    return [
        layer
        for layer in tracing.sublayers(model)
        if (isinstance(layer, AdaptiveLayer) and not layer.is_fixed)
        or (isinstance(layer, keras.layers.Normalization) and _reads_features(layer))
    ]


def _reads_features(normalization: keras.layers.Normalization) -> bool:
    """An inverted one holds the statistics of its output, and one given a mean is fixed."""
    return normalization.input_mean is None and not normalization.invert


def _is_adapted(layer: keras.layers.Layer) -> bool:
    if isinstance(layer, AdaptiveLayer) or not layer.built:
        return layer.built and layer.is_adapted
    mean, variance = layer.get_weights()[:2]
    return bool(np.any(mean != 0) or np.any(variance != 1))


def _adapt_layer(
    layer: keras.layers.Layer, calls: list[np.ndarray], y: Any, weight: Any, task: str | None
) -> None:
    if isinstance(layer, AdaptiveLayer):
        parts = [read_rows(x, y if layer.uses_target else None, weight) for x in calls]
        layer.adapt_rows(_join(parts), task)
        return
    # Keras's own `Normalization.adapt` takes no weights, and one NaN spoils its result.
    mean, variance, *count = layer.get_weights()
    kept = sorted(axis % calls[0].ndim for axis in layer.axis or ())
    moved = [np.moveaxis(x, kept, range(-len(kept), 0)) for x in calls]
    rows = _join([read_rows(x.reshape(len(x), -1, mean.size), None, weight) for x in moved])
    center, deviation = (value.reshape(mean.shape) for value in moments(rows.x, rows.weight))
    layer.set_weights([center, (deviation**2).astype(variance.dtype), *count])
    layer.finalize_state()


def _join(parts: list[Rows]) -> Rows:
    return parts[0] if len(parts) == 1 else sample_rows(parts, sum(len(p.x) for p in parts))


def _numerical_inputs(inputs: Any, names: list[Any]) -> list[tuple[np.ndarray, Any]]:
    pairs = zip(keras.tree.flatten(inputs), names, strict=True)
    return [
        (x.reshape(len(x), -1) if x.ndim < 2 else x, n) for x, n in pairs if x.dtype.kind == "f"
    ]
