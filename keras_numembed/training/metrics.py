"""Users' metrics: what they are fed, what they are called, and which way they improve."""

import re
from collections.abc import Iterable
from typing import Any

import keras
from keras import ops

from keras_numembed.arguments import check_choice
from keras_numembed.layers.base import Tensor, register
from keras_numembed.layers.blocks.readout import MEAN_WEIGHTS

_FALLING = {"loss", "error", "crossentropy", "entropy", "deviance", "poisson", "hinge", "logcosh"}
_FALLING |= {"logloss", "mse", "rmse", "mae", "mape", "smape", "msle", "rmsle"}
_RISING = {"acc", "accuracy", "auc", "auroc", "auprc", "prauc", "precision", "recall", "r2", "f1"}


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
        self._direction = getattr(metric, "_direction", None)

    @classmethod
    def wrap(cls, given: Any, link: str) -> Any:
        """Returns the metric for a name, a function or a metric. One made for logits stays."""
        if isinstance(given, str) and given in ("acc", "crossentropy", "ce"):  # Keras picks these.
            kind = "sparse_categorical" if link == "softmax" else "binary"
            metric = keras.metrics.get(f"{kind}_{'accuracy' if given == 'acc' else 'crossentropy'}")
        else:
            metric = keras.metrics.get(given)
        if not isinstance(metric, keras.metrics.Metric):
            metric = keras.metrics.MeanMetricWrapper(metric, name=metric.__name__)
        config = metric.get_config()
        threshold = config.get("threshold", config.get("thresholds"))
        is_at_zero = isinstance(threshold, int | float) and threshold < 1e-6
        takes_logits = getattr(metric, "_from_logits", False) or config.get("from_logits")
        if link != "mean" and (takes_logits or is_at_zero):
            return metric
        return cls(metric, link, name=given if isinstance(given, str) else metric.name)

    def update_state(self, y_true: Tensor, y_pred: Tensor, sample_weight: Tensor = None) -> None:
        if self.link == "mean":
            y_pred = ops.matmul(y_pred, MEAN_WEIGHTS[:, None].astype("float32"))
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


def loss_name(loss: Any) -> str:
    """Returns the name of a loss in any form, in lower case with underscores."""
    name = loss if isinstance(loss, str) else getattr(loss, "__name__", type(loss).__name__)
    return re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=KL)(?=D)", "_", name).lower()


def find_name(monitor: str, names: Iterable[str]) -> str | None:
    """Returns the one name that `monitor` means. Keras numbers a metric made a second time."""
    names = list(names)
    found = [name for name in names if re.sub(r"_\d+$", "", name.lower()) == monitor.lower()]
    return monitor if monitor in names else found[0] if len(found) == 1 else None


def direction_of(monitor: str, mode: str | None, metrics: Any = (), argument: str = "mode") -> str:
    """Returns `"min"` or `"max"`: which way a metric says it improves, or its whole words do."""
    if mode is not None:
        return check_choice(argument, mode, ("min", "max"))
    by_name = {
        m.name: m for m in keras.tree.flatten(metrics) if isinstance(m, keras.metrics.Metric)
    }
    metric = by_name.get(find_name(monitor.removeprefix("val_"), by_name))
    if own := getattr(metric, "_direction", None):
        return "max" if own == "up" else "min"
    words = set(re.split(r"[^a-z0-9]+", loss_name(monitor)))
    if words & (_FALLING | _RISING):
        return "min" if words & _FALLING else "max"
    raise ValueError(f"`{argument}` must say which way {monitor!r} improves: 'min' or 'max'.")
