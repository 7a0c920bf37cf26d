"""Users' metrics: what they are fed, what they are called, and which way they improve."""

import re
from collections.abc import Iterable
from typing import Any

import keras
from keras import ops

from keras_numembed import internals
from keras_numembed.arguments import check_choice
from keras_numembed.data.rows import flatten
from keras_numembed.layers.base.layer import Tensor, register
from keras_numembed.tabular.heads.output import Output
from keras_numembed.tabular.heads.readout import MEAN_WEIGHTS


@register
class OnPredictions(keras.metrics.Metric):
    """Feeds a metric with probabilities in place of logits, or with the mean of quantiles.

    Args:
        metric: The metric, whose name it takes.
        link: `"sigmoid"`, `"softmax"` or `"mean"`.
    """

    def __init__(self, metric: Any, link: str, **kwargs: Any) -> None:
        metric = keras.metrics.get(metric)
        super().__init__(**{"name": metric.name, **kwargs})
        self.metric, self.link = metric, link
        internals.copy_direction(metric, self)

    @classmethod
    def wrap(cls, given: Any, link: str) -> Any:
        """Returns the metric for a name, a function or a metric. One made for logits stays."""
        if isinstance(given, cls):
            return given
        metric = as_metric(given, link)
        config = metric.get_config()
        threshold = config.get("threshold", config.get("thresholds"))
        is_at_zero = isinstance(threshold, int | float) and threshold < 1e-6
        if link != "mean" and (internals.takes_logits(metric) or is_at_zero):
            return metric
        return cls(metric, link, name=given if isinstance(given, str) else metric.name)

    def update_state(self, y_true: Tensor, y_pred: Tensor, sample_weight: Tensor = None) -> None:
        if self.link == "mean":
            y_pred = ops.sum(
                ops.multiply(y_pred, MEAN_WEIGHTS.astype("float32")), -1, keepdims=True
            )
        else:
            y_pred = getattr(ops, self.link)(ops.cast(y_pred, "float32"))
        self.metric.update_state(y_true, y_pred, sample_weight=sample_weight)

    def reset_state(self) -> None:
        self.metric.reset_state()

    def result(self) -> Tensor:
        return self.metric.result()

    def get_config(self) -> dict[str, Any]:
        metric = keras.metrics.serialize(self.metric)
        return {**super().get_config(), "metric": metric, "link": self.link}


def as_metric(given: Any, link: str | None = None) -> keras.metrics.Metric:
    """Returns the object for a name or a function, as `compile` would for this `link`."""
    if isinstance(given, str) and given in ("acc", "crossentropy", "ce"):
        kind = "sparse_categorical" if link == "softmax" else "binary"
        given = f"{kind}_{'accuracy' if given == 'acc' else 'crossentropy'}"
    metric = keras.metrics.get(given)
    if isinstance(metric, keras.metrics.Metric):
        return metric
    return keras.metrics.MeanMetricWrapper(metric, name=metric.__name__)


def score_name(output: Output) -> str:
    """Returns the name of the paper's score for an output."""
    return "rmse" if output.task == "regression" else "accuracy"


def make_metrics(output: Output, given: Iterable[Any]) -> list[Any]:
    """Returns the paper's score, and then the user's metrics, each fed with predictions."""
    name, metrics = score_name(output), keras.metrics
    given = [one for one in given if name_of(one) != name]
    if output.target_form == "unchecked":
        return given
    if output.task == "regression":
        score = metrics.RootMeanSquaredError(name)
    elif output.task != "multiclass":  # Keras refuses a threshold of 0.
        score = metrics.BinaryAccuracy(name, threshold=1e-30 if output.gives_logits else 0.5)
    elif output.target_form == "one-hot":
        score = metrics.CategoricalAccuracy(name)
    else:
        score = metrics.SparseCategoricalAccuracy(name)
    if output.has_quantiles:
        return [OnPredictions.wrap(one, "mean") for one in (score, *given)]
    if output.gives_logits:
        link = "softmax" if output.task == "multiclass" else "sigmoid"
        given = [OnPredictions.wrap(one, link) for one in given]
    return [score, *given]


def name_of(given: Any) -> str:
    """Returns what Keras calls a metric or a loss: a name, an object or a function."""
    if isinstance(given, keras.metrics.Metric | keras.losses.Loss):
        return given.name
    return given if isinstance(given, str) else getattr(given, "__name__", type(given).__name__)


def find_name(monitor: str, names: Iterable[str]) -> str | None:
    """Returns the one name that `monitor` means. Keras numbers a metric made a second time."""
    names = list(names)
    found = [name for name in names if re.sub(r"_\d+$", "", name.lower()) == monitor.lower()]
    return monitor if monitor in names else found[0] if len(found) == 1 else None


def direction_of(monitor: str, mode: str | None, metrics: Any, argument: str = "mode") -> str:
    """Returns `"min"` or `"max"`: the given `mode`, or else the way that Keras knows."""
    if mode is not None:
        return check_choice(argument, mode, ("min", "max"))
    if monitor.endswith("loss"):
        return "min"
    for metric in flatten(metrics):
        # A monitor may start with "val_" and an output's name. Keras numbers repeated names.
        name = re.escape(re.sub(r"_\d+$", "", name_of(metric)))
        is_meant = re.fullmatch(rf"(.+_)?{name}(_\d+)?", monitor, re.IGNORECASE)
        if is_meant and (own := internals.direction_of_metric(as_metric(metric))):
            return "max" if own == "up" else "min"
    raise ValueError(f"`{argument}` must say which way {monitor!r} improves: 'min' or 'max'.")
