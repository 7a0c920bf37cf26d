"""Adapting every layer of a model."""

import inspect
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import keras
import numpy as np

from keras_numembed.binning.impurity import tree_targets
from keras_numembed.data.diagnostics import finite_range, list_columns, warn_about_constants
from keras_numembed.data.rows import Rows, feature_rows, flatten
from keras_numembed.data.streams import check_stream_arguments
from keras_numembed.data.targets import is_indicator
from keras_numembed.exceptions import ColumnWarning, SettingsWarning, warn
from keras_numembed.layers.base.binned import BinnedLayer
from keras_numembed.layers.base.input_checks import InputCheckingLayer
from keras_numembed.layers.base.rescaling import RescalingLayer
from keras_numembed.models import starting, wiring
from keras_numembed.models.encoding import BatchEncoder
from keras_numembed.models.inputs import TableReading, is_dataset, schema_of
from keras_numembed.models.outputs import has_graph
from keras_numembed.models.target_checks import check_target
from keras_numembed.models.tasks import decide_task
from keras_numembed.tabular import tracing
from keras_numembed.tabular.heads.member_mean import MemberMean
from keras_numembed.tabular.heads.output import Output
from keras_numembed.tabular.heads.readout import Readout
from keras_numembed.tabular.heads.target_layer import TargetLayer
from keras_numembed.tabular.statistics.target_encoding import TargetEncoding
from keras_numembed.tabular.table_embedding import TableEmbedding
from keras_numembed.tabular.table_features import TableFeatures
from keras_numembed.tabular.tabm import TabM

_CHECKED_ROWS = 1024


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
    refuses, none is changed. It also passes `monotonic_cst` on to `TabM`. A later `fit` may hold
    some of these rows out: the statistics of the target that a row reads leave its own out.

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
    streaming, encoder = is_dataset(model, x, y), BatchEncoder(model)
    check_stream_arguments(streaming, y, sample_weight, steps)
    rows = encoder.sample(x, steps, verbose)[0] if streaming else encoder.read(x, y, sample_weight)
    outputs = [
        replace(
            one, task=decide_task(one, task.get(one.name) if isinstance(task, Mapping) else task)
        )
        for one in encoder.outputs
    ]
    if len(rows.y) < len(outputs):
        rows = _give_target_to_one(rows, outputs)
    with tracing.unchanged_on_error(model):
        layers = layers_to_adapt(model, only_unadapted=False)
        warn_about_constant_inputs(model, layers, rows)
        adapt_layers(model, layers, rows, outputs, may_be_held_out=True)
    if problem := missing_value_problem(model, rows):
        warn(problem, ColumnWarning)


def adapt_for_training(
    model: keras.Model,
    rows: Rows,
    outputs: Sequence[Output],
    whole: Rows | None = None,
    stale: Sequence[Any] = (),
    *,
    has_class_weight: bool,
) -> list[keras.layers.Layer]:
    """Adapts on the training rows the layers that are `stale` or not yet adapted. Returns them.

    `whole` is all the rows that the model will learn from, if there are more.
    """
    if len(rows.y) < len(outputs):
        rows = _give_target_to_one(rows, outputs)
    layers = layers_to_adapt(model, only_unadapted=True)
    # Edges that were found before the normalisation in front of them are in other units.
    for layer in (*stale, *_bins_behind_normalization(model, layers)):
        if layer not in layers and layer in layers_to_adapt(model, only_unadapted=False):
            layers.append(layer)
    warn_about_constant_inputs(model, layers, whole or rows)
    adapt_layers(model, layers, rows, outputs, has_class_weight=has_class_weight)
    return layers


def layers_to_adapt(model: keras.Model, *, only_unadapted: bool) -> list[keras.layers.Layer]:
    """Returns the layers that are not frozen."""
    return [
        layer
        for layer in tracing.adaptable_layers(model)
        if layer.trainable and not (only_unadapted and tracing.is_adapted(layer))
    ]


