"""An estimator's training or validation rows, as the user gave them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from keras_numembed.data.schema import Schema, read_table


class RawRows(NamedTuple):
    """A raw table, with its checked labels and weights."""

    x: Any
    y: Any
    weight: np.ndarray | None


def take_rows(parts: Sequence[RawRows], numbers: np.ndarray, schema: Schema) -> RawRows:
    """Returns the rows with these numbers, which count on from part to part.

    x is then a frame of the named columns or, if the table has no names, an array.
    """
    frames, labels, weights, start = [], [], [], 0
    for x, y, weight in parts:
        own = numbers[(start <= numbers) & (numbers < start + len(y))] - start
        start += len(y)
        if len(own):
            columns = read_table(schema, x)
            frames.append(pd.DataFrame({one.name: one.take(own).to_series() for one in columns}))
            labels.append(y[own])
            weights.append(np.ones(len(own)) if weight is None else weight[own])
    frame, weight = pd.concat(frames, ignore_index=True), np.concatenate(weights)
    x = frame if isinstance(schema.names[0], str) else frame.to_numpy()
    return RawRows(x, np.concatenate(labels), None if (weight == 1).all() else weight)
