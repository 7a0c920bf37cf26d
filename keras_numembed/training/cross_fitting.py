"""Target encodings for training rows, each learned without the row's own target."""

import random
from collections.abc import Callable
from typing import Any

import keras
import numpy as np
import pandas as pd

from keras_numembed.data.diagnostics import warn
from keras_numembed.data.rows import Rows, flatten
from keras_numembed.layers.base import Tensor
from keras_numembed.layers.blocks.target_encoding import draw_folds
from keras_numembed.layers.tracing import sublayers
from keras_numembed.models.adaptation import joint_target
from keras_numembed.models.outputs import call_of
from keras_numembed.training.objective import Objective


class CrossFitting:
    """Supplies the output of one `TargetEncoding` in a model's graph, for any training batch.

    Args:
        model, layer: The model and its layer.
        rows: The checked training rows, or a stream's sample.
        objective: What the model is trained for.
    """

    def __init__(self, model: keras.Model, layer: Any, rows: Rows, objective: Objective) -> None:
        self.layer, self._codes = layer, _reader(model, call_of(model, layer)[0])
        codes, folds = self._codes(rows.x), draw_folds(len(rows))
        joint, task = joint_target(rows, objective.tasks)
        y_joint = joint.y[:, 0] if joint.y.shape[1:] == (1,) else joint.y
        self._encode = layer.cross_fit(Rows(codes, y_joint, joint.weight), task, folds)
        # A row is found again by its codes and target, since a stream may come in any order.
        keys = _keys(codes, objective.encode(rows).y)
        order = keys.argsort(kind="stable")
        self._keys, self._folds = keys[order], folds[order]
        self._rng = np.random.default_rng(random.getrandbits(64))

    @classmethod
    def for_model(
        cls, model: keras.Model, rows: Rows, objective: Objective
    ) -> list["CrossFitting"]:
        """Returns one for each target encoding that is still learning."""
        layers = [one for one in sublayers(model) if hasattr(one, "cross_fit") and one.trainable]
        own = [one for one in layers if one in model.layers and getattr(model, "outputs", None)]
        if len(own) < len(layers):
            warn(
                "Inside another model, target encoding shows each row its own target. "
                "Train it alone."
            )
        return [cls(model, layer, rows, objective) for layer in own]

    def __call__(self, batch: Rows) -> np.ndarray:
        """Leaves out the fold of a row just like each one. A row outside the sample gets any."""
        codes = self._codes(batch.x)
        keys = _keys(codes, batch.y)
        first, end = (self._keys.searchsorted(keys, side) for side in ("left", "right"))
        like = self._rng.integers(first, np.maximum(end, first + 1)).clip(max=len(self._keys) - 1)
        return self._encode(codes, self._folds[like]).astype(np.float32)


def _reader(model: keras.Model, tensor: Tensor) -> Callable[[Any], np.ndarray]:
    """Returns what computes, in NumPy, one of the model's inputs or a selection from it."""
    for index, given in enumerate(model.inputs):
        if given is tensor:
            return lambda x: flatten(x)[index]
    selection = tensor._keras_history[0]
    whole = _reader(model, call_of(model, selection)[0])
    return lambda x: whole(x)[:, list(selection.positions)]


def _keys(codes: np.ndarray, y: Any) -> np.ndarray:
    keys = np.zeros(len(codes), np.uint64)
    for part in (codes, *flatten(y)):
        for column in part.reshape(len(codes), -1).T:
            keys = pd.util.hash_array(keys) ^ column.astype(np.float64).view(np.uint64)
    return keys