def adapt_layers(
    model: keras.Model,
    layers: list[keras.layers.Layer],
    rows: Rows,
    outputs: Sequence[Output],
    *,
    may_be_held_out: bool = False,
    has_class_weight: bool = False,
) -> None:
    """Adapts some of a built model's layers on checked rows, and connects all of them.

    `may_be_held_out` says that a later `fit` could validate on some of these rows.
    `has_class_weight` says that the loss will not see the classes at these rows' rates.
    """
    if any(layer._is_fixed for layer in _bins_behind_normalization(model, layers)):
        raise ValueError(
            "The embedding has `bin_edges`, but the normalisation in front of it changes the "
            "values that reach them. For edges in the features' own units, use a builder with "
            "`normalization=None`. For edges in normalised units, pass the layer itself, as in "
            "`normalization=QuantileNormalization()`. Or leave `bin_edges` out."
        )
    untrained = [one for one in wiring.layers_of(model, TableFeatures) if not one.is_adapted]
    is_new = bool(layers) and not any(map(tracing.is_adapted, tracing.adaptable_layers(model)))
    wiring.pass_on_rules(model, rows)
    at_ends = [layer for layer in layers if isinstance(layer, TargetLayer)]
    if not has_graph(model):
        outputs = _outputs_of_a_model_without_graph(model, outputs, rows)
    if inner := [layer for layer in layers if layer not in at_ends]:
        tracing.adapt_in_turn(model, inner, *joint_target(rows, outputs))
    _check_embeddings_inputs(model, rows, outputs, layers)
    links = wiring.connect_heads(model, rows, outputs)
    for index, output in enumerate(outputs):
        check_target(model, replace(output, link=links[index]), rows.y[index], bool(untrained))
        if rows.y[index] is not None or len(outputs) == 1:
            own = [layer for layer in output.target_layers if layer in at_ends]
            _adapt_to_target(own, output, rows.for_output(index))
    is_coded_by_user = len(outputs) == 1 and not getattr(schema_of(model), "targets", None)
    wiring.check_table_inputs(model, rows, rows.y[0] if is_coded_by_user else None)
    wiring.hide_fine_frequencies(model, rows, untrained)
    wiring.choose_common_deviation(model)
    wiring.follow_compiled_loss(model, outputs)

    starting.set_label_smoothing(model, rows)
    starting.set_feature_dropout(model, rows, outputs)
    if is_new and not has_class_weight:
        linked = [replace(one, link=link) for one, link in zip(outputs, links, strict=True)]
        starting.start_at_base_rates(model, rows, linked)
    if any(isinstance(layer, keras.layers.Normalization) for layer in layers):
        wiring.forget_compiled_functions(model)  # They hold its statistics as constants.
    if isinstance(model, TableReading) and (layers or not model.column_names):
        model._remember_columns(rows.names)
    if "training" not in inspect.signature(model.call).parameters:
        _warn_without_training_mode(model)  # Its training rows read their folds by being known.
    elif not may_be_held_out:
        for layer in layers:
            if isinstance(layer, TargetEncoding):
                layer.forget_rows()


def joint_target(rows: Rows, outputs: Sequence[Output]) -> tuple[Rows, str | None]:
    """Returns rows with one target that stands for every output's, and its task."""
    given = [index for index, y in enumerate(rows.y) if y is not None] or [0]
    if len(given) == 1:
        return rows.for_output(given[0]), outputs[given[0]].task
    blocks = []
    for index in given:
        own = rows.for_output(index)
        y = own.y[:, 0] if own.y.shape[1:] == (1,) else own.y
        block = tree_targets(y, own.weight, outputs[index].task)
        blocks.append(block if own.weight is None else block * (own.weight > 0))
    is_shared = all(np.array_equal(rows.weight[0], weight) for weight in rows.weight[1:])
    joint = replace(rows, y=np.vstack(blocks).T, weight=rows.weight[0] if is_shared else None)
    return joint, "regression"


def warn_about_constant_inputs(model: keras.Model, layers: list[Any], rows: Rows) -> None:
    """Warns of the constant columns, when a model is first fitted to its features."""
    is_first = any(not isinstance(layer, TargetLayer) for layer in layers)
    if is_first or (layers and schema_of(model)):
        for array, labels in numerical_inputs(rows):
            if len(flatten(rows.x)) > 1 and is_indicator(array):
                continue  # One-hot categories beside the table, with a place for unknown ones.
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
    if tracing.stays_finite(model, rows.take(sorted(chosen)).x):
        return None
    return (
        f"Columns {columns} have missing or infinite values, for which the model gives NaN. "
        "Fill them in, or embed them with a `NumericalEmbedding`, which learns a vector for them. "
        "In front of that, use `QuantileNormalization` and no `BatchNormalization`."
    )


def numerical_inputs(rows: Rows) -> list[tuple[np.ndarray, Any]]:
    """Returns each input that holds floats, with its columns' names."""
    arrays = flatten(rows.x)
    pairs = zip(arrays, rows.names or [None] * len(arrays), strict=True)
    return [
        (x.reshape(len(x), -1) if x.ndim < 2 else x, n) for x, n in pairs if x.dtype.kind == "f"
    ]


