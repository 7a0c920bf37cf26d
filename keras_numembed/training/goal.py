"""What one output is trained for: its task, its loss, its score and the form of its target."""

from dataclasses import dataclass, replace
from typing import Any

import keras
import numpy as np

from keras_numembed.binning.scaling import moments
from keras_numembed.data.arrays import read_features
from keras_numembed.data.targets import infer_task, is_indicator, is_one_hot, warn_if_like_classes
from keras_numembed.models.losses import DEFAULT_LOSS, LOSSES, TargetLoss, check_domain
from keras_numembed.models.outputs import OutputEnd
from keras_numembed.training.metrics import OnPredictions, loss_name
from keras_numembed.training.standardized_error import StandardizedSquaredError

_LOSSES_OF_CLASSES = ("crossentropy", "hinge", "bce", "cce")


def score_name(task: str) -> str:
    """Returns the name of the paper's score for a task."""
    return "rmse" if task == "regression" else "accuracy"


@dataclass(frozen=True)
class Goal:
    """One output's part of the objective."""

    task: str
    units: int
    end: OutputEnd
    from_logits: bool = False
    loss: Any = None
    """A name in `LOSSES`, any Keras loss, or None for the paper's."""
    form: str = "plain"
    """How a Keras loss takes y: "plain" as ours do, "dense" for a column a class, or "free"."""

    @classmethod
    def infer(
        cls, end: OutputEnd, shape: Any, y: Any, task: Any, loss: Any, from_logits: bool | None
    ) -> "Goal":
        """Takes the task that was given, else the one that the model implies, else y's."""
        loss, units = _choose_loss(end, loss), shape[-1]
        is_keras = loss is not None and not isinstance(loss, str)
        if len(shape) != 2 and not is_keras:
            raise ValueError(
                "`train` needs each output to have shape (rows, outputs), or else a Keras `loss`. "
                f"Received: {tuple(shape)}"
            )
        is_for_numbers = loss is not None and not any(
            w in loss_name(loss) for w in _LOSSES_OF_CLASSES
        )
        task = end.task(task) or ("regression" if is_for_numbers else _infer_task(y, units, loss))
        if task != "regression":
            if isinstance(loss, str):
                raise ValueError(
                    f"loss={loss!r} is for regression: give it to the builder too. "
                    f"Received: task={task!r}"
                )
            task = _task_of_classes(task, units, end.activation, y)
        if from_logits is None:
            from_logits = getattr(loss, "from_logits", None)
        if task != "regression" and from_logits is None and end.activation is None:
            raise ValueError(
                "The end of the model does not show whether it gives logits or probabilities. "
                "Pass `from_logits=True` or `False`, or `task='regression'`."
            )
        is_linear = end.activation == "linear" if from_logits is None else from_logits
        goal = cls(task, units, end, task != "regression" and is_linear, loss)
        return replace(goal, form=goal._form_for_keras(y, len(shape))) if is_keras else goal

    @property
    def kind(self) -> str | None:
        """The loss's name in `LOSSES`, if it has one."""
        if self.loss is None and self.task == "regression":
            return DEFAULT_LOSS
        return self.loss if isinstance(self.loss, str) else None

    def check(self, y: np.ndarray, name: str) -> np.ndarray:
        """Returns a target in the shape that the loss takes, or refuses it."""
        y = y[:, None] if y.ndim == 1 else y
        if self.task in ("binary", "multiclass") and self.form != "free":
            return self._check_classes(y, name)
        width = 1 if self.end.has_quantiles else self.units
        if y.dtype.kind not in "biuf" or (y.shape[1:] != (width,) and self.form != "free"):
            raise ValueError(
                f"For {self.task}, `{name}` must hold {width} number(s) a row, as the "
                f"model gives. Received: shape {y.shape} and dtype {y.dtype}"
            )
        if self.task == "multilabel" and self.loss is None and not is_indicator(y):
            raise ValueError(
                f"For task='multilabel', `{name}` must hold only 0 and 1. "
                f"Received: {y[(y != 0) & (y != 1)][0]:g}"
            )
        if (kind := self.kind or loss_name(self.loss)) in LOSSES:
            check_domain(kind, self.end.tweedie_power, y, name)
        return y

    def encode(self, y: np.ndarray, name: str) -> np.ndarray:
        """Returns a checked target as the graph predicts it."""
        if self.end.readout is not None:
            return self.end.readout.encode(y)
        if y.ndim > 1:
            return read_features(y, name)
        return np.eye(self.units, dtype=np.float32)[y] if self.form == "dense" else y

    def make_loss(self, y: np.ndarray | None, weight: Any, is_alone: bool) -> Any:
        """Returns the Keras loss. Beside other outputs', its value has no unit."""
        if self.kind is None and self.loss is not None:
            return self.loss
        if self.kind is None:
            is_sparse = self.task == "multiclass"
            losses = keras.losses
            kind = losses.SparseCategoricalCrossentropy if is_sparse else losses.BinaryCrossentropy
            return kind(self.from_logits)
        mean, deviation = ([1.0], [1.0]) if y is None else moments(y, weight)
        if self.loss is None:
            return StandardizedSquaredError(list(deviation))
        return TargetLoss(
            self.kind,
            units=list(mean if LOSSES[self.kind].link == "log" else deviation),
            tweedie_power=self.end.tweedie_power,
            is_standardized=not is_alone,
        )

    def make_metrics(self, given: Any) -> list[Any]:
        """Returns the paper's score, and then the user's metrics, each fed with predictions."""
        name, metrics = score_name(self.task), keras.metrics
        given = [one for one in given if not (isinstance(one, str) and one == name)]
        if self.form == "free":
            return given
        if self.task == "regression":
            score = metrics.RootMeanSquaredError(name)
        elif self.task != "multiclass":  # Keras refuses a threshold of 0.
            score = metrics.BinaryAccuracy(name, threshold=1e-30 if self.from_logits else 0.5)
        elif self.form == "dense":
            score = metrics.CategoricalAccuracy(name)
        else:
            score = metrics.SparseCategoricalAccuracy(name)
        if self.end.has_quantiles:
            return [OnPredictions.wrap(one, "mean") for one in (score, *given)]
        link = "softmax" if self.task == "multiclass" else "sigmoid"
        return [
            score,
            *(OnPredictions.wrap(one, link) if self.from_logits else one for one in given),
        ]

    def _form_for_keras(self, y: np.ndarray | None, rank: int) -> str:
        name, width = loss_name(self.loss), None if y is None else y.size // len(y)
        if rank != 2:
            return "free"
        if self.task == "multiclass":
            is_dense = "categorical" in name or name in ("cce", "kl_divergence", "kld")
            return (
                "dense" if "sparse" not in name and (is_dense or width == self.units) else "plain"
            )
        is_other = self.task == "binary" and y is not None and not is_indicator(y)
        return "free" if is_other or width not in (None, self.units) else "plain"

    def _check_classes(self, y: np.ndarray, name: str) -> np.ndarray:
        classes, is_numeric = max(self.units, 2), y.dtype.kind in "biuf"
        if y.shape[1:] == (classes,) and is_one_hot(y):
            y = y.argmax(axis=1)[:, None]
        elif y.shape[1:] == (classes,) and is_numeric and self.form == "dense":
            return y
        bad = y[~np.isin(y, np.arange(classes))] if is_numeric else y.ravel()
        if y.shape[1:] != (1,) or bad.size:
            received = repr(bad[:1].tolist()[0]) if bad.size else f"shape {y.shape}"
            raise ValueError(
                f"For task={self.task!r}, `{name}` must hold class codes from 0 to {classes - 1}; "
                f"a model built from a `Schema` that saw y takes any labels. Received: {received}"
            )
        return y.astype(np.float32) if self.task == "binary" else y[:, 0].astype(np.int32)


