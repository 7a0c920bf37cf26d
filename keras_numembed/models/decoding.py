"""From a graph's outputs to predictions: in NumPy, and by the same steps in an exported file."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from keras_numembed.data.reader import UNKNOWN
from keras_numembed.models.tasks import decide_task
from keras_numembed.tabular.heads.output import Output


class NumpyOps:
    """The operations around a graph. Each export format has its like of them."""

    where, isnan, floor = staticmethod(np.where), np.isnan, np.floor
    zeros_like = staticmethod(np.zeros_like)

    @staticmethod
    def lookup(texts: np.ndarray, codes: dict[str, int]) -> np.ndarray:
        return np.array([codes.get(text, UNKNOWN) for text in texts])

    @staticmethod
    def stack(columns: list[np.ndarray]) -> np.ndarray:
        return np.stack(columns, axis=1)

    @staticmethod
    def column(x: np.ndarray, index: int) -> np.ndarray:
        return x[:, index]

    @staticmethod
    def mix(x: np.ndarray, matrix: np.ndarray) -> np.ndarray:
        return (x @ matrix).astype(np.float32)

    cast, flatten = staticmethod(np.asarray), staticmethod(np.ravel)


class Decoding(NamedTuple):
    """`(x @ matrix) * scale + offset`. A part that is None is left out."""

    matrix: np.ndarray | None = None
    scale: Any = None
    offset: Any = None
    is_flat: bool = False

    def apply(self, x: Any, ops: Any = NumpyOps) -> Any:
        """Returns the prediction, in float64 if there is a scale."""
        if self.matrix is not None:
            x = ops.mix(x, self.matrix)
        if self.scale is not None:
            x = ops.cast(x, "float64") * self.scale + self.offset
        return ops.flatten(x) if self.is_flat else x


def check_levels(outputs: Sequence[Output], levels: Any) -> None:
    """Raises if quantiles are asked of a model that has none."""
    if levels is not None and not any(output.has_quantiles for output in outputs):
        raise ValueError("Quantiles need a model that was built with `loss='quantile'`.")


def decoding_of(output: Output, levels: Any = None, as_estimator: bool = False) -> Decoding:
    """`as_estimator` gives two classes a column each, sorted, and a flat y's prediction no axis."""
    decoding = Decoding(*output.readout.decoding(levels)) if output.readout else Decoding()
    if not (as_estimator and output.target):
        return decoding
    if decide_task(output) == "binary":
        order = output.target.sorted_codes
        return Decoding(np.array([[-1.0, 1.0]])[:, order], np.ones(2), np.array([1.0, 0.0])[order])
    is_flat = output.target.task == "regression" and output.target.is_flat and levels is None
    return decoding._replace(is_flat=is_flat)
