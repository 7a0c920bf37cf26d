"""Refusing a target that an output cannot give. Keras's losses take any numbers in silence."""

import keras
import numpy as np

from keras_numembed.backends import copy_to_numpy
from keras_numembed.models.encoding import target_label
from keras_numembed.models.keras_losses import class_form, error_of
from keras_numembed.models.outputs import compiled_loss
from keras_numembed.tabular.heads.output import Output

_MAX_UNSCALED = 1000


def check_target(model: keras.Model, output: Output, y: np.ndarray | None, is_new: bool) -> None:
    """Raises if the model could learn nothing from y. `is_new` says that it has not trained."""
    if y is None or y.dtype.kind not in "biuf" or len(output.shape) != 1:
        return
    loss, name = compiled_loss(model, output), target_label(output.name)
    if output.link in ("sigmoid", "softmax") and (loss is None or _takes_probabilities(loss)):
        options = loss.get_config() if isinstance(loss, keras.losses.Loss) else {}
        _check_labels(output, y, name, options.get("ignore_class"))
    is_unscaled = is_new and output.link == "linear" and not output.target_layers
    if not is_unscaled or not error_of(loss):
        return
    last_bias = max((np.abs(copy_to_numpy(one)).max() for one in model.weights[-1:]), default=0)
    if (size := np.mean(np.abs(y))) > _MAX_UNSCALED + last_bias:
        raise ValueError(
            f"`{name}` is too large for a network to reach from its initial weights. End the model "
            f"with `TargetScaling()`, which learns any units. Received: a mean size of {size:.3g}"
        )


def _takes_probabilities(loss: object) -> bool:
    return class_form(loss) not in (None, "signs")


def _check_labels(output: Output, y: np.ndarray, name: str, ignored: int | None) -> None:
    if output.link == "softmax" and y.size == len(y):
        wrong = y[~np.isin(y, np.arange(output.units)) & (y != ignored)]
        rule = f"class codes from 0 to {output.units - 1}"
    elif y.size == len(y) * output.units:
        wrong, rule = y[(y < 0) | (y > 1)], "0 and 1"
    else:
        return
    if wrong.size:
        raise ValueError(
            f"For a {output.link} output, `{name}` must hold {rule}. `TableModel.wrap(model)` "
            f"takes any labels, if `Schema.infer` was given them. Received: {wrong[0]:g}"
        )
