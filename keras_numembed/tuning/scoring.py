"""Scoring models on rows that they did not train on, as a search compares them."""

import functools
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np

from keras_numembed.data.rows import Rows, flatten, map_arrays
from keras_numembed.data.sampling import STREAM_SAMPLES
from keras_numembed.models.encoding import BatchEncoder
from keras_numembed.models.outputs import unpack
from keras_numembed.models.prediction import run_graph
from keras_numembed.models.table_model import TableModel
from keras_numembed.training.compile_plan import CompilePlan
from keras_numembed.training.sources import RowSource
from keras_numembed.tuning.search_metric import SearchMetric


class Scorer:
    """Scores the outputs of models that are alike, on one set of rows.

    Args:
        model: One of them.
        data, name, columns: As in `RowSource.for_scoring`. Of a stream, up to 2,000,000 rows count.
        metric: The search's. With None, only the loss counts.

    Attributes:
        losses: Each output's. By default the errors are in these rows' own deviations.
    """

    def __init__(
        self, model: keras.Model, data: Any, name: str, columns: Any, metric: SearchMetric | None
    ) -> None:
        encoder = BatchEncoder(model)
        rows = RowSource.for_scoring(encoder, data, name, columns, STREAM_SAMPLES).rows
        self.plan = CompilePlan.infer(encoder.outputs, rows)
        self.rows = self.plan.check(rows, f"{name} ")
        self.sign = -1 if metric and metric.objective.direction == "max" else 1
        metrics = flatten(self.plan.metrics(metric and metric.extra_metrics()))
        self.metric = next((one for one in metrics if metric and one.name == metric.name), None)

    @functools.cached_property
    def losses(self) -> list[Any]:
        return self.plan.losses(self.rows)

    def outputs_of(self, model: keras.Model) -> list[np.ndarray]:
        """Returns what a model's graph gives for the rows."""
        if isinstance(model, TableModel):
            return unpack(self.plan.outputs, run_graph(model, self.rows))
        return unpack(self.plan.outputs, model.predict(self.rows.x, batch_size=1024, verbose=0))

    def score_mean(self, members: Sequence[list[np.ndarray]]) -> tuple[float, float]:
        """Returns the metric and the loss of the mean of some `outputs_of`."""
        outputs = map_arrays(lambda *parts: np.mean(parts, axis=0), *members)
        encoded = self._encoded
        weights = [one if one is None else np.float32(one / one.mean()) for one in encoded.weight]
        parts = list(zip(encoded.y, outputs, weights, strict=True))
        total = sum(float(loss(*part)) for loss, part in zip(self.losses, parts, strict=True))
        if self.metric is None:
            return total, total
        self.metric.reset_state()
        self.metric.update_state(*parts[0])
        return float(self.metric.result()), total

    def to_lower(self, members: Sequence[list[np.ndarray]]) -> tuple[float, float]:
        """The same, with the metric's sign turned if more of it is better."""
        metric, loss = self.score_mean(members)
        return self.sign * metric, loss

    @functools.cached_property
    def _encoded(self) -> Rows:
        """The model need not be adapted until the first score."""
        return self.plan.encode(self.rows)
