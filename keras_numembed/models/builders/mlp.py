"""The MLP backbone."""

from collections.abc import Sequence

import keras
import numpy as np

from keras_numembed.arguments import check_int, check_rate
from keras_numembed.models.builders.scaffold import LayerChoice, Scaffold, drop, linear


def build_mlp(
    num_numerical: int,
    *,
    task: str = "regression",
    output_dim: int = 1,
    cardinalities: Sequence[int] = (),
    embedding: LayerChoice = "PLR",
    normalization: LayerChoice = "quantile",
    hidden_dims: Sequence[int] = (256, 256),
    dropout: float = 0.1,
) -> keras.Model:
    """Builds an uncompiled MLP that takes raw features and gives predictions.

    The flattened embeddings and one-hot categories go through (dense, ReLU, dropout) for each
    hidden width, then a dense head. Call `train` on it, or `adapt` and then your own `fit`.

    Args:
        num_numerical: The number of numerical features, which may be 0.
        task: `"regression"`, `"binary"` or `"multiclass"`.
        output_dim: The number of classes for multiclass, of targets for regression, else 1.
        cardinalities: Each categorical feature's number of categories. A code outside
            `range(cardinality)` counts as no category.
        embedding: A `NumericalEmbedding` name, None, or a layer, which is how to set options.
        normalization: `"quantile"`, `"standard"`, None, or a layer.
        hidden_dims: The width of each hidden layer.
        dropout: The rate after each hidden layer.

    Returns:
        A functional model. Its input is one array, or, with both kinds of feature,
        `{"numerical": floats, "categorical": integer codes}`. Its output has shape
        (rows, output_dim) and holds probabilities, or values in the target's units.

    Example:
        >>> build_mlp(8, task="multiclass", output_dim=3, cardinalities=[4, 2]).output_shape
        (None, 3)
    """
    if np.ndim(hidden_dims) != 1:
        raise ValueError(f"`hidden_dims` must list widths. Received: hidden_dims={hidden_dims!r}")
    widths = [check_int(f"hidden_dims[{i}]", width) for i, width in enumerate(hidden_dims)]
    dropout = check_rate("dropout", dropout)
    scaffold = Scaffold(num_numerical, task, output_dim, cardinalities)
    x = scaffold.flat_features(embedding, normalization)
    for number, width in enumerate(widths, 1):
        x = linear(x, width, activation="relu", name=f"dense_{number}")
        x = drop(x, dropout, f"dropout_{number}")
    return scaffold.finish(x, "mlp")
