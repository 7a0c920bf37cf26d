"""Reading `monotonic_cst`, and checking that a model's first layers can keep it."""

from collections.abc import Mapping, Sequence
from typing import Any

import keras
import numpy as np

from keras_numembed.data.schema import Feature
from keras_numembed.layers.base.layer import FeatureLayer
from keras_numembed.tabular.features.choices import features_of


def read_constraints(given: Any, features: Sequence[Feature], names: list[Any]) -> dict[Any, int]:
    """Returns the sign of each constrained column, by name. `features` are the numerical ones."""
    if given is None:
        return {}
    if not isinstance(given, Mapping):
        if np.shape(given) != (len(names),):
            raise ValueError(
                f"`monotonic_cst` must be a dict, or list a sign for each of the {len(names)} "
                f"columns. Received: monotonic_cst={given!r}"
            )
        given = dict(zip(names, np.asarray(given).tolist(), strict=True))
    signs = {}
    for key, sign in given.items():
        if isinstance(sign, bool) or sign not in (-1, 0, 1):
            raise ValueError(
                f"`monotonic_cst` must hold 1, -1 or 0. Received: {sign!r} for {key!r}"
            )
        if sign:
            feature = features[features_of("monotonic_cst", key, features, names)[0]]
            if feature.is_derived:
                raise ValueError(f"`monotonic_cst` must name whole columns. Received: {key!r}")
            signs[feature.column.name] = int(sign)
    return signs


def check_order_is_kept(
    normalization: Any, embedding: Any, features: Sequence[Feature], rising: set[int]
) -> None:
    """Raises unless the constrained features reach the backbone through rising functions."""
    is_rising = isinstance(normalization, keras.layers.Normalization | None)
    if not (is_rising or getattr(normalization, "_keeps_order", False)):
        raise ValueError(
            "With `monotonic_cst`, `normalization` must be known to keep each feature's order. "
            f"Received: {type(normalization).__name__}"
        )
    if embedding is None:
        return
    pieces = embedding._pieces() if isinstance(embedding, FeatureLayer) else None
    for index in sorted(rising):
        own = [p.layer for p in pieces if index in p.features] if pieces else [embedding]
        if wrong := [layer for layer in own if not getattr(layer, "_keeps_order", False)]:
            raise ValueError(
                f"Column {features[index].column.name!r} is in `monotonic_cst`, so its embedding "
                "must keep the order, as the L, Q and T kinds do and a periodic one cannot. "
                f"Received: {getattr(wrong[0], 'kind', type(wrong[0]).__name__)!r}"
            )


def check_backbone(backbone: str) -> None:
    """Raises unless the backbone of this name can keep a constraint."""
    if backbone not in ("mlp", "tabm"):
        raise ValueError(
            "`monotonic_cst` needs the backbone 'tabm' or 'mlp': normalisation layers do not keep "
            f"the order. Received: backbone={backbone!r}"
        )
