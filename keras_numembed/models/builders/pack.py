"""A pack: many whole networks, which share no trained weight, as one model."""

from typing import Any

import keras

from keras_numembed.arguments import check_int
from keras_numembed.data.schema import Schema
from keras_numembed.layers.base.layer import default_dtype_policy
from keras_numembed.models.builders.scaffold import Scaffold
from keras_numembed.models.outputs import describe_outputs, pack
from keras_numembed.models.table_model import TableModel
from keras_numembed.models.tasks import decide_task
from keras_numembed.tabular.backbones.packed_mlp import PackedMLP
from keras_numembed.tabular.features import recipe_embedding

BLOCK_DIM = 128


def build_pack(
    schema: Schema,
    num_members: int,
    *,
    block_dim: int = BLOCK_DIM,
    num_bins: int | None = None,
    task: Any = None,
    output_dim: Any = None,
    loss: Any = None,
    tweedie_power: float = 1.5,
    monotonic_cst: Any = None,
) -> TableModel:
    """Returns the mean of MLPs, each with the recipe's features and its own embeddings."""
    if keras.config.dtype_policy().name == "mixed_float16":
        raise ValueError(
            "A pack cannot use 'mixed_float16': one member's overflow would stop the steps of "
            "all. Use 'mixed_bfloat16' or 'float32'."
        )
    scaffold = Scaffold(schema, task, output_dim, (), loss, tweedie_power, monotonic_cst)
    if scaffold.table.constraints:
        raise ValueError(
            "A pack cannot keep `monotonic_cst`. Use the default preset, or space='recipe'."
        )
    x, layout = scaffold.flat_features(
        recipe_embedding.make_packed_embedding(schema, num_bins, num_members),
        recipe_embedding.make_normalization(),
        linear_term=True,
        target_encoding=True,
        relevance=True,
        num_members=num_members,
    )
    width = check_int("block_dim", block_dim)
    x = PackedMLP(width, feature_widths=layout.feature_widths, name="pack")(x)
    return scaffold.finish(x, "pack", blend=True, target_link="auto")


def resized(model: TableModel, num_members: int) -> TableModel:
    """Returns a new pack that differs from this one only in its number of members."""
    outputs, layers = describe_outputs(model), {layer.name: layer for layer in model.layers}
    assert model.schema is not None
    with default_dtype_policy(layers["pack"].dtype_policy):
        return build_pack(
            model.schema,
            num_members,
            block_dim=layers["pack"].block_dim,
            num_bins=layers["embedding"].parts[0].num_bins if "embedding" in layers else None,
            task=pack(outputs, [decide_task(one) for one in outputs]),
            output_dim=pack(outputs, [1 if one.has_quantiles else one.units for one in outputs]),
            loss=pack(outputs, [one.loss for one in outputs]),
            tweedie_power=next(
                (one.tweedie_power for one in outputs if one.loss == "tweedie"), 1.5
            ),
        )
