"""The base of the layers that take `schema.transform(table)`."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from keras_numembed.data.arrays import column_names
from keras_numembed.data.diagnostics import finite_range, warn_about_constants
from keras_numembed.data.rows import Rows
from keras_numembed.data.schema import Schema
from keras_numembed.layers.adaptive import read_arguments
from keras_numembed.layers.base import FeatureLayer, Shape, Tensor
from keras_numembed.layers.tracing import adapt_in_turn, adaptable_layers, unchanged_on_error


class TableLayer(FeatureLayer):
    """A layer over a table's numbers and category codes, in one array.

    Attributes:
        number_columns, code_columns: Where each kind of feature is in that array.
    """

    def __init__(self, schema: Schema, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if not isinstance(schema, Schema):
            raise ValueError(f"`schema` must come from `Schema.infer`. Received: {type(schema)}")
        self.schema = schema
        is_code = np.array([feature.cardinality > 0 for feature in schema.features])
        self.number_columns = tuple(np.flatnonzero(~is_code).tolist())
        self.code_columns = tuple(np.flatnonzero(is_code).tolist())

    @property
    def takes_missing(self) -> bool:
        return True

    @property
    def is_adapted(self) -> bool:
        """Whether the layer is ready to be called."""
        return all(layer.is_adapted for layer in adaptable_layers(self))

    def adapt(
        self,
        x: Any,
        y: Any = None,
        *,
        sample_weight: Any = None,
        steps: int | None = None,
        verbose: int = 1,
    ) -> None:
        """As `PiecewiseLinearEncoding.adapt`, on a frame or on `schema.transform(table)`."""
        if isinstance(x, Mapping) or column_names(x) is not None:
            x = self.schema.transform(x)
        rows = read_arguments(x, y, sample_weight, steps, verbose)
        if not self.built:
            self.build((None, rows.x.shape[1]))
        self.check_columns(rows.x.shape[1])
        warn_about_constants(np.greater_equal(*finite_range(rows.x)), self.schema.feature_names)
        task = self.schema.task if isinstance(self.schema.task, str) else None
        with unchanged_on_error(self):
            adapt_in_turn(self, adaptable_layers(self), Rows(*rows.parts), task)

    def read_frame(self, frame: Any) -> np.ndarray:
        return self.schema.transform(frame)

    def raw_table_error(self, received: Any) -> ValueError:
        """Returns the error for a table that has not been encoded."""
        return ValueError(
            f"`{type(self).__name__}` takes `schema.transform(table)`, one array of "
            f"{self.schema.num_features} columns. To give a model raw tables, or one input a "
            f"column, use `TableModel.wrap(model, schema)`. Received: {type(received).__name__}"
        )

    def __call__(self, *args: Any, **kwargs: Any) -> Tensor:
        if args and isinstance(args[0], Mapping | list | tuple):
            raise self.raw_table_error(args[0])
        return super().__call__(*args, **kwargs)

    def build(self, input_shape: Shape) -> None:
        if isinstance(input_shape, Mapping):
            raise self.raw_table_error(input_shape)
        if input_shape[-1] != self.schema.num_features:
            raise ValueError(
                f"`{self.name}` takes `schema.transform(table)`, which has "
                f"{self.schema.num_features} columns. For raw tables, use "
                f"`TableModel.wrap(model, schema)`. Received: {input_shape[-1]} columns"
            )
        super().build(input_shape)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "schema": self.schema.get_config()}
