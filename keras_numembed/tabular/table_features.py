"""A whole table as one vector a row, embedded as the recipe does it."""

import json
from collections.abc import Mapping
from typing import Any

import keras
from keras import ops
from keras.saving import serialize_keras_object

from keras_numembed.arguments import check_choice, check_float, check_int
from keras_numembed.data.schema import Schema
from keras_numembed.layers.base.interception import watchable
from keras_numembed.layers.base.layer import (
    Shape,
    Tensor,
    default_dtype_policy,
    deserialize,
    register,
)
from keras_numembed.layers.kinds import KINDS
from keras_numembed.tabular.features import recipe_embedding
from keras_numembed.tabular.features.choices import EmbeddingChoice
from keras_numembed.tabular.features.flat_features import Layout, TableInputs
from keras_numembed.tabular.table_layer import TableLayer


@register
class TableFeatures(TableLayer):
    """Turns `schema.transform(table)` into one vector a row, for `TabM` or any other layers.

    Numbers are normalised and embedded, and also passed on robustly scaled. Categories are one-hot
    or learned vectors, and those with many levels also get statistics of the target. A row that
    it was adapted on gets these from the folds that the row is not in, so that none sees its own
    target, in training or in validation. A row whose codes are not the schema's gives NaN.

    Args:
        schema: From `Schema.infer`. The layer keeps it as `schema`, in its saved file too.
        embedding: `"auto"` joins a piecewise linear embedding with periodic ones. Else what
            `build_mlp` takes; a layer is rebuilt from its config. In a dict, the rest get `"auto"`.
        num_bins: Those of the piecewise linear embedding. By default from 12 to 48, by the rows.
        sigma, fine_sigma: The initial frequencies' deviation in the smooth periodic embedding, and
            in the fine one, for features along which y has fine detail. None leaves one out.
        linear_term, target_encoding, relevance: As in `build_mlp` and `build_tabm`.
        monotonic_cst: As in `build_mlp`. A `TabM` must follow, to which `adapt` passes it on.

    Attributes:
        layout: What each entry of the vector is, for `TabM`.

    Shapes:
        (rows, features) to (rows, width).

    Example:
        >>> table = {"age": [41, None, 29], "plan": ["basic", "plus", "basic"]}
        >>> layer = TableFeatures(kne.Schema.infer(table))
        >>> layer.adapt(table, [1.5, 2.0, 0.5])
        >>> tuple(layer(layer.schema.transform(table)).shape)
        (3, 27)
    """

    _is_embedding = False

    def __init__(
        self,
        schema: Schema,
        *,
        embedding: EmbeddingChoice = "auto",
        num_bins: int | None = None,
        sigma: float | None = recipe_embedding.SIGMA,
        fine_sigma: float | None = recipe_embedding.FINE_SIGMA,
        linear_term: bool = True,
        target_encoding: bool = True,
        relevance: bool = True,
        monotonic_cst: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(schema, **kwargs)
        if not isinstance(embedding, keras.layers.Layer | Mapping):
            check_choice("embedding", embedding, ("auto", *KINDS, None))
        self.num_bins = None if num_bins is None else check_int("num_bins", num_bins)
        self.sigma = None if sigma is None else check_float("sigma", sigma)
        self.fine_sigma = None if fine_sigma is None else check_float("fine_sigma", fine_sigma)
        self.linear_term = bool(linear_term)
        self.target_encoding = bool(target_encoding)
        self.relevance = bool(relevance)
        target_columns = sum(target.output_dim for target in schema.targets.values()) or 1

        with default_dtype_policy(self.dtype_policy), keras.name_scope(self.name):
            table = TableInputs(
                schema.numerical, schema.categorical, schema.names, monotonic_cst, schema
            )
            joined = recipe_embedding.make_joined_embedding(
                schema, width=None, num_bins=num_bins, sigma=sigma, fine_sigma=fine_sigma
            )
            vector, self._layout = table.flat_features(
                recipe_embedding.resolve_embedding(embedding, joined),
                recipe_embedding.make_normalization(),
                linear_term=self.linear_term,
                num_targets=target_columns if target_encoding else 0,
                relevance=self.relevance,
            )
            self.graph = keras.Model(table.inputs, vector, name="graph")
        self.trainable = kwargs.get("trainable", True)  # Reaches the new children.
        # As text, since Keras would take a given layer for one of this layer's own.
        self._embedding_config = json.dumps(_embedding_to_config(embedding))
        self.monotonic_cst = tuple(table.constraints.items())  # Each column's name and sign.
        self._is_layout_taken = False

    @property
    def layout(self) -> Layout:
        self._is_layout_taken = True
        return self._layout

    @property
    def width(self) -> int:
        return self.graph.output_shape[-1]

    def _build_features(self, num_features: int) -> None:
        pass  # The graph was built when it was made.

    @watchable
    def call(self, inputs: Tensor, training: bool = False) -> Tensor:
        if self.monotonic_cst and self._is_adapted_alone and not self._is_layout_taken:
            raise ValueError(
                "No layer behind `TableFeatures` knows of its `monotonic_cst`. Adapt the whole "
                "model, with `keras_numembed.adapt(model, x, y)`, which tells `TabM` of it."
            )
        x = ops.cast(inputs, "float32")
        vector = ops.cast(self.graph(x, training=training), self._output_dtype)
        return (
            self._void_where_no_codes(vector, self._read_codes(x)) if self.code_columns else vector
        )

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        if len(input_shape) != 2:
            raise ValueError(
                f"`{self.name}` needs input of shape (rows, features). For sequences, wrap it in "
                f"`TimeDistributed` or use `TableEmbedding`. Received: shape {tuple(input_shape)}"
            )
        return input_shape[0], self.width

    def _argument_as_json(self, name: str) -> Any:
        if name == "embedding":
            return json.loads(self._embedding_config)
        return super()._argument_as_json(name)

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> "TableFeatures":
        restored = {
            "schema": Schema.from_config(config["schema"]),
            "embedding": _embedding_from_config(config["embedding"]),
            "monotonic_cst": dict(config["monotonic_cst"]),
        }
        return cls(**{**config, **restored})


def _embedding_to_config(embedding: EmbeddingChoice) -> Any:
    """A dict becomes a list of [choice, its columns], in which None stands for `...`."""
    if not isinstance(embedding, Mapping):
        return serialize_keras_object(embedding)
    groups: dict[int, list[Any]] = {}
    for key, choice in embedding.items():
        columns = groups.setdefault(id(choice), [serialize_keras_object(choice), []])[1]
        columns.append(None if key is ... else str(key))
    return list(groups.values())


def _embedding_from_config(config: Any) -> EmbeddingChoice:
    if not isinstance(config, list):
        return deserialize(config)
    groups = [(deserialize(choice), keys) for choice, keys in config]
    return {... if key is None else key: choice for choice, keys in groups for key in keys}
