"""From the arguments `embedding` and `normalization` to layers."""

from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, TypeAlias

import keras
import numpy as np

from keras_numembed.arguments import check_choice, check_selection
from keras_numembed.data.numeric_columns import NumericColumn
from keras_numembed.data.schema import Feature
from keras_numembed.internals import sublayers
from keras_numembed.layers.base.input_checks import InputCheckingLayer
from keras_numembed.layers.base.layer import FeatureLayer
from keras_numembed.layers.kinds import KINDS, options_of
from keras_numembed.layers.numerical_embedding import NumericalEmbedding
from keras_numembed.layers.quantile_normalization import QuantileNormalization
from keras_numembed.tabular.features.gap_filling import GapFilling
from keras_numembed.tabular.features.grouped_embedding import GroupedEmbedding
from keras_numembed.tabular.features.plain_value import PlainValue
from keras_numembed.tabular.features.standardization import Standardization

DEFAULT_EMBEDDING = "PLR"
NORMALIZATIONS = {"quantile": QuantileNormalization, "standard": Standardization}

LayerChoice: TypeAlias = str | keras.layers.Layer | None
EmbeddingChoice: TypeAlias = LayerChoice | Mapping[Any, LayerChoice]


def make_normalization(choice: LayerChoice, **kwargs: Any) -> keras.layers.Layer | None:
    """Returns the layer that a name stands for."""
    if isinstance(choice, keras.layers.Layer):
        return choice
    kind = NORMALIZATIONS.get(check_choice("normalization", choice, (*NORMALIZATIONS, None)))
    return kind and kind(name="normalization", **kwargs)


def make_embedding(choice: LayerChoice, width: int | None = None, **kwargs: Any) -> Any:
    """Returns the layer that a name stands for, with vectors of the given width if it has any."""
    if isinstance(choice, keras.layers.Layer):
        return choice
    if (kind := check_choice("embedding", choice, (*KINDS, None))) is None:
        return None
    if width is not None and "embedding_dim" in options_of(kind):
        kwargs["embedding_dim"] = width
    return NumericalEmbedding(kind, **kwargs)


def group_embeddings(
    choices: Sequence[LayerChoice],
    make: Callable[..., Any] = make_embedding,
    rising: Collection[int] = (),
) -> Any:
    """Returns one layer for each feature's choice. The `rising` features keep their order."""
    groups: dict[Any, list[int]] = {}
    for index, choice in enumerate(choices):
        key = id(choice) if isinstance(choice, keras.layers.Layer) else repr(choice)
        groups.setdefault((key, index in rising), []).append(index)
    parts = []
    for number, ((_, rises), group) in enumerate(groups.items(), 1):
        choice, name = choices[group[0]], "embedding" + f"_{number}" * (len(groups) > 1)
        part = make(choice, name=name, **({"non_negative": True} if rises else {}))
        if rises and isinstance(choice, FeatureLayer) and "non_negative" in part.get_config():
            part = type(part).from_config({**part.get_config(), "non_negative": True, "name": name})
        parts.append(PlainValue(name=name) if part is None and len(groups) > 1 else part)
    for part in filter(None, parts):
        for layer in sublayers(part):
            if isinstance(layer, InputCheckingLayer):
                layer._may_take_raw_values = True
    if len(parts) == 1:
        return parts[0]
    for part in parts:
        if not isinstance(part, FeatureLayer) or len(part.compute_output_shape((None, 1))) != 3:
            raise ValueError(
                "Where features have different embeddings, each must be one of this package's "
                f"that gives a vector a feature. Received: {getattr(part, 'kind', part)!r}"
            )
    return GroupedEmbedding(parts, groups=list(groups.values()), name="embedding")


def features_of(argument: str, key: Any, features: Sequence[Feature], names: Any) -> list[int]:
    """Returns the places in `features` that a column's name or position, or a feature's, picks."""
    own = [index for index, one in enumerate(features) if one.is_derived and one.name == key]
    if own:
        return own
    column = names[check_selection(argument, [key], names)[0]]
    own = [index for index, one in enumerate(features) if one.column.name == column]
    if not own:
        raise ValueError(
            f"`{argument}` is for numerical columns, which `numerical_features` can name. "
            f"Received: categorical {column!r}, or one that the schema has left out"
        )
    return own


def choices_by_feature(
    embedding: EmbeddingChoice, features: Sequence[Feature], names: Any
) -> tuple[list[LayerChoice], set[int]]:
    """Returns each numerical feature's choice, and the features whose own was named."""
    if not isinstance(embedding, Mapping):
        return [embedding] * len(features), set()
    choices: list[LayerChoice] = [embedding.get(..., DEFAULT_EMBEDDING)] * len(features)
    named = set()
    for key, choice in embedding.items():
        for index in () if key is ... else features_of("embedding", key, features, names):
            choices[index] = choice
            named.add(index)
    return choices, named


def make_gap_filling(features: Sequence[Feature], embedding: Any) -> GapFilling | None:
    """Returns the layer that puts the median in gaps that the embedding could not take."""
    columns = {one.column for one in features if isinstance(one.column, NumericColumn)}
    has_gaps = any(column.fill is None and column.kind != "empty" for column in columns)
    if not has_gaps or getattr(embedding, "_takes_missing", False):
        return None
    medians = {
        name: value
        for column in columns
        for name, value in zip(
            column.features, column.compute(np.float64(column.median), np), strict=True
        )
    }
    return GapFilling([medians.get(one.name, 0.0) for one in features], name="gap_filling")
