"""Choosing an estimator's best round by a scikit-learn scorer."""

from typing import Any

import keras
from sklearn.metrics import get_scorer, get_scorer_names

MONITOR = "val_score"


def read_scoring(scoring: Any) -> Any:
    """Returns the scorer, or None for the loss."""
    if scoring is None or (isinstance(scoring, str) and scoring == "loss"):
        return None
    if not callable(scoring) and scoring not in get_scorer_names():
        raise ValueError(
            "`scoring` must be 'loss', a name from `sklearn.metrics.get_scorer_names()` or a "
            f"scorer. Received: scoring={scoring!r}"
        )
    return get_scorer(scoring)


class Scoring(keras.callbacks.Callback):
    """Reports `scorer(estimator, x, y)` after each round, where `estimator` holds the model."""

    def __init__(self, scorer: Any, estimator: Any, x: Any, y: Any, weight: Any) -> None:
        super().__init__()
        options = {} if weight is None else {"sample_weight": weight}
        self.score = lambda: float(scorer(estimator, x, y, **options))

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        logs[MONITOR] = self.score()
