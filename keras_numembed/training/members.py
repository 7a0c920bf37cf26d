"""Training each of TabM's members on its own loss."""

import contextlib
from collections.abc import Iterator
from typing import Any

import keras
from keras import ops

from keras_numembed.layers.base import Tensor
from keras_numembed.models.outputs import closing_mean


@contextlib.contextmanager
def losses_of_members(model: keras.Model) -> Iterator[None]:
    """Makes the training loss the mean of the members' losses, if the model has members.

    The model itself is trained, rather than a twin without its last layer, so that callbacks
    and metrics see the model that the user has. The validation loss is that of the mean.
    """
    mean = closing_mean(model)
    if mean is None:
        yield
        return
    average, compute_loss = mean.call, model.compute_loss
    latest: list[Tensor] = []

    def call(inputs: Tensor) -> Tensor:
        latest[:] = [inputs]
        return average(inputs)

    def compute_each_loss(
        x: Any, y: Tensor, y_pred: Tensor, sample_weight: Tensor = None, training: bool = True
    ) -> Tensor:
        if training:
            _, count, units = latest[0].shape
            y_pred = ops.reshape(latest.pop(), (-1, units))
            y = ops.repeat(y, count, axis=0)
            sample_weight = None if sample_weight is None else ops.repeat(sample_weight, count, 0)
        return compute_loss(x, y, y_pred, sample_weight, training=training)

    mean.__dict__["call"], model.__dict__["compute_loss"] = call, compute_each_loss
    try:
        yield
    finally:
        del mean.__dict__["call"], model.__dict__["compute_loss"]
