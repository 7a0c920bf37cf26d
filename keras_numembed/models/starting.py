"""How the recipe and `TabM` start to train, which `adapt` finds from the target."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import keras
import numpy as np

from keras_numembed.data.rows import Rows, flatten
from keras_numembed.models import wiring
from keras_numembed.models.inputs import schema_of
from keras_numembed.tabular.backbones.feature_dropout import FeatureDropout
from keras_numembed.tabular.backbones.members import default_label_smoothing
from keras_numembed.tabular.backbones.packed_mlp import PackedMLP
from keras_numembed.tabular.heads.member_blend import MemberBlend
from keras_numembed.tabular.heads.output import Output, link_of
from keras_numembed.tabular.statistics.noise import feature_dropout_strength
from keras_numembed.tabular.table_features import TableFeatures
from keras_numembed.tabular.tabm import TabM


def set_label_smoothing(model: keras.Model, rows: Rows) -> None:
    """Gives each `TabM` its default, unless it has an amount."""
    for layer in wiring.layers_of(model, TabM):
        if layer.label_smoothing is None:
            # The recipe sharpens its probabilities again at the end, and `fit` does not.
            layer.label_smoothing = default_label_smoothing(len(rows)) / 4


def set_feature_dropout(model: keras.Model, rows: Rows, outputs: Sequence[Output]) -> None:
    """Sets it once, if a table is the model's only input."""
    dropouts = wiring.layers_of(model, FeatureDropout | PackedMLP)
    layers = [one for one in dropouts if one.strength is None]
    table, *others = flatten(rows.x)
    has_table = schema_of(model) or wiring.layers_of(model, TableFeatures)
    if not layers or not has_table or others or table.ndim != 2 or any(y is None for y in rows.y):
        return
    targets = [replace(rows.for_output(index), x=table) for index in range(len(outputs))]
    strength = min(map(feature_dropout_strength, targets, (one.task for one in outputs)))
    for layer in layers:
        layer.strength = strength
    if not strength:
        return
    heads = wiring.layers_of(model, TabM)
    widths = wiring.feature_widths_at_heads(model, rows) if heads else {}
    for head in heads:
        if (dropout := head._feature_dropout) is None:
            continue
        if head in widths:
            dropout.feature_widths = widths[head]
        elif dropout in layers:  # Other layers have mixed the features.
            dropout.strength = 0.0
    wiring.forget_compiled_functions(model)


def start_at_base_rates(model: keras.Model, rows: Rows, outputs: Sequence[Output]) -> None:
    """Sets the bias of each untrained classifier.

    From 0.5, one with a rare class would have begun to overfit before it reached the base rate.
    """
    for index, output in enumerate(outputs):
        head = _head_of(model, output, outputs)
        if head is None or not head.trainable:
            continue
        if (logits := _base_logits(output, rows.for_output(index))) is not None:
            head.bias.assign(np.broadcast_to(logits, head.bias.shape).astype(np.float32))


def _head_of(model: keras.Model, output: Output, outputs: Sequence[Output]) -> Any:
    """Returns the last dense layer of the ensemble that gives this output, if that is plain."""
    if isinstance(output.members, MemberBlend):
        name = output.members.name.removesuffix("mean") + "head"
        return next((layer for layer in model.layers if layer.name == name), None)
    kind = output.link, output.units
    alike = [one for one in outputs if (one.link, one.units) == kind]
    heads = [
        layer.blocks[-1]
        for layer in wiring.layers_of(model, TabM)
        if layer.built and (link_of(layer.activation), layer.units) == kind
    ]
    return heads[0] if len(heads) == len(alike) == 1 else None


def _base_logits(output: Output, rows: Rows) -> np.ndarray | None:
    """y may be class codes, or a column for each class."""
    has_probabilities = output.link in ("sigmoid", "softmax") and len(output.shape) == 1
    if not has_probabilities or rows.y is None or rows.y.dtype.kind not in "biuf":
        return None
    y = rows.y.reshape(len(rows), -1)
    if y.shape[1] == output.units:
        columns = iter(y.T)
    else:
        columns = (y[:, 0] == code for code in range(output.units))
    rates = np.clip([np.average(column, weights=rows.weight) for column in columns], 0, 1)
    if not np.isfinite(rates).all():
        return None
    half_a_row = 0.5 / len(rows)
    logs = np.log(rates + half_a_row)
    if output.link == "softmax":
        return logs - logs.mean()
    return logs - np.log(1 - rates + half_a_row)
