"""What the end of a model says about its task."""

from typing import Any

import keras
from keras import layers

from keras_numembed.arguments import TASKS, check_choice
from keras_numembed.layers.blocks.member_mean import MemberMean
from keras_numembed.layers.target_scaling import TargetScaling

_SAME_VALUES = (layers.Dropout, layers.Flatten, layers.Identity, layers.Reshape)
_SAME_KIND = (*_SAME_VALUES, layers.Average, MemberMean)
_TASKS = {"sigmoid": "binary", "softmax": "multiclass"}


def output_activation(model: keras.Model) -> str | None:
    """Returns `"sigmoid"`, `"softmax"` or `"linear"`, or None if the model does not show which."""
    last = _last_operation(model)
    # A layer with an activation, or else an operation such as `keras.ops.sigmoid`.
    name = getattr(getattr(last, "activation", type(last)), "__name__", "").lower()
    return name if name in (*_TASKS, "linear") else None


def task_of(model: keras.Model, task: str | None = None) -> str | None:
    """Returns the task that was given or that the model's end implies. They must agree."""
    check_choice("task", task, (*TASKS, None))
    if isinstance(_last_operation(model), TargetScaling):
        if task not in (None, "regression"):
            raise ValueError(f"The model was built for regression. Received: task={task!r}")
        return "regression"
    return task or _TASKS.get(output_activation(model) or "")


def closing_mean(model: keras.Model) -> MemberMean | None:
    """Returns the layer that averages TabM's members, if the model's output is that mean."""
    last = _last_operation(model, _SAME_VALUES)
    return last if isinstance(last, MemberMean) else None


def _last_operation(operation: Any, skipped: Any = _SAME_KIND) -> Any:
    """Looks through nested models and the skipped layers. A subclassed model shows nothing."""
    if isinstance(operation, keras.Sequential):
        shown = [layer for layer in operation.layers if not isinstance(layer, skipped)]
        return _last_operation(shown[-1], skipped) if shown else None
    if not isinstance(operation, keras.Model) or not getattr(operation, "outputs", None):
        return operation
    tensor = operation.outputs[0]
    while True:  # Keras has no public way to ask what made a tensor.
        operation, node, _ = tensor._keras_history
        if not isinstance(operation, skipped):
            return _last_operation(operation, skipped)
        tensor = operation._inbound_nodes[node].input_tensors[0]
