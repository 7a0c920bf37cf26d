"""One output's part in training: its task and loss, and the form in which it takes y."""

from dataclasses import replace
from typing import Any

import keras
import numpy as np

from keras_numembed.data.diagnostics import loses_precision
from keras_numembed.data.targets import is_indicator, is_one_hot
from keras_numembed.exceptions import TargetWarning, warn
from keras_numembed.models import keras_losses
from keras_numembed.models.losses import DEFAULT_LOSS, LOSSES, check_domain
from keras_numembed.models.tasks import decide_task
from keras_numembed.tabular.heads.output import Output


def settle_output(
    output: Output,
    y: np.ndarray | None,
    *,
    task: str | None = None,
    loss: Any = None,
    from_logits: bool | None = None,
    has_class_weight: bool = False,
) -> Output:
    """Fills in an output's task, loss and link: as given, else by the model, else by y."""
    loss = _choose_loss(output, loss)
    is_keras_loss = loss is not None and not isinstance(loss, str)
    if len(output.shape) != 1 and not is_keras_loss:
        raise ValueError(
            "`train` needs each output to have shape (rows, outputs), or else a Keras `loss`. "
            f"Received: {(None, *output.shape)}"
        )
    says_classes = from_logits is not None or has_class_weight
    task = decide_task(output, task, loss=loss, y=y, says_classes=says_classes) or "regression"
    link = output.link
    if task != "regression":
        if isinstance(loss, str):
            raise ValueError(
                f"loss={loss!r} is for regression: give it to the builder too. "
                f"Received: task={task!r}"
            )
        link = _link_of_classes(output, task, loss, from_logits)
    output = replace(output, task=task, loss=loss, link=link)
    return replace(output, target_form=_form_for_keras(output, y)) if is_keras_loss else output


def own_loss_name(output: Output) -> str | None:
    """Returns the key in `LOSSES` of a settled output's loss, if it has one."""
    if output.loss is None and output.task == "regression":
        return DEFAULT_LOSS
    return output.loss if isinstance(output.loss, str) else None


def check_target(output: Output, y: np.ndarray, name: str) -> np.ndarray:
    """Returns a target in the shape that the loss takes, or refuses it."""
    y = y[:, None] if y.ndim == 1 else y
    is_checked = output.target_form != "unchecked"
    if output.has_classes and is_checked:
        return _check_classes(output, y, name)
    width = 1 if output.has_quantiles else output.units
    if y.dtype.kind not in "biuf" or (is_checked and y.shape[1:] != (width,)):
        raise ValueError(
            f"For {output.task}, `{name}` must hold {width} number(s) a row, as the "
            f"model gives. Received: shape {y.shape} and dtype {y.dtype}"
        )
    if output.task == "multilabel" and output.loss is None and not is_indicator(y):
        raise ValueError(
            f"For task='multilabel', `{name}` must hold only 0 and 1. "
            f"Received: {y[(y != 0) & (y != 1)][0]:g}"
        )
    loss = "poisson" if keras_losses.is_poisson(output.loss) else own_loss_name(output)
    if loss is not None:
        check_domain(loss, output.tweedie_power, y, name)
    if output.readout is None and any(map(loses_precision, y.reshape(len(y), -1).T[:64])):
        warn(
            f"The target `{name}` holds values that float32, in which Keras computes, cannot tell "
            "apart. Subtract an offset or rescale it, or use squared error with a `Schema`.",
            TargetWarning,
        )
    return y


def class_codes(y: np.ndarray) -> np.ndarray:
    """Returns each row's class, from a checked target."""
    return y.argmax(axis=1) if y.size > len(y) else y.ravel().astype(np.intp)


def _choose_loss(output: Output, given: Any) -> Any:
    """Returns the loss that was given, or else the head's own, if the head can serve it."""
    built_for = output.loss
    if given is None:
        return None if built_for == DEFAULT_LOSS else built_for
    is_ours = isinstance(given, str) and given in LOSSES
    link = LOSSES[given].link if is_ours else None
    own_link = LOSSES[built_for].link if built_for else None
    if given == "poisson" and own_link not in ("log", "quantiles"):
        return keras.losses.Poisson()
    needs_head = link == "quantiles" or (link == "log" and built_for)
    if link != own_link and (needs_head or own_link == "quantiles"):
        raise ValueError(
            f"The model's head was not made for this loss: give `loss=` to its builder. "
            f"Received: loss={given!r}"
        )
    try:
        return given if is_ours else keras.losses.get(given)
    except (ValueError, TypeError):
        raise ValueError(
            f"`loss` must be a Keras loss, its name, or one of {list(LOSSES)}. "
            f"Received: loss={given!r}"
        ) from None


def _link_of_classes(output: Output, task: str, loss: Any, from_logits: bool | None) -> str:
    if from_logits is None:
        from_logits = getattr(loss, "from_logits", None)  # Keras's name for it, on any loss.
    if from_logits is None and output.link is None:
        raise ValueError(
            "The end of the model does not show whether it gives logits or probabilities. "
            "Pass `from_logits=True` or `False`, or `task='regression'`."
        )
    if from_logits or (from_logits is None and output.link == "linear"):
        return "linear"
    return "softmax" if task == "multiclass" else "sigmoid"


def _form_for_keras(output: Output, y: np.ndarray | None) -> str:
    if len(output.shape) != 1:
        return "unchecked"
    width = None if y is None else y.size // len(y)
    if output.task == "multiclass":
        form = keras_losses.class_form(output.loss)
        wants_columns = form in ("one-hot", "distribution") or width == output.units
        return "one-hot" if wants_columns and form != "codes" else "plain"
    has_other_labels = output.task == "binary" and y is not None and not is_indicator(y)
    return "unchecked" if has_other_labels or width not in (None, output.units) else "plain"


def _check_classes(output: Output, y: np.ndarray, name: str) -> np.ndarray:
    classes, is_numeric = max(output.units, 2), y.dtype.kind in "biuf"
    if y.shape[1:] == (classes,) and is_one_hot(y):
        y = y.argmax(axis=1)[:, None]
    elif y.shape[1:] == (classes,) and is_numeric and output.target_form == "one-hot":
        return y
    bad = y[~np.isin(y, np.arange(classes))] if is_numeric else y.ravel()
    if y.shape[1:] != (1,) or bad.size:
        received = repr(bad[:1].tolist()[0]) if bad.size else f"shape {y.shape}"
        raise ValueError(
            f"For task={output.task!r}, `{name}` must hold class codes from 0 to {classes - 1}; "
            f"a model built from a `Schema` that saw y takes any labels. Received: {received}"
        )
    return y.astype(np.float32) if output.task == "binary" else y[:, 0].astype(np.int32)