def _choose_loss(end: OutputEnd, given: Any) -> Any:
    """Returns the loss that was given, or else the head's own, if the head can serve it."""
    built_for = end.loss_name
    if given is None:
        return None if built_for == DEFAULT_LOSS else built_for
    is_ours = isinstance(given, str) and given in LOSSES
    link, own_link = LOSSES[given].link if is_ours else None, built_for and LOSSES[built_for].link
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


def _task_of_classes(task: str, units: int, activation: str | None, y: Any) -> str:
    """Several outputs of a binary task are each a label of their own, unless y names one class."""
    if task != "binary" or units == 1:
        return "binary" if units == 1 else task
    names_one = y is not None and (y.size == len(y) or (activation != "sigmoid" and is_one_hot(y)))
    return "multiclass" if names_one or activation == "softmax" else "multilabel"


def _infer_task(y: np.ndarray | None, units: int, loss: Any) -> str:
    if loss is not None:  # It is one for classes.
        return "binary" if "binary" in loss_name(loss) else "multiclass"
    if y is None:
        return "regression"
    target = y[:, 0] if y.shape[1:] == (1,) else y
    task = infer_task(target)
    if target.ndim == 2 and task == "regression" and y.dtype.kind != "f" and is_indicator(y):
        return "multilabel"
    if units == 1 and y.dtype.kind in "iuf" and not (task == "binary" and is_indicator(y)):
        task = "regression"
    if task == "regression":
        warn_if_like_classes(y)
    return task
