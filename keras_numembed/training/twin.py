"""The model that `fit` sees, where training differs from prediction."""

from collections.abc import Mapping
from typing import Any

import keras
from keras import ops

from keras_numembed.layers.base import Tensor
from keras_numembed.models.outputs import members_of, output_tensors, replay_without


class TrainingTwin(keras.Model):
    """Shares a model's weights. In training, its outputs are the members, each with its own loss,
    and it takes cross-fitted target encodings as inputs. Otherwise it is the model.

    Args:
        model: The user's model.
        replaced: The layers of its graph whose outputs a training batch supplies.
    """

    def __init__(self, model: keras.Model, replaced: list[Any]) -> None:
        super().__init__(name=f"{model.name}_in_training", autocast=False)
        self.model = model  # First, so that the optimizer gets the weights in the model's order.
        inputs, outputs = (
            replay_without(model, replaced) if replaced else (model.inputs, model.outputs)
        )
        outputs = [one if (members := members_of(one)) is None else members for one in outputs]
        self.members = keras.Model(inputs, outputs)
        self.built = True

    @classmethod
    def of(cls, model: keras.Model, replaced: list[Any]) -> keras.Model:
        """Returns the twin, or the model itself if it needs none."""
        tensors = (output_tensors(model) or {}).values()
        has_members = any(members_of(tensor) is not None for tensor in tensors)
        return cls(model, replaced) if has_members or replaced else model

    @property
    def stop_training(self) -> bool:
        return self.model.stop_training

    @stop_training.setter
    def stop_training(self, value: bool) -> None:
        self.model.stop_training = value

    @property
    def history(self) -> Any:
        return getattr(self.model, "history", None)

    def call(self, inputs: Mapping[str, Any], training: bool = False) -> Any:
        if not training:
            return self.model(inputs["x"], training=False)
        flat = [*keras.tree.flatten(inputs["x"]), *inputs.get("replaced", ())]
        outputs = keras.tree.flatten(self.members(flat, training=True))
        is_alone = isinstance(self.model, keras.Sequential)
        return outputs[0] if is_alone else keras.tree.pack_sequence_as(self.model.output, outputs)

    def compute_loss(
        self, x: Any, y: Any, y_pred: Any, sample_weight: Any = None, training: bool = True
    ) -> Tensor:
        """Makes a row of each member's prediction, so that any loss can score it."""

        def repeated(value: Tensor, output: Tensor) -> Tensor:
            if len(output.shape) == len(value.shape) == 3 or len(output.shape) != 3:
                return value
            return ops.take(
                value, ops.arange(ops.shape(value)[0] * output.shape[1]) // output.shape[1], 0
            )

        if training:
            y = keras.tree.map_structure(repeated, y, y_pred)
            if sample_weight is not None:
                sample_weight = keras.tree.map_structure(repeated, sample_weight, y_pred)
            y_pred = self._for_members(lambda one: ops.reshape(one, (-1, one.shape[-1])), y_pred)
        return super().compute_loss(x, y, y_pred, sample_weight, training)

    def compute_metrics(self, x: Any, y: Any, y_pred: Any, sample_weight: Any = None) -> Any:
        y_pred = self._for_members(lambda one: ops.mean(one, axis=1), y_pred)
        return super().compute_metrics(x, y, y_pred, sample_weight)

    def _for_members(self, function: Any, outputs: Any) -> Any:
        pairs = zip(keras.tree.flatten(outputs), self.model.outputs, strict=True)
        flat = [function(one) if len(one.shape) > len(own.shape) else one for one, own in pairs]
        return keras.tree.pack_sequence_as(outputs, flat)
