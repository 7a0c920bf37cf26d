"""The hidden layers of an MLP and of TabM, for the builders and the `TabM` layer."""

import math
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np

from keras_numembed.arguments import check_int, check_rate
from keras_numembed.layers.base.layer import dense
from keras_numembed.tabular.backbones.feature_dropout import FeatureDropout
from keras_numembed.tabular.backbones.member_dense import MemberDense
from keras_numembed.tabular.backbones.member_scaling import MemberScaling
from keras_numembed.tabular.backbones.monotone_dense import MonotoneDense
from keras_numembed.tabular.backbones.pooled_dropout import PooledDropout
from keras_numembed.tabular.features.flat_features import Layout

MAX_MEMBERS = 1024
MAX_BLOCKS = 256

Signs = Sequence[int] | None
"""The direction that each entry of a vector must keep, or None if nothing is constrained."""


def check_hidden_dims(hidden_dims: Any) -> list[int]:
    """Returns the width of each hidden layer."""
    if np.ndim(hidden_dims) != 1:
        raise ValueError(f"`hidden_dims` must list widths. Received: hidden_dims={hidden_dims!r}")
    check_int("len(hidden_dims)", len(hidden_dims), 0, MAX_BLOCKS)
    return [check_int(f"hidden_dims[{i}]", width) for i, width in enumerate(hidden_dims)]


def hidden_layer(
    units: int, fan_in: int, signs: Signs, name: str
) -> tuple[keras.layers.Layer, Signs]:
    """Returns a dense layer with ReLU that keeps any constraints, and the signs of its output."""
    if signs is None:
        return dense(units, fan_in, activation="relu", name=name), None
    layer = MonotoneDense(units, signs=signs, constrained_units=math.ceil(units / 2), name=name)
    return layer, layer.output_signs


def dropout_rates(dropout: Any, num_members: int) -> float | list[float]:
    """Returns one rate for all members, or from (least, greatest) one for each.

    Neighbours share a rate, since only one of the two sees an embedding's optional part.
    """
    if np.shape(dropout) != (2,):
        return check_rate("dropout", dropout)
    least, most = (check_rate("dropout", rate) for rate in dropout)
    if num_members <= 2:
        return (least + most) / 2
    return np.linspace(least, most, (num_members + 1) // 2).repeat(2)[:num_members].tolist()


def member_layers(
    layout: Layout,
    *,
    num_members: int,
    hidden_dims: Sequence[int],
    dropout: Any,
    dropout_blocks: int | None,
    feature_dropout: bool,
    variant: str = "mini",
) -> tuple[list[keras.layers.Layer], Signs]:
    """Returns TabM's layers up to its heads, in order, and the signs of the last one's output."""
    signs = layout.signs
    if signs and variant == "full":
        raise ValueError(
            "`monotonic_cst` needs variant='mini': the members' scales in each block could turn "
            "a rule round. Received: variant='full'"
        )
    rates = dropout_rates(dropout, num_members)
    without_dropout = 0
    if dropout_blocks is not None:
        without_dropout = len(hidden_dims) - check_int("dropout_blocks", dropout_blocks, low=0)

    scaling = MemberScaling(
        num_members,
        feature_widths=layout.feature_widths,
        non_negative=[index for index, sign in enumerate(signs or ()) if sign],
        optional=layout.optional,
        name="members",
    )
    layers, fan_in = [scaling], sum(layout.feature_widths)
    if feature_dropout and np.any(rates) and without_dropout < len(hidden_dims):
        widths = layout.feature_widths
        layers.append(FeatureDropout(rates, feature_widths=widths, name="feature_dropout"))
    for number, units in enumerate(hidden_dims, 1):
        name = f"dense_{number}"
        if variant == "mini":
            layer, signs = hidden_layer(units, fan_in, signs, name)
        else:
            layer = MemberDense(units, activation="relu", scale_input=number > 1, name=name)
        layers.append(layer)
        if np.any(rates) and number > without_dropout:
            layers.append(PooledDropout(rates, name=f"dropout_{number}"))
        fan_in = units
    return layers, signs
