"""The score that a search compares."""

from typing import Any

import keras
import keras_tuner

from keras_numembed.training.problem import score_name
from keras_numembed.training.protocol import direction_of

# Keras's 200 thresholds blur the AUC by more than good trials differ.
_FINE_AUC = {"class_name": "AUC", "config": {"num_thresholds": 10_000}}


class Score:
    """A validation metric: the task's own, the loss, or any Keras metric."""

    def __init__(self, task: str, metric: Any, direction: str | None) -> None:
        self.config = None
        if metric is None or metric == score_name(task):
            self.name = score_name(task)
        elif metric in ("loss", "log_loss") and task != "regression":
            self.name = "loss"
        else:
            try:
                found = keras.metrics.get(_FINE_AUC if metric in ("auc", "AUC") else metric)
            except ValueError:
                raise ValueError(
                    f"For task={task!r}, `metric` must be a Keras metric or its name, or, for "
                    f"classes, 'loss'. Received: metric={metric!r}"
                ) from None
            if not isinstance(found, keras.metrics.Metric):
                found = keras.metrics.MeanMetricWrapper(found, name=found.__name__)
            self.name = metric.lower() if isinstance(metric, str) else found.name
            self.kind, self.config = type(found), {**found.get_config(), "name": self.name}
        monitor = f"val_{self.name}"
        self.objective = keras_tuner.Objective(
            monitor, direction_of(monitor, direction, argument="direction")
        )

    def extra_metrics(self) -> list[keras.metrics.Metric]:
        """Returns a new copy of the metric, unless `train` reports it anyway."""
        return [] if self.config is None else [self.kind.from_config(dict(self.config))]
