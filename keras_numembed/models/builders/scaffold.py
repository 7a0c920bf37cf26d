"""What every builder shares: features in, and predictions out."""

from collections.abc import Sequence
from typing import Any

import keras

from keras_numembed.arguments import check_int, check_rate
from keras_numembed.data.numeric_columns import NumericColumn, OffsetScale
from keras_numembed.data.schema import Feature, Schema
from keras_numembed.layers.base.layer import Tensor, dense
from keras_numembed.models.builders.heads import add_head, read_outputs
from keras_numembed.models.outputs import pack
from keras_numembed.models.table_model import TableModel
from keras_numembed.tabular.backbones.backbone import MAX_BLOCKS, Signs
from keras_numembed.tabular.features.categorical import check_cardinalities
from keras_numembed.tabular.features.choices import EmbeddingChoice, LayerChoice
from keras_numembed.tabular.features.flat_features import Layout, TableInputs


class Scaffold:
    """Checks a builder's common arguments, and makes the layers around its backbone.

    Attributes:
        table: The model's inputs.
        outputs: What each output is for.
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
        schema = source if isinstance(source, Schema) else None
        counts = check_cardinalities(cardinalities)
        if schema and counts:
            raise ValueError(f"A schema has its own `cardinalities`. Received: {counts}")
        self.outputs, self.schema = read_outputs(schema, task, output_dim, loss, tweedie_power)
        if schema:
            numbers, codes, names = schema.numerical, schema.categorical, schema.names
        else:
            total = check_int("num_numerical", source, low=0)
            numbers = [_by_position(position, 0) for position in range(total)]
            codes = [_by_position(total + index, count) for index, count in enumerate(counts)]
            names = list(range(total + len(counts)))
        if not numbers and not codes:
            raise ValueError(
                "A model needs a feature. Received: num_numerical=0 and no `cardinalities`"
            )
        self.table = TableInputs(numbers, codes, names, monotonic_cst, schema)
        has_classes = any(output.task == "multiclass" for output in self.outputs)
        if self.table.constraints and has_classes:
            raise ValueError(
                "`monotonic_cst` cannot hold for task='multiclass': classes have no order."
            )

    def flat_features(
        self,
        embedding: EmbeddingChoice,
        normalization: LayerChoice,
        linear_term: bool,
        target_encoding: bool,
        relevance: bool = False,
        num_members: int | None = None,
    ) -> tuple[Tensor, Layout]:
        """Returns one vector a row, and what its entries are."""
        target_columns = sum(output.units for output in self.outputs)
        return self.table.flat_features(
            embedding,
            normalization,
            linear_term=linear_term,
            num_targets=target_columns if target_encoding else 0,
            relevance=relevance,
            num_members=num_members,
        )

    def finish(
        self,
        x: Tensor,
        name: str,
        signs: Signs = None,
        blend: bool = False,
        target_link: str = "identity",
    ) -> TableModel:
        """Adds each output's layers to a backbone's last vector, or each member's."""
        tensors = []
        for number, output in enumerate(self.outputs, 1):
            prefix = f"output_{number}_" if output.is_in_dict else ""
            tensors.append(
                add_head(
                    x,
                    output,
                    prefix,
                    signs=signs,
                    has_schema=bool(self.schema),
                    blend=blend,
                    target_link=target_link,
                )
            )
        return TableModel(self.table.inputs, pack(self.outputs, tensors), name, schema=self.schema)


def _by_position(position: int, cardinality: int) -> Feature:
    return Feature(
        str(position), cardinality, NumericColumn(position, "number", OffsetScale(), 0.0), False
    )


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
    return check_int("num_blocks", num_blocks, high=MAX_BLOCKS)
