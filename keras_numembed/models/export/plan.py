"""What an exported file takes, computes around the graph, and gives, written once for every format.

A format supplies `ops`: NumPy's `where`, `isnan`, `floor` and `zeros_like`, and `lookup`, `stack`,
`cast`, `mix` and `flatten`.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import keras
import numpy as np

from keras_numembed.data.categories import Vocabulary
from keras_numembed.data.cells import MISSING_TEXT
from keras_numembed.data.quantities import Quantity
from keras_numembed.layers.output import Output
from keras_numembed.models.inputs import named_inputs
from keras_numembed.models.outputs import describe_outputs, task_of, unpack, with_compiled_link

DESCRIPTION_VERSION = 1
_TIME_UNITS = {"date": "seconds since 1970-01-01 UTC", "duration": "seconds"}


class Input(NamedTuple):
    """One input of the file: a table's column, or else one that the graph takes as it is."""

    name: str
    dtype: str
    shape: tuple[int | None, ...] = ()
    """Without the batch axis."""
    column: Quantity | Vocabulary | None = None


class Ending(NamedTuple):
    """From one of the graph's outputs to a prediction: `(x @ matrix) * scale + offset`."""

    matrix: np.ndarray | None = None
    scale: Any = None
    offset: Any = None
    is_flat: bool = False

    def apply(self, x: Any, ops: Any) -> Any:
        """Returns the prediction, in float64 if there is a scale."""
        if self.matrix is not None:  # A GPU would round a matrix product to three digits.
            x = ops.mix(x, self.matrix.astype(np.float32))
        if self.scale is not None:
            x = ops.cast(x, "float64") * self.scale + self.offset
        return ops.flatten(x) if self.is_flat else x


@dataclass(frozen=True)
class Plan:
    """One file's contents.

    Attributes:
        model: A `TableModel`.
        levels: The levels of the quantiles that the file gives, if it gives any.
    """

    model: Any
    inputs: list[Input]
    outputs: list[Output]
    endings: list[Ending]
    levels: Any

    @classmethod
    def of(cls, model: Any, levels: Any, ending: Ending | None = None) -> "Plan":
        """Plans what `predict` or `predict_quantiles` does, or else an estimator's `ending`."""
        outputs = [with_compiled_link(model, output) for output in describe_outputs(model)]
        endings = [
            ending or (Ending(*output.readout.decoding(levels)) if output.readout else Ending())
            for output in outputs
        ]
        inputs = [
            Input(str(one.name), "string" if one.kind == "category" else "float64", column=one)
            for one in (model.schema.columns if model.schema else ())
        ]
        for name, tensor in named_inputs(model).items():
            if name not in model.table_inputs():
                inputs.append(Input(name, tensor.dtype, tensor.shape[1:]))
        return cls(model, inputs, outputs, endings, levels)

    def feed(self, values: Sequence[Any], ops: Any) -> list[Any]:
        """Returns the graph's inputs for the file's, as `read_inputs` does for a table."""
        fed: dict[str, Any] = {}
        features: dict[str, list[Any]] = {name: [] for name in self.model.table_inputs()}
        tensors = named_inputs(self.model)
        for own, value in zip(self.inputs, values, strict=True):
            if own.column is None:
                fed[own.name] = value
                continue
            if isinstance(own.column, Vocabulary):
                encoded = [ops.lookup(value, own.column.text_codes())]
            else:
                encoded = own.column.compute(value, ops)
            for feature, count in zip(encoded, own.column.features.values(), strict=True):
                name = self.model.table_input or ("categorical" if count else "numerical")
                features[name].append(ops.cast(feature, tensors[name].dtype))
        fed |= {name: ops.stack(columns) for name, columns in features.items()}
        return [fed[name] for name in tensors]

    def describe(self, input_names: Sequence[str], output_names: Sequence[str]) -> str:
        """Returns the JSON that tells a server how to use the file, under the file's own names."""
        description = {
            "format_version": DESCRIPTION_VERSION,
            "missing_texts": sorted(MISSING_TEXT),
            "inputs": list(map(_describe_input, input_names, self.inputs)),
            "outputs": list(map(self._describe_output, output_names, self.outputs, self.endings)),
        }
        return json.dumps(description, default=str)

    def _describe_output(self, name: str, output: Output, ending: Ending) -> dict[str, Any]:
        target = self.model.schema.targets.get(output.name) if self.model.schema else None
        description = {"name": name, "task": target.task if target else task_of(output)}
        if output.has_quantiles and self.levels is not None:
            return {**description, "quantile_levels": np.ravel(self.levels).tolist()}
        if not target or not target.classes:
            return description
        width = output.units if ending.matrix is None else ending.matrix.shape[1]
        return {
            **description,
            "classes": target.classes,
            "class_of_each_column": target.classes[-width:],
            "gives_logits": output.link and output.link == "linear",
        }

    def graph(self) -> keras.Model:
        """Returns the model with its inputs and outputs in lists, whose order exporters keep."""
        inputs = list(named_inputs(self.model).values())
        x = inputs if len(inputs) > 1 else inputs[0]
        graph = keras.Model(x, unpack(self.outputs, self.model.output))
        graph(x)  # Keras exports only a model that has been called.
        return graph


def _describe_input(name: str, own: Input) -> dict[str, Any]:
    description = {"name": name, "source": own.name, "dtype": own.dtype}
    if own.column is None:
        return {**description, "kind": "tensor", "shape": [None, *own.shape]}
    description["kind"] = own.column.kind
    if isinstance(own.column, Vocabulary):
        levels, ambiguous = own.column.readable_levels(), own.column.ambiguous_spellings()
        return {**description, "levels": levels, "ambiguous_spellings": ambiguous}
    return {**description, "unit": _TIME_UNITS.get(own.column.kind, own.column.unit)}
