"""The base of the layers that take `schema.transform(table)`."""

from collections.abc import Mapping
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_numembed.data.arrays import column_names
from keras_numembed.data.diagnostics import finite_range, warn_about_constants
from keras_numembed.data.rows import Rows
from keras_numembed.data.schema import Schema, with_classes_as_coded
from keras_numembed.layers.base.adaptive import AdaptiveLayer, read_arguments
from keras_numembed.layers.base.layer import FeatureLayer, Shape, Tensor, pick_features
from keras_numembed.tabular.tracing import adapt_in_turn, adaptable_layers, unchanged_on_error


class TableLayer(FeatureLayer):
    """A layer over a table's numbers and category codes, in one array.

    Attributes:
        number_columns, code_columns: Where each kind of feature is in that array.
    """

    _is_adapted_alone = False
    """Whether its own `adapt` was called, which sees no other layer."""

    def __init__(self, schema: Schema, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if not isinstance(schema, Schema):
            raise ValueError(f"`schema` must come from `Schema.infer`. Received: {type(schema)}")
        self.schema = schema
        is_code = np.array([feature.cardinality > 0 for feature in schema.features])
        self.number_columns = tuple(np.flatnonzero(~is_code).tolist())
        self.code_columns = tuple(np.flatnonzero(is_code).tolist())

    @property
    def _takes_missing(self) -> bool:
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
        self._check_columns(rows.x.shape[1])
        self._check_codes(rows.x)
        warn_about_constants(np.greater_equal(*finite_range(rows.x)), self.schema.feature_names)
        task = self.schema.task if isinstance(self.schema.task, str) else None
        with unchanged_on_error(self):
            adapt_in_turn(self, adaptable_layers(self), Rows(*rows.parts), task)
        self.schema = with_classes_as_coded(self.schema, rows.x, rows.y)
        self._is_adapted_alone = True

    def _check_codes(self, x: np.ndarray) -> None:
        """Raises if an array cannot have come from `schema.transform`."""
        for column in self.code_columns:
            codes, feature = x[..., column], self.schema.features[column]
            is_code = (codes == np.floor(codes)) & (codes >= -1) & (codes < feature.cardinality)
            if (wrong := codes[~is_code & ~np.isnan(codes)]).size:
                raise ValueError(
                    f"`{type(self).__name__}` takes `schema.transform(table)` unchanged, in which "
                    f"{feature.name!r} is a code from -1 to {feature.cardinality - 1}. Put any "
                    "normalisation, noise or dropout after it, and for raw tables use "
                    f"`TableModel.wrap(model)`. Received: {wrong[0]:g}"
                )

    def _read_codes(self, x: Tensor) -> Tensor:
        """Returns the category codes, as floats. A missing one is -1."""
        codes = pick_features(x, self.code_columns)
        return ops.where(ops.isnan(codes), -1.0, codes)

    def _void_where_no_codes(self, outputs: Tensor, codes: Tensor) -> Tensor:
        """Gives NaN for the rows that `_check_codes` would refuse: compiled code cannot raise."""
        highest = np.array([[one.cardinality - 1 for one in self.schema.categorical]], "float32")
        nearest = ops.minimum(ops.maximum(ops.floor(codes), -1.0), highest)
        is_wrong = ops.sum(ops.abs(codes - nearest), axis=-1) > 0
        void = ops.cast(ops.where(is_wrong, np.float32("nan"), np.float32(0)), outputs.dtype)
        return outputs + void[(..., *[None] * (len(outputs.shape) - len(void.shape)))]

    def _read_frame(self, frame: Any) -> np.ndarray:
        return self.schema.transform(frame)

    def _raw_table_error(self, received: Any) -> ValueError:
        """Returns the error for a table that has not been encoded."""
        return ValueError(
            f"`{type(self).__name__}` takes `schema.transform(table)`, one array of "
            f"{self.schema.num_features} columns. Let the model take that as one input, "
            "and then `TableModel.wrap(model)` takes raw tables, or dicts of columns. "
            f"Received: {type(received).__name__}"
        )

    def __call__(self, *args: Any, **kwargs: Any) -> Tensor:
        if args and isinstance(args[0], Mapping | list | tuple):
            raise self._raw_table_error(args[0])
        if args and isinstance(args[0], np.ndarray):
            if args[0].dtype.kind not in "biuf":
                raise self._raw_table_error(args[0])
            if args[0].shape[-1:] == (self.schema.num_features,):
                self._check_codes(args[0])
        elif args and hasattr(args[0], "dtype"):
            self._check_precision(keras.backend.standardize_dtype(args[0].dtype))
        return super().__call__(*args, **kwargs)

    def build(self, input_shape: Shape) -> None:
        if isinstance(input_shape, Mapping):
            raise self._raw_table_error(input_shape)
        if input_shape[-1] != self.schema.num_features:
            raise ValueError(
                f"`{self.name}` takes `schema.transform(table)`, which has "
                f"{self.schema.num_features} columns. For raw tables, use "
                f"`TableModel.wrap(model)`. Received: {input_shape[-1]} columns"
            )
        super().build(input_shape)
        for layer in adaptable_layers(self):
            if isinstance(layer, AdaptiveLayer):
                layer._part_of = type(self).__name__

    def _check_precision(self, dtype: str) -> None:
        if dtype in ("float16", "bfloat16"):
            raise ValueError(
                f"`{type(self).__name__}` needs the table in float32, since half precision merges "
                "neighbouring numbers and codes. A subclassed model or layer around it rounds its "
                "input under a mixed policy, unless it calls `super().__init__(autocast=False)`. "
                f"Received: {dtype}"
            )

    def _argument_as_json(self, name: str) -> Any:
        return self.schema.get_config() if name == "schema" else super()._argument_as_json(name)
