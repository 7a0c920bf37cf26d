"""What one output of a model means, and the base of the layers that declare it."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import keras
from keras import layers

from keras_numembed.data.targets import Target
from keras_numembed.layers.base.layer import BaseLayer

SAME_VALUES = (layers.Dropout, layers.Flatten, layers.Identity, layers.Reshape)
"""The layers that pass a prediction on as it is."""
_ACTIVATIONS = {
    "sigmoid": (keras.activations.sigmoid, keras.ops.sigmoid),
    "softmax": (keras.activations.softmax, keras.ops.softmax),
    "linear": (keras.activations.linear,),
}


@dataclass(frozen=True)
class Output:
    """One output of a model.

    A builder asks for one, the model's last layers declare it, and `train` fills in the rest.

    Attributes:
        name: None for a model's only output, unless that is in a dict.
        shape: Without the batch axis.
        task: One of `TASKS`, if it is known.
        link: What was applied last: "sigmoid", "softmax", "linear", or None if that is unknown.
        loss: A key of `LOSSES`, any Keras loss, or None for the paper's.
        target_form: How the loss takes y. "plain" is numbers or class codes, "one-hot" a column
            for each class, and "unchecked" whatever the user gave.
        is_in_dict: Whether the model returns its outputs in a dict.
        target: What the model's schema knows of this output's y.
        readout: The `Readout` that turns the graph's values into predictions.
        members: The `MemberMean` whose mean this is.
        target_layers: Each `TargetLayer` that adapts on this output's target.
    """

    name: str | None = None
    shape: tuple[int, ...] = (1,)
    task: str | None = None
    link: str | None = None
    loss: Any = None
    tweedie_power: float = 1.5
    target_form: str = "plain"
    is_in_dict: bool = False
    target: Target | None = None
    readout: Any = None
    members: Any = None
    target_layers: tuple[Any, ...] = ()

    @property
    def units(self) -> int:
        """The length of the last axis."""
        return self.shape[-1]

    @property
    def has_classes(self) -> bool:
        """Whether each row has one class."""
        return self.task in ("binary", "multiclass")

    @property
    def gives_logits(self) -> bool:
        """Whether the values are logits and not probabilities."""
        return self.task != "regression" and self.link == "linear"

    @property
    def has_quantiles(self) -> bool:
        """Whether the values are one target's quantiles."""
        return self.readout is not None and self.readout.has_quantiles

    def after(self, link: str | None) -> Output:
        """Returns the output of a function of these values: only its name and shape carry over."""
        return Output(self.name, self.shape, link=link, is_in_dict=self.is_in_dict)

    def as_regression(self, loss: str, tweedie_power: float = 1.5) -> Output:
        """Returns the output of a layer that brings these values to a target's units."""
        return replace(self.after(None), task="regression", loss=loss, tweedie_power=tweedie_power)


class OutputLayer(BaseLayer):
    """A layer that can end a model, and says what its values then mean."""

    def _describe_output(self, before: Output) -> Output:
        """Returns the meaning of its output, given that of its input."""
        raise NotImplementedError


def link_of(activation: Any) -> str | None:
    """Returns the `link` of an output that ends in this activation."""
    return next((link for link, known in _ACTIVATIONS.items() if activation in known), None)
