"""From a table's numbers and codes to one vector a row, for the builders and `TableFeatures`."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import keras
import numpy as np

from keras_numembed.data.schema import Feature, Schema
from keras_numembed.layers.base.layer import FeatureLayer, Tensor
from keras_numembed.tabular.features import category_parts, choices
from keras_numembed.tabular.features.choices import EmbeddingChoice, LayerChoice
from keras_numembed.tabular.features.constraints import check_order_is_kept, read_constraints
from keras_numembed.tabular.features.robust_scaling import RobustScaling
from keras_numembed.tabular.features.selection import CategoryCodes, Selection
from keras_numembed.tabular.statistics.relevance import RelevanceScaling

_CONSTRAINED_EMBEDDING = "Q-L"
_WIDE_FROM = 50  # Numbers.
_MAX_ROWS_FOR_RELEVANCE = 20_000


class Layout(NamedTuple):
    """What the entries of a row's vector are."""

    feature_widths: Sequence[int]
    """The length of each feature's part."""
    optional: Sequence[int] = ()
    """The entries that only half of TabM's members see."""
    signs: Sequence[int] | None = None
    """The direction in which each entry must move the prediction: 1, -1, or 0 for either."""


class TableInputs:
    """A graph's inputs for a table's features, and the layers that embed them.

    Args:
        numerical, categorical: The features of each kind.
        names: The table's column names.
        monotonic_cst: As in `build_mlp`.
        schema: Where the features come from, if from a schema.

    Attributes:
        inputs: One symbolic array. Or, for both kinds of feature and no schema, a dict of two.
        numbers, codes: The symbolic features of each kind, or None.
        constraints: The sign of each constrained column, by name.
    """

    def __init__(
        self,
        numerical: list[Feature],
        categorical: list[Feature],
        names: list[Any],
        monotonic_cst: Any = None,
        schema: Schema | None = None,
    ) -> None:
        self.names = names
        self.schema = schema
        self.constraints = read_constraints(monotonic_cst, numerical, names)
        if schema:
            self.inputs = keras.Input((schema.num_features,), name="table")
            is_code = np.array([feature.cardinality > 0 for feature in schema.features])
            numbers = Selection(np.flatnonzero(~is_code), name="numerical")(self.inputs)
            codes = CategoryCodes(np.flatnonzero(is_code), name="categorical")(self.inputs)
        else:
            numbers = keras.Input((len(numerical),), name="numerical")
            codes = keras.Input((len(categorical),), dtype="int32", name="categorical")
            self.inputs = {"numerical": numbers, "categorical": codes}
            if not (numerical and categorical):
                self.inputs = numbers if numerical else codes
        self.numerical, self.numbers = self._without_cycles("numerical", numerical, numbers)
        self.categorical, self.codes = self._without_cycles("categorical", categorical, codes)
        self.cardinalities = [feature.cardinality for feature in self.categorical]

    def embed(
        self,
        embedding: EmbeddingChoice,
        normalization: LayerChoice,
        make: Callable[..., Any] = choices.make_embedding,
    ) -> tuple[Tensor | None, keras.layers.Layer | None]:
        """Returns the normalised and embedded numbers, if there are any, and the embedding."""
        chosen, named = choices.choices_by_feature(embedding, self.numerical, self.names)
        normalizer = choices.make_normalization(normalization)
        if not chosen:
            choices.make_embedding(None if isinstance(embedding, dict) else embedding)
            return None, None
        rising = {index for index, sign in enumerate(self._feature_signs()) if sign}
        for index in rising - named:
            chosen[index] = _CONSTRAINED_EMBEDDING
        layer = choices.group_embeddings(chosen, make, rising)
        x = self.numbers
        for step in (choices.make_gap_filling(self.numerical, layer), normalizer, layer):
            x = x if step is None else step(x)
        if rising:
            check_order_is_kept(normalizer, layer, self.numerical, rising)
        return x, layer

    def flat_features(
        self,
        embedding: EmbeddingChoice,
        normalization: LayerChoice,
        *,
        linear_term: bool,
        num_targets: int,
        relevance: bool = False,
        num_members: int | None = None,
    ) -> tuple[Tensor, Layout]:
        """Returns one vector a row: the flattened embeddings, the categories, and the extras.

        With `num_targets` above 0, the extras include statistics of that many target columns.
        With `relevance` and the linear term, a wide table of few rows ends in `RelevanceScaling`.
        With `num_members` and a `PackedEmbedding`, it returns a vector for each member of a pack.
        """
        tensors: list[Tensor] = []
        widths: list[int] = []
        signs: list[int] = []
        rows, copies = self.schema.num_rows if self.schema else 0, num_members or 1

        def add(x: Tensor, own_widths: list[int], own_signs: Sequence[int] = ()) -> None:
            tensors.append(_for_each_member(x, own_widths, num_members) if num_members else x)
            widths.extend(own_widths)
            signs.extend(own_signs or [0] * len(own_widths))

        vectors, layer = self.embed(embedding, normalization)
        if vectors is not None:
            is_flat = len(vectors.shape) == 2
            flat = vectors if is_flat else keras.layers.Flatten(name="flatten")(vectors)
            own_widths = [width // copies for width in self._widths_of(vectors)]
            add(flat, own_widths, self._feature_signs() if self.constraints else ())
        if self.categorical:
            has_schema, is_gated = self.schema is not None, num_targets > 0
            for part in category_parts.encode(
                self.codes, self.cardinalities, has_schema, is_gated, copies
            ):
                add(*part)
        linear_start = sum(widths)
        if linear_term and self.numerical:
            scaled = RobustScaling(name="linear_term")(self.numbers)
            add(scaled, [1] * scaled.shape[1], self._feature_signs())
        if num_targets and self.categorical:
            for part in category_parts.encode_by_target(
                self.codes,
                self.numbers,
                self.cardinalities,
                num_targets,
                rows,
                self._feature_signs(),
                copies,
            ):
                add(*part)

        layout = Layout(
            widths,
            _optional_entries(layer),
            np.repeat(signs, widths).tolist() if self.constraints else None,
        )
        if len(tensors) == 1:
            return tensors[0], layout
        x = keras.layers.Concatenate(name="features")(tensors)
        is_wide = len(self.numerical) >= _WIDE_FROM and 0 < rows <= _MAX_ROWS_FOR_RELEVANCE
        if relevance and linear_term and is_wide:
            x = self._relevance(tensors[0].shape[-1], linear_start, x.shape[-1])(x)
        return x, layout

    def _relevance(self, embedded: int, linear_start: int, width: int) -> RelevanceScaling:
        """The vector starts with `embedded` entries, as many for each number."""
        count = len(self.numerical)
        positions = range(linear_start, linear_start + count)
        owners = np.full(width, -1)
        owners[:embedded] = np.arange(embedded) * count // embedded
        owners[positions] = range(count)
        return RelevanceScaling(owners.tolist(), positions=positions, name="relevance")

    def _widths_of(self, vectors: Tensor) -> list[int]:
        if len(vectors.shape) > 2:
            return [math.prod(vectors.shape[2:])] * vectors.shape[1]
        if self.constraints:
            return [vectors.shape[1] // len(self.numerical)] * len(self.numerical)
        return [1] * vectors.shape[1]

    def _feature_signs(self) -> list[int]:
        return [self.constraints.get(feature.column.name, 0) for feature in self.numerical]

    def _without_cycles(
        self, name: str, features: list[Feature], x: Tensor
    ) -> tuple[list[Feature], Tensor | None]:
        """Leaves out a constrained date's cycles."""
        if not features:
            return [], None
        used = [
            index
            for index, feature in enumerate(features)
            if not (feature.is_derived and feature.column.name in self.constraints)
        ]
        if not used:  # One constant category takes their place.
            return [features[0]._replace(cardinality=1)], x[:, :1] * 0
        if len(used) < len(features):
            x = Selection(used, name=f"{name}_without_cycles")(x)
        return [features[index] for index in used], x


def _for_each_member(x: Tensor, widths: Sequence[int], members: int) -> Tensor:
    """Returns (rows, members, width), from a part that they share or one with a copy for each."""
    layers = keras.layers
    if x.shape[1] == sum(widths):
        return layers.RepeatVector(members)(x)
    by_feature = layers.Reshape((len(widths), members, widths[0]))(x)
    return layers.Reshape((members, sum(widths)))(layers.Permute((2, 1, 3))(by_feature))


def _optional_entries(embedding: keras.layers.Layer | None) -> list[int]:
    """Returns the entries of the flattened embedding that come from its optional pieces."""
    if not isinstance(embedding, FeatureLayer):
        return []
    return [
        feature * embedding.width + piece.start + entry
        for piece in embedding._pieces()
        if piece.is_optional
        for feature in piece.features
        for entry in range(piece.layer.width)
    ]
