"""The loss under which every member of a TabM learns from every row."""

from collections.abc import Callable
from typing import Any

import keras
from keras import ops

from keras_numembed.layers.base import Tensor, register
from keras_numembed.training.metrics import name_of


@register
class MemberLoss(keras.losses.Loss):
    """In training, the mean of the members' losses. Otherwise the loss of their mean.

    It is saved as the plain `loss`, under which each row trains one member.

    Args:
        loss: Any Keras loss.
        take_members: The `take_members` of the layer that averages them.
        label_smoothing: In training, how far each label moves towards the batch's mean prediction.
            The loss must then be a cross-entropy of probabilities.
    """

    def __init__(
        self, loss: Any, take_members: Callable[[], Tensor | None], label_smoothing: float = 0.0
    ) -> None:
        super().__init__(name=name_of(loss))
        self.loss = loss
        self.take_members = take_members
        self.label_smoothing = label_smoothing
        take_members()  # Drops what an earlier call left.

    def __call__(self, y_true: Tensor, y_pred: Tensor, sample_weight: Tensor = None) -> Tensor:
        members = self.take_members()
        if members is not None:  # Each member's prediction becomes a row.
            count = members.shape[1]
            rows = ops.arange(ops.shape(members)[0] * count) // count
            y_true = ops.take(y_true, rows, axis=0)
            y_pred = ops.reshape(members, (-1, members.shape[-1]))
            if sample_weight is not None:
                sample_weight = ops.take(sample_weight, rows, axis=0)
            if self.label_smoothing:
                own = self.loss(y_true, y_pred, sample_weight)
                smooth = _loss_of_base_rates(self.loss, y_pred, sample_weight)
                return own + (smooth - own) * self.label_smoothing
        if isinstance(self.loss, keras.losses.Loss):
            return self.loss(y_true, y_pred, sample_weight)
        return super().__call__(y_true, y_pred, sample_weight)

    def call(self, y_true: Tensor, y_pred: Tensor) -> Tensor:
        if len(y_true.shape) == len(y_pred.shape) - 1 and y_pred.shape[-1] == 1:
            y_true = ops.expand_dims(y_true, -1)
        return self.loss(y_true, y_pred)

    def get_config(self) -> dict[str, Any]:
        return {"loss": keras.saving.serialize_keras_object(self.loss)}

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Any:
        return keras.saving.deserialize_keras_object(config["loss"])


def _loss_of_base_rates(loss: keras.losses.Loss, probabilities: Tensor, weight: Tensor) -> Tensor:
    """Keras's own `label_smoothing` pulls towards equal shares, which inflates a rare class."""
    base_rates = ops.stop_gradient(ops.mean(probabilities, axis=0) + ops.zeros_like(probabilities))
    if not isinstance(loss, keras.losses.BinaryCrossentropy):
        loss = keras.losses.CategoricalCrossentropy()
    return loss(base_rates, probabilities, weight)
