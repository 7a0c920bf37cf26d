"""Choosing an estimator's best epoch by a scikit-learn scorer."""

import functools
import math
from typing import Any

import keras
import numpy as np
from sklearn.metrics import get_scorer, get_scorer_names

from keras_numembed.estimators.raw_rows import RawRows, take_rows
from keras_numembed.exceptions import SettingsWarning, warn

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
    """Reports `scorer(estimator, x, y)` after each epoch, where `estimator` holds the model.

    Where the rows lack a class and the scorer needs every one, it reports NaN.
    """

    def __init__(
        self, scorer: Any, estimator: Any, training: RawRows, validation: RawRows | None
    ) -> None:
        super().__init__()
        self.scorer, self.estimator = scorer, estimator
        self.given = [training] if validation is None else [training, validation]

    def on_train_begin(self, logs: Any = None) -> None:
        if (numbers := self.params["validation_rows"]) is None:
            return
        schema = self.estimator.schema_
        (x, y, weight), target = take_rows(self.given, numbers, schema), schema.target
        self.score = functools.partial(self.scorer, self.estimator, x, target.respell(y))
        self.options = {} if weight is None else {"sample_weight": weight}
        present = len(np.unique(target.encode(y))) if target.has_classes else 0
        self.lacks_a_class = target.has_classes and present < len(target.classes)
        self.has_failed = target.has_classes and present < 2  # One class ranks nothing.

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        if self.params["validation_rows"] is not None:
            logs[MONITOR] = math.nan if self.has_failed else self._evaluate()
            self.has_failed = self.has_failed or (self.lacks_a_class and math.isnan(logs[MONITOR]))

    def _evaluate(self) -> float:
        try:
            return float(self.score(**self.options))
        except TypeError as error:  # scikit-learn has no public way to ask a scorer.
            if not self.options or "sample_weight" not in str(error):
                raise
            warn(
                "`scoring` takes no `sample_weight`, so it counts all rows alike.", SettingsWarning
            )
            self.options = {}
            return self._evaluate()
        except ValueError:
            if self.lacks_a_class:
                return math.nan
            raise
