"""The score that a search compares."""

import re
from typing import Any

import keras
import keras_tuner
import numpy as np

from keras_numembed.tabular.heads.output import Output
from keras_numembed.training.callbacks import History
from keras_numembed.training.compile_plan import CompilePlan
from keras_numembed.training.metrics import as_metric, direction_of, score_name

BEST_EPOCH = "best_epoch"
_TIE_BREAK = 1e-7  # Less than one row in any validation set.
# By default, Keras's AUC is coarser than the gaps between good trials, and its F1 score takes a
# single probability for a certain 1.
_BY_NAME = {
    "auc": {"class_name": "AUC", "config": {"num_thresholds": 10_000}},
    "f1_score": {"class_name": "F1Score", "config": {"threshold": 0.5, "average": "macro"}},
}


class SearchMetric:
    """A validation metric: the task's own, the loss, or any Keras metric.

    Attributes:
        monitor: What picks a trial's best epoch, and its direction. Where accuracy was not asked
            for, that is the loss, which also settles ties between trials.
    """

    def __init__(
        self, plan: CompilePlan, metric: Any, direction: str | None, prefers_loss: bool
    ) -> None:
        self.config, found, output = None, None, plan.only_output
        if metric is None:
            self.name = plan.monitor.removeprefix("val_") if prefers_loss else plan.score
        elif metric == "loss" or (metric == "log_loss" and output and output.task != "regression"):
            self.name = "loss"
        elif output is None:
            raise ValueError(f"With several outputs, `metric` must be 'loss'. Received: {metric!r}")
        elif metric == score_name(output):
            self.name = metric
        else:
            found = _find_metric(output, metric)
            # Keras numbers repeated names, which would make a rerun look like another search.
            name = metric.lower() if isinstance(metric, str) else found.name
            self.name = re.sub(r"_\d+$", "", name)
            self.kind, self.config = type(found), {**found.get_config(), "name": self.name}
        name = f"val_{self.name}"
        direction = direction_of(name, direction, plan.metrics(self.extra_metrics()), "direction")
        self.objective = keras_tuner.Objective(name, direction)
        is_by_loss = metric is None and self.name == "accuracy"
        self.monitor = ("val_loss", "min") if is_by_loss else (name, direction)

    def result_of(self, history: History) -> dict[str, float]:
        """Returns what a trial reports: the scores of the epoch whose weights it has kept."""
        scores = {name: float(values[history.kept]) for name, values in history.history.items()}
        if self.monitor[0] != self.objective.name:
            scores[self.objective.name] -= _TIE_BREAK * scores["val_loss"]
        return scores | {BEST_EPOCH: history.epoch[history.kept] + 1}

    def extra_metrics(self) -> list[keras.metrics.Metric]:
        """Returns a new copy of the metric, unless `train` reports it anyway."""
        return [] if self.config is None else [self.kind.from_config(dict(self.config))]


def _find_metric(output: Output, metric: Any) -> keras.metrics.Metric:
    """Returns the metric, if it can score the task's labels and predictions."""
    refusal = (
        f"`metric` must be a Keras metric that suits task={output.task!r}, or its name, or "
        f"'loss'. Received: metric={metric!r}"
    )
    predictions = np.full((3, 1 if output.has_quantiles else output.units), 0.5, "float32")
    labels = np.zeros(3 if output.task == "multiclass" else predictions.shape, "float32")
    try:
        found = as_metric(_BY_NAME.get(str(metric).lower(), metric), output.link)
        type(found).from_config(found.get_config()).update_state(labels, predictions)
    except Exception as error:  # Each backend has its own error for shapes that do not fit.
        raise ValueError(refusal) from error
    if output.task == "regression" and re.search("accuracy|auc|precision|recall|f1", found.name):
        raise ValueError(refusal)
    return found
