"""The score that a search compares."""

import re
from typing import Any

import keras
import keras_tuner
import numpy as np

from keras_numembed.training.problem import Problem, score_name
from keras_numembed.training.protocol import direction_of

# By default, Keras's AUC is coarser than the gaps between good trials, and its F1 score takes a
# single probability for a certain 1.
_BY_NAME = {
    "auc": {"class_name": "AUC", "config": {"num_thresholds": 10_000}},
    "f1_score": {"class_name": "F1Score", "config": {"threshold": 0.5, "average": "macro"}},
}


class Score:
    """A validation metric: the task's own, the loss, or any Keras metric."""

    def __init__(self, problem: Problem, metric: Any, direction: str | None) -> None:
        self.config = None
        if metric is None or metric == score_name(problem.task):
            self.name = score_name(problem.task)
        elif metric in ("loss", "log_loss") and problem.task != "regression":
            self.name = "loss"
        else:
            found = _find_metric(problem, metric)
            # Keras numbers repeated names, which would make a rerun look like another search.
            name = metric.lower() if isinstance(metric, str) else found.name
            self.name = re.sub(r"_\d+$", "", name)
            self.kind, self.config = type(found), {**found.get_config(), "name": self.name}
        monitor = f"val_{self.name}"
        self.objective = keras_tuner.Objective(
            monitor, direction_of(monitor, direction, argument="direction")
        )

    def extra_metrics(self) -> list[keras.metrics.Metric]:
        """Returns a new copy of the metric, unless `train` reports it anyway."""
        return [] if self.config is None else [self.kind.from_config(dict(self.config))]


def _find_metric(problem: Problem, metric: Any) -> keras.metrics.Metric:
    """Returns the metric, if it can score the task's labels and predictions."""
    refusal = (
        f"`metric` must be a Keras metric that suits task={problem.task!r}, or its name, or, for "
        f"classes, 'loss'. Received: metric={metric!r}"
    )
    predictions = np.full((3, problem.units), 0.5, "float32")
    labels = np.zeros(3 if problem.task == "multiclass" else predictions.shape, "float32")
    try:
        found = keras.metrics.get(_BY_NAME.get(str(metric).lower(), metric))
        if not isinstance(found, keras.metrics.Metric):
            found = keras.metrics.MeanMetricWrapper(found, name=found.__name__)
        type(found).from_config(found.get_config()).update_state(labels, predictions)
    except Exception as error:  # Each backend has its own error for shapes that do not fit.
        raise ValueError(refusal) from error
    if problem.task == "regression" and re.search("accuracy|auc|precision|recall|f1", found.name):
        raise ValueError(refusal)
    return found
