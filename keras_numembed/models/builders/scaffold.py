"""What every builder shares: features in, and predictions out."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import keras
import numpy as np

from keras_numembed.arguments import check_int, check_rate
from keras_numembed.data.diagnostics import warn
from keras_numembed.data.quantities import Quantity, Shift
from keras_numembed.data.schema import Feature, Schema
from keras_numembed.layers import choices
from keras_numembed.layers.base import Tensor, dense
from keras_numembed.layers.blocks.categorical import check_cardinalities
from keras_numembed.layers.blocks.monotone_dense import MonotoneDense
from keras_numembed.layers.blocks.robust_scaling import RobustScaling
from keras_numembed.layers.blocks.selection import Selection
from keras_numembed.layers.choices import EmbeddingChoice, LayerChoice
from keras_numembed.layers.tracing import sublayers
from keras_numembed.models.builders import categories
from keras_numembed.models.builders.constraints import check_order_is_kept, read_constraints
from keras_numembed.models.builders.heads import read_heads
from keras_numembed.models.table_model import TableModel

_CONSTRAINED_EMBEDDING = "Q-L"


class Scaffold:
    """Checks a builder's common arguments, and makes the layers around its backbone.

    Attributes:
        feature_widths: After `flat_features`, the length of each feature's part of that vector.
        optional: The entries of that vector which only half of the members see.
        signs: The direction that each entry of the latest vector must keep, or None.
    """

    def __init__(
        self,
        source: int | Schema,
        task: Any,
        output_dim: Any,
        cardinalities: Sequence[int],
        loss: Any = None,
        tweedie_power: float = 1.5,
        monotonic_cst: Any = None,
    ) -> None:
        schema, counts = (
            source if isinstance(source, Schema) else None,
            check_cardinalities(cardinalities),
        )
        if schema and counts:
            raise ValueError(f"A schema has its own `cardinalities`. Received: {counts}")
        self.heads, self.schema = read_heads(schema, task, output_dim, loss, tweedie_power)
        if schema:
            numbers, codes, self.names = schema.numerical, schema.categorical, schema.names
        else:
            total = check_int("num_numerical", source, low=0)
            numbers = [_by_position(position, 0) for position in range(total)]
            codes = [_by_position(total + index, count) for index, count in enumerate(counts)]
            self.names = list(range(total + len(counts)))
        if not numbers and not codes:
            raise ValueError(
                "A model needs a feature. Received: num_numerical=0 and no `cardinalities`"
            )
        self.constraints = read_constraints(monotonic_cst, numbers, self.names)
        if self.constraints and any(head.task == "multiclass" for head in self.heads.values()):
            raise ValueError(
                "`monotonic_cst` cannot hold for task='multiclass': classes have no order."
            )
        self.inputs: dict[str, Tensor] = {}
        self.numerical, self.numbers = self._add_input("numerical", numbers, "float32")
        self.categorical, self.codes = self._add_input("categorical", codes, "int32")
        self.cardinalities = [feature.cardinality for feature in self.categorical]
        self.signs: list[int] | None = None
        self.optional: list[int] = []

    def embed(
        self,
        embedding: EmbeddingChoice,
        normalization: LayerChoice,
        make: Callable[..., Any] = choices.make_embedding,
    ) -> Tensor | None:
        """Returns the normalised and embedded numerical features, if there are any."""
        chosen, named = choices.choices_by_feature(embedding, self.numerical, self.names)
        normalizer = choices.make_normalization(normalization)
        if not chosen:
            choices.make_embedding(None if isinstance(embedding, dict) else embedding)
            return None
        rising = {index for index, sign in enumerate(self._feature_signs()) if sign}
        for index in rising - named:
            chosen[index] = _CONSTRAINED_EMBEDDING
        layer = choices.group_embeddings(chosen, make, rising)
        if isinstance(normalization, str) and layer is not None and _has_edges(layer):
            warn(
                f"`embedding` already has bin edges, but normalization={normalization!r} changes "
                "the values that reach it. If the edges are in the features' own units, pass "
                "`normalization=None`, or else a layer that is not yet adapted."
            )
        x = self.numbers
        for step in (choices.make_gap_filling(self.numerical, layer), normalizer, layer):
            x = x if step is None else step(x)
        for piece in layer.pieces() if hasattr(layer, "pieces") else ():
            if piece.is_optional:
                starts = np.multiply(piece.features, x.shape[-1])[:, None] + piece.start
                self.optional += (starts + np.arange(piece.layer.width)).ravel().tolist()
        if rising:
            check_order_is_kept(normalizer, layer, self.numerical, rising)
        return x

    def flat_features(
        self,
        embedding: EmbeddingChoice,
        normalization: LayerChoice,
        linear_term: bool,
        target_encoding: bool,
    ) -> Tensor:
        """Returns one vector a row: the flattened embeddings, the categories, and the extras."""
        parts: list[
            tuple[Tensor, list[int], list[int]]
        ] = []  # With its features' widths and signs.
        if (x := self.embed(embedding, normalization)) is not None:
            count = len(self.numerical)
            if len(x.shape) > 2:
                widths = [math.prod(x.shape[2:])] * x.shape[1]
            elif self.constraints:
                widths = [x.shape[1] // count] * count
            else:
                widths = [1] * x.shape[1]
            x = keras.layers.Flatten(name="flatten")(x) if len(x.shape) > 2 else x
            parts.append((x, widths, self._feature_signs() if self.constraints else []))
        if self.categorical:
            vectors = categories.encode(self.codes, self.cardinalities, self.schema is not None)
            parts += [(x, widths, []) for x, widths in vectors]
        if linear_term and self.numerical:
            x = RobustScaling(name="linear_term")(self.numbers)
            parts.append((x, [1] * x.shape[1], self._feature_signs()))
        if target_encoding and self.categorical:
            rows = self.schema.num_rows if self.schema else 0
            outputs = sum(head.output_dim for head in self.heads.values())
            found = categories.encode_by_target(self.codes, self.cardinalities, outputs, rows)
            parts += [(x, widths, []) for x, widths in found]
        self.feature_widths = [width for _, widths, _ in parts for width in widths]
        if self.constraints:
            signs = [sign for _, widths, own in parts for sign in own or [0] * len(widths)]
            self.signs = np.repeat(signs, self.feature_widths).tolist()
        tensors = [tensor for tensor, _, _ in parts]
        return keras.layers.Concatenate(name="features")(tensors) if tensors[1:] else tensors[0]

    def hidden(self, x: Tensor, units: int, name: str) -> Tensor:
        """Applies a dense layer and ReLU, in a form that keeps any constraints."""
        if self.signs is None:
            return linear(x, units, activation="relu", name=name)
        layer = MonotoneDense(units, signs=self.signs, constrained_units=-(-units // 2), name=name)
        self.signs = layer.output_signs
        return layer(x)

    def finish(self, x: Tensor, name: str, blend: bool = False) -> keras.Model:
        """Adds each output's layers to a backbone's last vector, or each member's."""
        outputs = {
            key: head.apply(
                x, "" if key is None else f"output_{n}_", self.signs, bool(self.schema), blend
            )
            for n, (key, head) in enumerate(self.heads.items(), 1)
        }
        inputs = self.inputs if len(self.inputs) > 1 else next(iter(self.inputs.values()))
        return TableModel(inputs, outputs.get(None, outputs), name, schema=self.schema)

    def _feature_signs(self) -> list[int]:
        return [self.constraints.get(feature.column.name, 0) for feature in self.numerical]

    def _add_input(
        self, name: str, features: list[Feature], dtype: str
    ) -> tuple[list[Feature], Any]:
        """Returns the features that are used, which leaves out a constrained date's cycles."""
        if not features:
            return [], None
        x = self.inputs[name] = keras.Input((len(features),), dtype=dtype, name=name)
        used = [
            index
            for index, feature in enumerate(features)
            if not (feature.is_cycle and feature.column.name in self.constraints)
        ]
        if len(used) < len(features):
            if not used:  # Keras wants every input connected, so it gives one constant category.
                return [features[0]._replace(cardinality=1)], x[:, :1] * 0
            x = Selection(used, name=f"{name}_without_cycles")(x)
        return [features[index] for index in used], x


def _by_position(position: int, cardinality: int) -> Feature:
    return Feature(str(position), cardinality, Quantity(position, "number", Shift(), 0.0), False)


def _has_edges(embedding: keras.layers.Layer) -> bool:
    return any(hasattr(one, "state") and one.is_adapted for one in sublayers(embedding))


def linear(x: Tensor, units: int, **kwargs: Any) -> Tensor:
    """Applies a new dense layer, initialised as in the paper."""
    return dense(units, x.shape[-1], **kwargs)(x)


def drop(x: Tensor, rate: float, name: str) -> Tensor:
    """Applies dropout, adding no layer for a rate of zero."""
    return keras.layers.Dropout(rate, name=name)(x) if rate else x


def check_rates(**rates: float) -> list[float]:
    """Returns the dropout rates, in order, if each is valid."""
    return [check_rate(name, rate) for name, rate in rates.items()]


def check_depth(num_blocks: int) -> int:
    """Returns the number of blocks, if it can be meant."""
    return check_int("num_blocks", num_blocks, high=256)
