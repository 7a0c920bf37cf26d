"""The one way from x, y and weights, or a stream of them, to what a model's graph trains on."""

import collections
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import keras
import numpy as np

from keras_numembed.data.labels import in_order, names_of_target, read_labels
from keras_numembed.data.rows import Rows, flatten
from keras_numembed.data.sampling import STREAM_SAMPLES, sample_rows
from keras_numembed.models.inputs import check_column_order, read_inputs
from keras_numembed.models.outputs import describe_outputs, pack
from keras_numembed.progress import read_with_progress
from keras_numembed.tabular.heads.output import Output


class BatchEncoder:
    """Reads tables and batches for one model.

    Attributes:
        outputs: What the model's outputs mean. It is known from the first read on, since a model
            with no graph has to be run to show them.
        y_names: The columns of y, if it was a frame. A later frame is matched to them.
    """

    def __init__(self, model: keras.Model, outputs: Sequence[Output] = ()) -> None:
        self.model = model
        self.outputs = list(outputs)
        self.y_names: tuple[str, ...] = ()

    def read(self, x: Any, y: Any = None, weight: Any = None, prefix: str = "") -> Rows:
        """Checks one table or batch. Labels that the model's schema knows become their codes.

        `prefix` says in errors which rows these are.
        """
        rows = read_inputs(self.model, x, f"{prefix}x")
        if not len(rows):
            raise ValueError(f"`{prefix}x` must have at least one row. Received: 0 rows")
        self.outputs = self.outputs or describe_outputs(self.model, rows.x)
        names = [output.name for output in self.outputs]
        if len(names) == 1:
            target = self.outputs[0].target
            self.y_names = self.y_names or (target and target.names) or names_of_target(y)
            y = in_order(y, self.y_names)
        targets, weights = read_labels(x, y, weight, len(rows), names, prefix)
        if len(targets) == len(names):
            targets = [_to_codes(*pair, prefix) for pair in zip(self.outputs, targets, strict=True)]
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


def encode_rows(outputs: Sequence[Output], rows: Rows) -> Rows:
    """Returns rows with each y as the graph predicts it, and with weights for all or none."""
    if len(rows.y) < len(outputs):
        names = [output.name for output in outputs]
        raise ValueError(f"`y` must be a dict with the outputs {names}. Received: one array")
    weights = rows.weight
    if flatten(weights):
        weights = [np.ones(len(rows)) if weight is None else weight for weight in weights]
    pairs = zip(outputs, rows.y, strict=True)
    return Rows(rows.x, [None if y is None else encode_target(one, y) for one, y in pairs], weights)


def encode_target(output: Output, y: np.ndarray) -> np.ndarray:
    """Returns one output's numbers or class codes as the graph predicts them, in float32."""
    if output.readout is not None:
        return output.readout.encode(y)
    if output.target_form == "one-hot" and y.size == len(y) and output.units > 1:
        y = keras.utils.to_categorical(y.ravel(), output.units)
    with np.errstate(over="ignore"):
        return y.astype(np.float32)


def as_batch(outputs: Sequence[Output], rows: Rows) -> tuple[Any, ...]:
    """Returns encoded rows as Keras takes them: (x, y) or (x, y, weight), for outputs with a y."""
    given = [index for index, y in enumerate(rows.y) if y is not None]
    if not given:
        return (rows.x,)
    outputs = [outputs[index] for index in given]
    batch = rows.x, pack(outputs, [rows.y[index] for index in given])
    if not flatten(rows.weight):
        return batch
    return *batch, pack(outputs, [rows.weight[index].astype(np.float32) for index in given])


def target_label(name: str | None, prefix: str = "") -> str:
    """Returns what an error calls one output's target."""
    return f"{prefix}y" if name is None else f"{prefix}y[{name!r}]"


def _to_codes(output: Output, y: np.ndarray | None, prefix: str) -> np.ndarray | None:
    target = output.target
    if y is None or target is None:
        return y
    if not target.has_classes:
        is_text = y.dtype.kind in "OU"
        return (
            target.encode(y, target_label(output.name, prefix)).reshape(y.shape) if is_text else y
        )
    are_codes = target.classes == tuple(range(len(target.classes)))
    if y.dtype.kind in "biuf" and (are_codes or y.size != len(y)):  # Or one-hot, or soft labels.
        return y
    return target.encode(y, target_label(output.name, prefix))
