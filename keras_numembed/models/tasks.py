"""Deciding what one output of a model predicts."""

from typing import Any

import numpy as np

from keras_numembed.arguments import TASKS, check_choice
from keras_numembed.data.targets import infer_task, is_indicator, is_one_hot
from keras_numembed.models import keras_losses
from keras_numembed.tabular.heads.output import Output


def decide_task(
    output: Output,
    given: str | None = None,
    *,
    loss: Any = None,
    y: np.ndarray | None = None,
    says_classes: bool = False,
) -> str | None:
    """Returns one of `TASKS`, or None if nothing shows it.

    The first of these that shows a task decides: the `given` one, the output's last layers, the
    loss, the schema's target, and the values of y.

    Args:
        output: With no shape, it is one that is still to be built.
        given, loss, y: What the user has passed, if anything.
        says_classes: Whether the user has passed an argument that is only for classes.
    """
    check_choice("task", given, (*TASKS, None))
    if output.task == "regression" and given not in (None, "regression"):
        raise ValueError(f"The model was built for regression. Received: task={given!r}")
    task = (
        given
        or output.task
        or _by_activation(output, y)
        or _by_loss(loss)
        or (output.target.task if output.target else None)
        or _by_values(output, y, loss, says_classes)
    )
    if task in (None, "regression") or not output.shape:
        return task
    if output.units == 1:
        return "binary"
    return _for_several_units(output, y) if task == "binary" else task


def _by_activation(output: Output, y: np.ndarray | None) -> str | None:
    is_number = output.target is not None and output.target.task == "regression"
    if is_number and (y is None or not is_indicator(y)):
        return None  # Such as a rate, behind a sigmoid.
    return {"sigmoid": "binary", "softmax": "multiclass"}.get(output.link or "")


def _by_loss(loss: Any) -> str | None:
    """A loss that the user wrote says nothing."""
    if (form := keras_losses.class_form(loss)) not in (None, "distribution"):
        return "binary" if form == "binary" else "multiclass"
    is_known = loss is not None and (isinstance(loss, str) or keras_losses.is_keras_own(loss))
    return "regression" if is_known else None


def _by_values(output: Output, y: np.ndarray | None, loss: Any, says_classes: bool) -> str | None:
    if y is None:
        return None
    if loss is not None:
        if not (says_classes or _can_only_be_classes(output, y)):
            return "regression"
        return "multiclass" if y.size == len(y) or is_one_hot(y) else "multilabel"
    task = infer_task(y[:, 0] if y.shape[1:] == (1,) else y)
    if output.units == 1 and y.dtype.kind in "iuf" and not (task == "binary" and is_indicator(y)):
        task = "regression"
    return task


def _can_only_be_classes(output: Output, y: np.ndarray) -> bool:
    """Tells whether y is one-hot, or codes for several linear units."""
    if output.link != "linear" or len(output.shape) != 1 or output.units == 1:
        return False
    return is_one_hot(y) or (y.size == len(y) and bool(np.isin(y, range(output.units)).all()))


def _for_several_units(output: Output, y: np.ndarray | None) -> str:
    """Each unit of a binary task is a label of its own, unless a row has just one class."""
    if y is None:
        has_one = output.target is not None and output.target.has_classes
    else:
        has_one = y.size == len(y) or (output.link != "sigmoid" and is_one_hot(y))
    return "multiclass" if has_one or output.link == "softmax" else "multilabel"
