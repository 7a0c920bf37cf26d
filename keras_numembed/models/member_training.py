"""A model's training step, in which each member of an ensemble has its exact loss."""

from typing import Any

import keras
import numpy as np
from keras import ops

from keras_numembed.backends import trace_only
from keras_numembed.internals import sublayers
from keras_numembed.layers.base.layer import Tensor
from keras_numembed.models.inputs import symbolic_inputs
from keras_numembed.models.keras_losses import is_mean_over_rows
from keras_numembed.tabular import tracing
from keras_numembed.tabular.backbones.members import are_members_rows, members_as_rows
from keras_numembed.tabular.heads.member_mean import MemberMean
from keras_numembed.tabular.tabm import TabM

_TRIAL_ROWS = 3


class MemberTraining:
    """A base for a functional model, which comes before `keras.Model`.

    The training loss is the mean of the members' losses. The metrics are those of their mean.
    """

    loss: Any
    train_function: Any
    _members_of_outputs: tuple[int, ...] = ()
    """How many rows each flattened output gives for one. Empty if members cannot be rows."""

    def make_train_function(self, force: bool = False) -> Any:
        if force or self.train_function is None:
            self._members_of_outputs = _count_members(self)
        return super().make_train_function(force)  # type: ignore[misc]

    def train_step(self, *args: Any) -> Any:
        with members_as_rows(bool(self._members_of_outputs)):
            return super().train_step(*args)  # type: ignore[misc]

    def compute_loss(
        self,
        x: Any = None,
        y: Any = None,
        y_pred: Any = None,
        sample_weight: Any = None,
        training: bool = True,
    ) -> Tensor:
        plain_loss = super().compute_loss  # type: ignore[misc]
        if not are_members_rows():
            return plain_loss(x, y, y_pred, sample_weight, training)
        count = max(self._members_of_outputs)
        y_pred = self._map_outputs(lambda values, own: _repeat(values, count // own), y_pred)
        if all(map(is_mean_over_rows, keras.tree.flatten(self.loss))):
            y, sample_weight = keras.tree.map_structure(
                lambda values: _repeat(values, count), (y, sample_weight)
            )
            return plain_loss(x, y, y_pred, sample_weight, training)
        # Another loss may sum over the rows, or compare them with each other.
        total = 0.0
        for member in range(count):
            own = keras.tree.map_structure(lambda values, at=member: values[at::count], y_pred)
            total += plain_loss(x, y, own, sample_weight, training)
        return total / count

    def compute_metrics(self, x: Any, y: Any, y_pred: Any, sample_weight: Any = None) -> Any:
        if are_members_rows():
            y_pred = self._map_outputs(_mean_of_members, y_pred)
        return super().compute_metrics(x, y, y_pred, sample_weight)  # type: ignore[misc]

    def _map_outputs(self, function: Any, outputs: Any) -> Any:
        mapped = map(function, keras.tree.flatten(outputs), self._members_of_outputs)
        return keras.tree.pack_sequence_as(outputs, list(mapped))


def _repeat(values: Tensor | None, times: int) -> Tensor | None:
    """Repeats each row. On TensorFlow, `ops.repeat` takes far more operations."""
    if values is None or times == 1:
        return values
    return ops.take(values, ops.arange(ops.shape(values)[0] * times) // times, axis=0)


def _mean_of_members(values: Tensor, count: int) -> Tensor:
    if count == 1:
        return values
    return ops.mean(ops.reshape(values, (-1, count, *ops.shape(values)[1:])), axis=1)


def _count_members(model: Any) -> tuple[int, ...]:
    """Tries the model with its members as rows.

    That fails where a later layer joins them with another tensor, such as an offset. Each row then
    scores one member, as in any other Keras model.
    """
    ensembles = [layer for layer in sublayers(model) if isinstance(layer, TabM | MemberMean)]
    sizes = {one.num_members if isinstance(one, TabM) else one.input.shape[1] for one in ensembles}
    if len(sizes) != 1:
        return ()
    (size,), shapes = sizes, list[tuple[int, ...]]()

    def run(x: Any) -> None:
        with tracing.shapes_only(), members_as_rows(), keras.StatelessScope():
            shapes.extend(tuple(one.shape) for one in keras.tree.flatten(model(x, training=True)))

    try:
        trace_only(
            run, tracing.to_tensors(keras.tree.map_structure(_blank, symbolic_inputs(model)))
        )
    except Exception:  # Each backend has its own errors for shapes that do not match.
        return ()
    counts = tuple(shape[0] // _TRIAL_ROWS for shape in shapes if shape)
    fits = len(counts) == len(shapes) and size in counts and set(counts) <= {1, size}
    return counts if fits and size > 1 else ()


def _blank(tensor: keras.KerasTensor) -> np.ndarray:
    shape = (_TRIAL_ROWS, *(size or 1 for size in tensor.shape[1:]))
    return np.full(shape, "", object) if tensor.dtype == "string" else np.zeros(shape, tensor.dtype)
