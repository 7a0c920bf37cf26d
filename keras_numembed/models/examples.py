"""Reads x, y and weights, or a stream of them, into a model's checked rows."""

import collections
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import keras
import numpy as np

from keras_numembed.data.labels import read_labels
from keras_numembed.data.rows import Rows
from keras_numembed.data.sampling import STREAM_SAMPLES, sample_rows
from keras_numembed.data.targets import Target
from keras_numembed.layers.output import Output
from keras_numembed.models.inputs import check_column_order, read_inputs, schema_of
from keras_numembed.models.outputs import describe_outputs
from keras_numembed.progress import read_with_progress


class Reader:
    """Reads tables and batches for one model.

    Attributes:
        outputs: What the model's outputs mean. It is known from the first read on, since a model
            with no graph has to be run to show them.
    """

    def __init__(self, model: keras.Model, outputs: Sequence[Output] = ()) -> None:
        self.model = model
        self.outputs = list(outputs)

    def read(self, x: Any, y: Any = None, weight: Any = None, prefix: str = "") -> Rows:
        """Checks one table or batch. Labels that the model's schema knows become their codes.

        `prefix` says in errors which rows these are.
        """
        rows = read_inputs(self.model, x, f"{prefix}x")
        if not len(rows):
            raise ValueError(f"`{prefix}x` must have at least one row. Received: 0 rows")
        self.outputs = self.outputs or describe_outputs(self.model, rows.x)
        names = [output.name for output in self.outputs]
        targets, weights = read_labels(x, y, weight, len(rows), names, prefix)
        schema = schema_of(self.model)
        if schema and len(targets) == len(names):
            targets = [
                _to_codes(target, schema.targets.get(name), target_label(name, prefix))
                for name, target in zip(names, targets, strict=True)
            ]
        return replace(rows, y=targets, weight=weights)

    def sample(
        self, stream: Any, steps: int | None, verbose: Any, size: int = STREAM_SAMPLES
    ) -> tuple[Rows, collections.Counter[int]]:
        """Reads a stream once. Returns a sample of its rows, and its batches' lengths."""
        lengths: collections.Counter[int] = collections.Counter()

        def batches() -> Iterator[Rows]:
            names = None
            for batch in read_with_progress(stream, steps, verbose):
                rows = self.read(*batch)
                names = names or rows.names
                check_column_order(names, rows.names or (), "x")
                lengths[len(rows)] += 1
                yield rows

        return sample_rows(batches(), size), lengths


def target_label(name: str | None, prefix: str = "") -> str:
    """Returns what an error calls one output's target."""
    return f"{prefix}y" if name is None else f"{prefix}y[{name!r}]"


def _to_codes(y: np.ndarray | None, target: Target | None, name: str) -> np.ndarray | None:
    if y is None or target is None or target.task in ("regression", "multilabel"):
        return y
    are_codes = target.classes == tuple(range(len(target.classes)))
    if y.dtype.kind in "biuf" and (are_codes or y.size != len(y)):  # Or one-hot, or soft labels.
        return y
    return target.encode(y, name)
