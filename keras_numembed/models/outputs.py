"""What a model's last layer says about its task."""

import keras

from keras_numembed.arguments import TASKS, check_choice
from keras_numembed.layers.target_scaling import TargetScaling


def output_activation(model: keras.Model) -> str | None:
    """Returns `"sigmoid"` or `"softmax"` if the model ends in one, and so gives probabilities."""
    layer = _last_layer(model)
    if isinstance(layer, keras.layers.Softmax):
        return "softmax"
    name = getattr(getattr(layer, "activation", None), "__name__", None)
    return name if name in ("sigmoid", "softmax") else None


def task_of(model: keras.Model, task: str | None = None) -> str | None:
    """Returns the task that was given or that the model's end implies. They must agree."""
    check_choice("task", task, (*TASKS, None))
    if isinstance(_last_layer(model), TargetScaling):
        if task not in (None, "regression"):
            raise ValueError(f"The model was built for regression. Received: task={task!r}")
        return "regression"
    return task or {"sigmoid": "binary", "softmax": "multiclass"}.get(
        output_activation(model) or ""
    )


def _last_layer(layer: keras.layers.Layer) -> keras.layers.Layer:
    """Looks through nested models and the mean of an ensemble."""
    while isinstance(layer, keras.Model) and layer.layers:
        layer = [inner for inner in layer.layers if type(inner) is not keras.layers.Average][-1]
    return layer
