"""Building, training and running an estimator's Keras model, on rows already encoded."""

import inspect
from collections.abc import Mapping
from typing import Any

import keras
import numpy as np

from keras_numembed.data.arrays import read_rows
from keras_numembed.data.diagnostics import finite_range, warn_about_constants
from keras_numembed.data.sampling import limit_rows
from keras_numembed.data.streams import Batch
from keras_numembed.estimators.recipe import MAX_ROWS_FOR_BINS, PRESETS, Recipe
from keras_numembed.estimators.table_encoder import TableEncoder
from keras_numembed.estimators.targets import Classes, Values
from keras_numembed.layers.quantile_normalization import QuantileNormalization
from keras_numembed.models.builders import BUILDERS
from keras_numembed.models.inputs import count_rows, take_rows
from keras_numembed.training.protocol import train

_ROWS_PER_CHUNK = 256


def fit_model(
    parameters: Mapping[str, Any],
    encoder: TableEncoder,
    target: Classes | Values,
    training: Batch,
    validation: Batch | None = None,
) -> tuple[keras.Model, dict[str, list[float]]]:
    """Returns the trained model, without its optimizer's state, and the scores of each round."""
    x, y, weight = training
    arguments = {
        "num_numerical": len(encoder.numerical),
        "task": target.task,
        "output_dim": target.output_dim,
        "cardinalities": [vocabulary.cardinality for vocabulary in encoder.categorical],
        "embedding": None,
    }
    options = _check_options(parameters["backbone_options"], parameters["backbone"], arguments)
    recipe = Recipe(PRESETS[parameters["preset"]], parameters["backbone"], options)
    if encoder.numerical:
        rows = read_rows(x["numerical"] if encoder.categorical else x, y, weight)
        names = [quantity.name for quantity in encoder.numerical]
        warn_about_constants(np.greater_equal(*finite_range(rows.x)), names)
        rows = limit_rows(rows, MAX_ROWS_FOR_BINS)
        normalization = QuantileNormalization(name="normalization")
        normalization.adapt_rows(rows)
        embedding = parameters["embedding"]
        if isinstance(embedding, keras.layers.Layer):  # A parameter must not be trained.
            embedding = type(embedding).from_config({**embedding.get_config(), "name": "embedding"})
        elif embedding == "auto":
            embedding = recipe.embedding(rows, target.task, normalization)
        arguments |= {"embedding": embedding, "normalization": normalization}
    model = recipe.build(arguments)
    history = train(
        model,
        x,
        y,
        sample_weight=weight,
        validation_data=validation,
        verbose=parameters["verbose"],
        **recipe.training(model, len(y), parameters),
    )
    return keras.Model(model.input, model.output, name=model.name), history.history


def predict_in_chunks(model: keras.Model, inputs: Any) -> np.ndarray:
    """Pads each chunk to one size: it compiles once, and no row's result depends on the others."""
    rows = count_rows(inputs)
    chunks = (
        np.minimum(np.arange(start, start + _ROWS_PER_CHUNK), rows - 1)
        for start in range(0, rows, _ROWS_PER_CHUNK)
    )
    outputs = [model.predict_on_batch(take_rows(inputs, chunk)) for chunk in chunks]
    return np.concatenate(outputs)[:rows].astype(np.float64)


def _check_options(options: Any, backbone: str, taken: Mapping[str, Any]) -> Mapping[str, Any]:
    own = sorted(set(inspect.signature(BUILDERS[backbone]).parameters) - {*taken, "normalization"})
    if options is not None and not (isinstance(options, Mapping) and set(options) <= set(own)):
        raise ValueError(
            f"For backbone={backbone!r}, `backbone_options` must be a dict with keys among {own}. "
            f"Received: {options!r}"
        )
    return options or {}
