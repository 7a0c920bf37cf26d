"""Comparing predictions of the validation rows by their loss."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np

from keras_numembed.data.rows import Rows
from keras_numembed.models.outputs import unpack
from keras_numembed.models.prediction import run_graph
from keras_numembed.training.compile_plan import CompilePlan, for_each_output
from keras_numembed.training.row_losses import mean_losses

Predictions = list[np.ndarray]
"""(rows, units) for each output."""
_MAX_VALUES, _MIN_ROWS = 100_000, 2000


class Judge:
    """Scores predictions as `evaluate` would.

    Args:
        plan: What the outputs are trained for.
        rows: The checked validation rows. With many classes only some count, to bound the memory.
        losses: Each output's.
        loss_weights: As in `compile`.
    """

    def __init__(
        self, plan: CompilePlan, rows: Rows, losses: Sequence[Any], loss_weights: Any = None
    ) -> None:
        most = max(_MAX_VALUES // sum(output.units for output in plan.outputs), _MIN_ROWS)
        self.plan = plan
        self.rows = rows.take(np.sort(np.random.default_rng(0).permutation(len(rows))[:most]))
        encoded = plan.encode(self.rows)
        self._scorers = list(map(mean_losses, losses, encoded.y, encoded.weight))
        factors = for_each_output(plan.outputs, "loss_weights", loss_weights)
        self._factors = [1.0 if factor is None else factor for factor in factors]

    def predict(self, model: keras.Model) -> Predictions:
        """Returns what a model's graph gives for the rows."""
        return unpack(self.plan.outputs, run_graph(model, self.rows))

    def losses(self, outputs: Sequence[np.ndarray]) -> np.ndarray:
        """Returns each candidate's loss, from (candidates, rows, units) for each output."""
        parts = zip(self._scorers, self._factors, outputs, strict=True)
        total = np.sum([score(values) * factor for score, factor, values in parts], axis=0)
        return np.where(np.isfinite(total), total, np.inf)