def _bins_behind_normalization(model: keras.Model, layers: Sequence[Any]) -> list[BinnedLayer]:
    """Returns the binned layers whose input changes when these layers are adapted.

    That is known of the normalisation that a builder or a table layer has added by itself.
    """
    added = list(filter(_is_added_normalization, layers))
    holders = wiring.layers_of(model, keras.Model | TableEmbedding) if added else []
    return [
        layer
        for holder in holders
        if any(one in added for one in getattr(holder, "layers", None) or [holder.normalization])
        for layer in wiring.layers_of(holder, BinnedLayer)
    ]


def _check_embeddings_inputs(
    model: keras.Model, rows: Rows, outputs: Sequence[Output], adapted: Sequence[Any]
) -> None:
    """Finds again the bins that miss their values, and refuses values that cannot be learned.

    That spares the training step its own check. Behind a builder's normalisation, none is needed.
    """
    layers = wiring.layers_of(model, InputCheckingLayer)
    is_normalized = any(map(_is_added_normalization, wiring.layers_of(model, RescalingLayer)))
    sample = Rows(rows.x).take(slice(None, None, len(rows) // _CHECKED_ROWS + 1))
    inner = [one for one in tracing.adaptable_layers(model) if not isinstance(one, TargetLayer)]
    for layer in layers if all(map(tracing.is_adapted, inner)) else ():
        is_safe = is_normalized or (layer in adapted and not layer._needs_normalized_input)
        if layer._batches_to_check and layer.built and layer.trainable and not is_safe:
            for x, _ in tracing.calls_of(model, sample, [layer]):
                if isinstance(layer, BinnedLayer) and layer._needs_new_bins(x):
                    tracing.adapt_in_turn(model, [layer], *joint_target(rows, outputs))
                layer._check_rows(x)
        layer._batches_to_check = 0


def _is_added_normalization(layer: keras.layers.Layer) -> bool:
    return isinstance(layer, RescalingLayer) and layer.name == "normalization"


def _adapt_to_target(layers: Sequence[TargetLayer], output: Output, rows: Rows) -> None:
    """The readout goes first, since it shifts the target that the layers before it see."""
    blank = np.zeros((len(rows), 1), np.float32)
    for layer in sorted(layers, key=lambda one: not isinstance(one, Readout)):
        y = rows.y
        if y is not None and output.readout is not None and not isinstance(layer, Readout):
            y = output.readout.encode(y)
        layer._adapt_rows(layer._target_rows(feature_rows(Rows(blank, y, rows.weight))))


def _give_target_to_one(rows: Rows, outputs: Sequence[Output]) -> Rows:
    """One y for several outputs is for the one that needs a target. It must not rescale another."""
    scaled = [index for index, output in enumerate(outputs) if output.target_layers]
    if len(scaled) > 1:
        scaled = [i for i in scaled if not all(one.is_adapted for one in outputs[i].target_layers)]
    if len(scaled) > 1:
        raise _own_targets_error([one for index in scaled for one in outputs[index].target_layers])
    targets = [None] * len(outputs)
    is_free = [not output.target_layers for output in outputs]
    for index in scaled or np.flatnonzero(is_free)[:1]:
        targets[index] = rows.y[0]
    return replace(rows, y=targets)


def _outputs_of_a_model_without_graph(
    model: keras.Model, outputs: Sequence[Output], rows: Rows
) -> list[Output]:
    """Such a model does not show which output a layer ends, so one y serves just one layer."""
    layers = wiring.layers_of(model, TargetLayer)
    unadapted = [layer for layer in layers if not layer.is_adapted]
    if len(unadapted) > 1 or (unadapted and len(flatten(rows.y)) > 1):
        raise _own_targets_error(layers)
    served = layers if len(layers) == len(flatten(rows.y)) == 1 else unadapted
    return [replace(output, target_layers=tuple(served)) for output in outputs]


def _own_targets_error(layers: Sequence[TargetLayer]) -> ValueError:
    names = [layer.name for layer in layers if not layer.is_adapted]
    return ValueError(
        f"The layers {names} each need their own target. Give a functional model `y` as a "
        "dict with one entry an output, or call `adapt` on each layer."
    )


def _warn_without_training_mode(model: keras.Model) -> None:
    """`fit` tells a model that it is training only if its `call` has an argument for that."""
    if wiring.layers_of(model, TabM | MemberMean):
        warn(
            f"`{type(model).__name__}.call` has no `training` argument, so `fit` trains TabM's "
            "members as one network, with no dropout. Write `call(self, x, training=None)`, or "
            "train `TableModel.wrap(model)`.",
            SettingsWarning,
        )
