"""The arithmetic around an exported graph, written once for every format.

A format supplies `ops`: NumPy's `where`, `isnan`, `floor`, `zeros_like` and `matmul`, and
`lookup`, `stack`, `cast` and `flatten`.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import keras
import numpy as np

from keras_numembed.data.categories import Vocabulary
from keras_numembed.data.schema import Schema
from keras_numembed.models.outputs import describe_outputs


class Ending(NamedTuple):
    """From one of the graph's outputs to a prediction: `(x @ matrix) * scale + offset`."""

    matrix: np.ndarray | None = None
    scale: Any = None
    offset: Any = None
    is_flat: bool = False
    name: str | None = None
    """The output's, if it has one."""

    def apply(self, x: Any, ops: Any) -> Any:
        """Returns the prediction, in float64 if there is a scale."""
        if self.matrix is not None:
            x = ops.matmul(x, self.matrix.astype(np.float32))
        if self.scale is not None:
            x = ops.cast(x, "float64") * self.scale + self.offset
        return ops.flatten(x) if self.is_flat else x


def plan_endings(model: keras.Model, levels: Any) -> list[Ending]:
    """Returns the endings that give what the model's `predict`, or `predict_quantiles`, does."""
    return [
        Ending(*(output.readout.decoding(levels) if output.readout else ()))._replace(
            name=output.name
        )
        for output in describe_outputs(model)
    ]


def graph_inputs(schema: Schema, columns: Sequence[Any], ops: Any) -> dict[str, Any]:
    """Does what `Schema.model_inputs` does, for one symbolic input a column."""
    parts: dict[str, list[Any]] = {"categorical": [], "numerical": []}
    for encoding, column in zip(schema.columns, columns, strict=True):
        if isinstance(encoding, Vocabulary):
            features = [ops.lookup(column, encoding.text_codes())]
        else:
            features = encoding.compute(column, ops)
        for values, count in zip(features, encoding.features.values(), strict=True):
            key, dtype = ("categorical", "int32") if count else ("numerical", "float32")
            parts[key].append(ops.cast(values, dtype))
    return {key: ops.stack(values) for key, values in parts.items() if values}
