"""A fitted estimator's importances and hidden vectors. Both come from its model alone."""

import functools

import keras
import numpy as np

from keras_numembed.data.rows import Rows
from keras_numembed.models.explaining.explanation import importances
from keras_numembed.models.explaining.predictor import Predictor
from keras_numembed.models.explaining.shapley import default_num_paths, shapley_values
from keras_numembed.models.table_model import TableModel

_ROWS = 256


class Inspection:
    """Works each thing out on first use, so that a fit does not wait for it."""

    def __init__(self, model: TableModel) -> None:
        self.model = model

    @functools.cached_property
    def importances(self) -> np.ndarray:
        """One share a column. They are equal for a model whose prediction never moves."""
        predictor = Predictor(self.model)
        rows = predictor.typical_rows(_ROWS)
        if rows is None:
            raise AttributeError(
                "This estimator was stored without summaries of its training columns. Fit it "
                "again, or use `explain(estimator, X, background=X)`."
            )
        paths = default_num_paths(len(predictor.names)) // 2
        sizes = importances(shapley_values(predictor, rows, rows, paths, verbose=0)[0])
        return sizes / sizes.sum() if sizes.any() else np.full(len(sizes), 1 / len(sizes))

    def embed(self, rows: Rows) -> np.ndarray:
        """Returns the hidden vectors, averaged over TabM's members."""
        return self._encoder.run_rows(rows).astype(np.float32)

    @functools.cached_property
    def _encoder(self) -> TableModel:
        # Later layers keep little but the prediction, and find worse neighbours.
        layers = {layer.name: layer for layer in self.model.layers}
        hidden = layers["dense_1"].output if "dense_1" in layers else layers["head"].input
        vectors = keras.ops.mean(hidden, axis=1) if len(hidden.shape) == 3 else hidden
        return TableModel(self.model.input, vectors)
