"""The MLP backbone."""

from collections.abc import Sequence
from typing import Any

import keras

from keras_numembed.arguments import check_rate
from keras_numembed.data.schema import Schema
from keras_numembed.models.builders.scaffold import Scaffold, drop
from keras_numembed.tabular.backbones.backbone import check_hidden_dims, hidden_layer
from keras_numembed.tabular.features.choices import DEFAULT_EMBEDDING, EmbeddingChoice, LayerChoice


def build_mlp(
    num_numerical: int | Schema,
    *,
    task: Any = None,
    output_dim: Any = None,
    cardinalities: Sequence[int] = (),
    embedding: EmbeddingChoice = DEFAULT_EMBEDDING,
    normalization: LayerChoice = "quantile",
    hidden_dims: Sequence[int] = (256, 256),
    dropout: float = 0.1,
    loss: Any = None,
    tweedie_power: float = 1.5,
    linear_term: bool = False,
    target_encoding: bool = False,
    monotonic_cst: Any = None,
) -> keras.Model:
    """Builds an uncompiled MLP that takes raw features and gives predictions.

    The flattened embeddings and categories go through (dense, ReLU, dropout) for each hidden
    width, then a dense head. Call `train` on it, or `adapt` and then your own `fit`.

    Args:
        num_numerical: A `Schema`. Or the number of numerical features, which may be 0.
        task: `"regression"`, `"binary"`, `"multiclass"` or `"multilabel"`, or a dict of them for
            several named outputs. By default the schema's, or else regression.
        output_dim: The number of classes for multiclass, of targets for regression, of labels
            for multilabel, else 1. By default the schema's, or else 1.
        cardinalities: Without a schema, each categorical feature's number of categories. A code
            outside `range(cardinality)` counts as no category.
        embedding: A `NumericalEmbedding` name, None, or a layer, which is how to set options. Or
            a dict that gives some columns, by name or position, their own; the key `...` stands
            for the rest.
        normalization: `"quantile"`, `"standard"`, None, or a layer.
        hidden_dims: The width of each hidden layer.
        dropout: The rate after each hidden layer.
        loss: For regression, the loss that the head is made for and that `train` then uses:
            `"squared_error"`, `"absolute_error"`, `"poisson"`, `"gamma"`, `"tweedie"` or
            `"quantile"`. A dict gives each output its own.
        tweedie_power: Between 1, which is Poisson, and 2, which is gamma, or above.
        linear_term: Whether the backbone also gets each number robustly scaled, which keeps the
            linear relations that a rank would bend.
        target_encoding: Whether it also gets the mean target of each category among many, and of
            crosses of them. In training, a row gets them from the folds that it is not in.
        monotonic_cst: A dict from a column's name or position to 1 or -1: the prediction never
            falls, or never rises, as that column rises. Such a column gets Q-L unless `embedding`
            names another for it.

    Returns:
        A `TableModel`. With a schema it takes a raw table. Otherwise its input is one array, or,
        with both kinds of feature, `{"numerical": floats, "categorical": integer codes}`. It
        predicts (rows, output_dim) probabilities or values in the target's units, or a dict of
        those.

    Example:
        >>> build_mlp(8, task="multiclass", output_dim=3, cardinalities=[4, 2]).output_shape
        (None, 3)
    """
    widths = check_hidden_dims(hidden_dims)
    dropout = check_rate("dropout", dropout)
    scaffold = Scaffold(
        num_numerical, task, output_dim, cardinalities, loss, tweedie_power, monotonic_cst
    )
    x, layout = scaffold.flat_features(embedding, normalization, linear_term, target_encoding)
    signs = layout.signs
    for number, width in enumerate(widths, 1):
        layer, signs = hidden_layer(width, x.shape[-1], signs, f"dense_{number}")
        x = drop(layer(x), dropout, f"dropout_{number}")
    return scaffold.finish(x, "mlp", signs)
