"""An estimator's training or validation rows, as the user gave them."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from keras_numembed.data.tables import read_columns


class RawRows(NamedTuple):
    """A raw table, with its checked labels and weights."""

    x: Any
    y: np.ndarray
    weight: np.ndarray | None

    def take(self, rows: np.ndarray) -> "RawRows":
        """Returns the chosen rows, as a frame or, if the table has no names, as an array."""
        frame = pd.DataFrame({one.name: one.take(rows).to_series() for one in read_columns(self.x)})
        x = frame if isinstance(frame.columns[0], str) else frame.to_numpy()
        return RawRows(x, self.y[rows], None if self.weight is None else self.weight[rows])
