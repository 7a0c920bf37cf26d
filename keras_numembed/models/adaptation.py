"""Adapting every layer of a model."""

import inspect
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import keras
import numpy as np

from keras_numembed.binning.impurity import tree_targets
from keras_numembed.data.diagnostics import finite_range, list_columns, warn, warn_about_constants
from keras_numembed.data.rows import Rows, feature_rows, flatten
from keras_numembed.data.streams import check_stream_arguments
from keras_numembed.layers import tracing
from keras_numembed.layers.blocks.member_mean import MemberMean
from keras_numembed.layers.blocks.target_encoding import TargetEncoding
from keras_numembed.layers.tabm import TabM
from keras_numembed.models.examples import read_examples, sample_stream, shift_targets
from keras_numembed.models.inputs import is_dataset, schema_of
from keras_numembed.models.outputs import OutputEnd, describe_outputs


class MissingValueError(ValueError):
    """The rows have NaN or infinity that would reach the model's output."""


def adapt(
    model: keras.Model,
    x: Any,
    y: Any = None,
    *,
    task: Any = None,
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
        x: The training features as the model takes them, which is a raw table if it has a schema.
            Or a dataset or iterable of x, (x, y) or (x, y, weight) batches.
        y: The training target, for tree bins and `TargetScaling`. With several outputs, a dict:
            an output that it leaves out is left alone.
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
    tasks = {
        name: end.task(task.get(name) if isinstance(task, Mapping) else task)
        for name, end in describe_outputs(model).items()
    }
    streaming = is_dataset(model, x, y)
    check_stream_arguments(streaming, y, sample_weight, steps)
    if streaming:
        rows = sample_stream(model, x, steps, verbose)[0]
    else:
        rows = read_examples(model, x, y, sample_weight)
    if not model.built:
        tracing.dry_run(model, rows.x)
    with tracing.unchanged_on_error(model):
        layers = layers_to_adapt(model, only_unadapted=False)
        warn_about_constant_inputs(model, layers, rows)
        adapt_layers(model, layers, rows, tasks)
    if problem := missing_value_problem(model, rows):
        warn(problem)


def layers_to_adapt(model: keras.Model, *, only_unadapted: bool) -> list[keras.layers.Layer]:
    """Returns the layers that are not frozen."""
    return [
        layer
        for layer in tracing.adaptable_layers(model)
        if layer.trainable and not (only_unadapted and tracing.is_adapted(layer))
    ]


def adapt_layers(
    model: keras.Model, layers: list[keras.layers.Layer], rows: Rows, tasks: Mapping[Any, Any]
) -> None:
    """Adapts some of a built model's layers on checked rows."""
    at_ends = [layer for layer in layers if getattr(layer, "reads_target", False)]
    if inner := [layer for layer in layers if layer not in at_ends]:
        tracing.adapt_in_turn(model, inner, *joint_target(rows, tasks))
    for name, end in _ends_with_targets(model, rows.y).items():
        own = rows.for_output(name)
        # A readout shifts the target that the layers before it see.
        for layer in sorted(end.target_layers, key=lambda one: not hasattr(one, "decoding")):
            if layer in at_ends:
                y = own.y if hasattr(layer, "decoding") else shift_targets(own.y, {None: end})
                blank = np.zeros((len(rows), 1), np.float32)
                layer.adapt_rows(layer.target_rows(feature_rows(Rows(blank, y, own.weight))))
    if any(isinstance(layer, keras.layers.Normalization) for layer in layers):
        forget_compiled_functions(model)  # They hold its statistics as constants.
    if hasattr(model, "remember_columns"):
        model.remember_columns(rows.names)
    if "training" not in inspect.signature(model.call).parameters:
        _do_without_training_mode(model, layers)


def adapt_missing_folds(model: keras.Model, rows: Rows, tasks: Mapping[Any, Any]) -> None:
    """Gives statistics by fold to the target encodings that were stored without them."""
    for layer in tracing.sublayers(model):
        if isinstance(layer, TargetEncoding) and layer.is_adapted and not layer.has_folds:
            joint, task = joint_target(rows, tasks)
            x = tracing.values_reaching(model, rows.x, layer)
            layer.adapt_folds(feature_rows(replace(joint, x=x)), task)


def joint_target(rows: Rows, tasks: Mapping[Any, Any]) -> tuple[Rows, str | None]:
    """Returns rows with one target that stands for every output's, and its task."""
    if not isinstance(rows.y, Mapping):
        return rows.for_output(None), next(iter(tasks.values()))
    blocks = []
    for name in rows.y:
        own = rows.for_output(name)
        y = own.y[:, 0] if own.y.shape[1:] == (1,) else own.y
        block = tree_targets(y, own.weight, tasks.get(name))
        blocks.append(block if own.weight is None else block * (own.weight > 0))
    return replace(rows.for_output(None), y=np.vstack(blocks).T), "regression"


def forget_compiled_functions(model: keras.Model) -> None:
    """Makes the next `fit`, `evaluate` or `predict` trace the model again."""
    model.train_function = model.test_function = model.predict_function = None


def warn_about_constant_inputs(model: keras.Model, layers: list[Any], rows: Rows) -> None:
    """Warns of the constant columns, when a model is first fitted to its features."""
    is_first = any(not getattr(layer, "reads_target", False) for layer in layers)
    if is_first or (layers and schema_of(model)):
        for array, labels in numerical_inputs(rows):
            columns = array.reshape(-1, array.shape[-1])
            warn_about_constants(np.greater_equal(*finite_range(columns)), labels)


def missing_value_problem(model: keras.Model, rows: Rows) -> str | None:
    """Describes the columns whose NaN or infinity reaches the model's output, if any does."""
    columns: list[Any] = []
    chosen: set[int] = set()
    for array, labels in numerical_inputs(rows):
        for bad in (np.isnan(array), np.isinf(array)):
            bad = bad.reshape(len(array), -1, array.shape[-1]).any(axis=1)
            chosen.update(bad.argmax(axis=0)[bad.any(axis=0)])
            columns += [c for c in list_columns(bad.any(axis=0), labels) if c not in columns]
    if not chosen or not all(map(tracing.is_adapted, tracing.adaptable_layers(model))):
        return None
    outputs = keras.tree.flatten(model(tracing.to_tensors(rows.take(sorted(chosen)).x)))
    if all(keras.ops.all(keras.ops.isfinite(output)) for output in outputs):
        return None
    return (
        f"Columns {columns} have missing or infinite values, for which the model gives NaN. "
        "Fill them in, or embed them with a `NumericalEmbedding`, which learns a vector for them."
    )


def numerical_inputs(rows: Rows) -> list[tuple[np.ndarray, Any]]:
    """Returns each input that holds floats, with its columns' names."""
    arrays = flatten(rows.x)
    pairs = zip(arrays, rows.names or [None] * len(arrays), strict=True)
    return [
        (x.reshape(len(x), -1) if x.ndim < 2 else x, n) for x, n in pairs if x.dtype.kind == "f"
    ]


def _ends_with_targets(model: keras.Model, y: Any) -> dict[Any, OutputEnd]:
    """Returns the outputs that `y` is for. One target must not rescale another's output."""
    ends = {name: end for name, end in describe_outputs(model).items() if end.target_layers}
    if isinstance(y, Mapping):
        found = {name: ends[name] for name in y if name in ends}
        left = [] if None not in ends else ends[None].target_layers
    else:
        is_subclassed = not getattr(model, "outputs", None)
        if is_subclassed and ends and len(layers := ends[None].target_layers) > 1:
            ends = {index: OutputEnd(target_layers=[one]) for index, one in enumerate(layers)}
        if len(ends) <= 1:
            return ends
        found = {n: e for n, e in ends.items() if not all(t.is_adapted for t in e.target_layers)}
        left = [t for end in found.values() for t in end.target_layers] if len(found) > 1 else []
    if names := [layer.name for layer in left if not layer.is_adapted]:
        raise ValueError(
            f"The layers {names} each need their own target. Give a functional model `y` as a "
            "dict with one entry an output, or call `adapt` on each layer."
        )
    return found


def _do_without_training_mode(model: keras.Model, adapted: list[keras.layers.Layer]) -> None:
    """`fit` tells a model that it is training only if its `call` has an argument for that."""
    encodings = [layer for layer in adapted if isinstance(layer, TargetEncoding)]
    for layer in encodings:
        layer.clear_statistics()
    has_members = any(isinstance(one, TabM | MemberMean) for one in tracing.sublayers(model))
    if encodings or has_members:
        warn(
            f"`{type(model).__name__}.call` has no `training` argument, so its layers cannot tell "
            "training from prediction. TabM's members will not learn apart, and statistics of "
            "the target are left out, since they would leak. Write `call(self, x, training=None)`."
        )
