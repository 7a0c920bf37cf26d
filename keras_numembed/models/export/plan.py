"""What an exported file takes, computes around the graph, and gives, written once for every format.

A format supplies `ops`: NumPy's `where`, `isnan`, `floor` and `zeros_like`, and `lookup`, `stack`,
`column`, `cast`, `mix` and `flatten`.
"""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

import keras
import numpy as np

from keras_numembed.data.categories import Vocabulary
from keras_numembed.data.identifiers import LeftOut
from keras_numembed.data.numeric_columns import NumericColumn
from keras_numembed.data.reader import MISSING_TEXT
from keras_numembed.data.targets import check_threshold
from keras_numembed.data.text import TextColumn
from keras_numembed.models.decoding import Decoding, check_levels, decoding_of
from keras_numembed.models.inputs import named_inputs, schema_of
from keras_numembed.models.outputs import compiled_outputs, unpack
from keras_numembed.models.tasks import decide_task
from keras_numembed.tabular.heads.output import Output

DESCRIPTION_VERSION = 2
_TIME_UNITS = {"date": "seconds since 1970-01-01 UTC", "duration": "seconds"}


class Input(NamedTuple):
    """One input of the file: a table's column, or else one that the graph takes as it is."""

    name: str
    dtype: str
    shape: tuple[int | None, ...] = ()
    """Without the batch axis."""
    column: NumericColumn | Vocabulary | TextColumn | None = None


@dataclass(frozen=True)
class ExportPlan:
    """One file's contents.

    Attributes:
        model: A functional model.
        levels: The levels of the quantiles that the file gives, if it gives any.
        threshold: What the description tells a server to decide by.
    """

    model: Any
    inputs: list[Input]
    outputs: list[Output]
    decodings: list[Decoding]
    levels: Any
    threshold: float | None

    @classmethod
    def of(
        cls, model: Any, levels: Any = None, as_estimator: bool = False, threshold: Any = None
    ) -> "ExportPlan":
        """Plans what `predict` or `predict_quantiles` does."""
        outputs, schema = compiled_outputs(model), schema_of(model)
        check_levels(outputs, levels)
        for output in outputs:
            threshold = check_threshold(threshold, output.target)
        decodings = [decoding_of(output, levels, as_estimator) for output in outputs]
        inputs = [
            _input_of(one)
            for one in (schema.columns if schema else ())
            if not isinstance(one, LeftOut)
        ]
        for name, tensor in named_inputs(model).items():
            if not schema or name != model.table_input:
                inputs.append(Input(name, tensor.dtype, tensor.shape[1:]))
        return cls(model, inputs, outputs, decodings, levels, threshold)

    @property
    def is_raw(self) -> bool:
        """Whether the file does more than the graph: encoding columns, or decoding outputs."""
        return bool(schema_of(self.model)) or any(output.readout for output in self.outputs)

    def feed(self, values: Sequence[Any], ops: Any) -> list[Any]:
        """Returns the graph's inputs for the file's, as `read_inputs` does for a table."""
        fed, features = {}, []
        for own, value in zip(self.inputs, values, strict=True):
            if own.column is None:
                fed[own.name] = value
            elif isinstance(own.column, TextColumn):
                features += [ops.column(value, index) for index in range(len(own.column.features))]
            elif isinstance(own.column, Vocabulary):
                features.append(ops.lookup(value, own.column.text_codes()))
            else:
                features += own.column.compute(value, ops)
        tensors = named_inputs(self.model)
        if features:
            dtype = tensors[self.model.table_input].dtype
            fed[self.model.table_input] = ops.stack([ops.cast(one, dtype) for one in features])
        return [fed[name] for name in tensors]

    def describe(self, input_names: Sequence[str], output_names: Sequence[str]) -> str:
        """Returns the JSON that tells a server how to use the file, under the file's own names."""
        description = {
            "format_version": DESCRIPTION_VERSION,
            "missing_texts": sorted(MISSING_TEXT),
            "inputs": list(map(describe_input, input_names, self.inputs)),
            "outputs": list(map(self._describe_output, output_names, self.outputs, self.decodings)),
        }
        return json.dumps(description, default=str)

    def _describe_output(self, name: str, output: Output, decoding: Decoding) -> dict[str, Any]:
        target = output.target
        description: dict[str, Any] = {"name": name, "task": decide_task(output)}
        if output.has_quantiles and self.levels is not None:
            return {**description, "quantile_levels": np.ravel(self.levels).tolist()}
        if not target or not target.classes:
            return description
        columns = target.classes[-output.units :]
        if decoding.matrix is not None:
            columns = tuple(target.classes[code] for code in target.sorted_codes)
        description |= {
            "classes": target.classes,
            "class_of_each_column": columns,
            "gives_logits": output.link and output.link == "linear",
            "threshold": self.threshold,
        }
        is_pair = target.has_classes and len(target.classes) == 2
        return description | ({"pos_label": target.classes[1]} if is_pair else {})

    def graph(self) -> keras.Model:
        """Returns what Keras exports. For a raw file it has lists, whose order exporters keep."""
        x, y = self.model.input, self.model.output
        if self.is_raw:
            inputs = list(named_inputs(self.model).values())
            x, y = inputs if len(inputs) > 1 else inputs[0], unpack(self.outputs, y)
        graph = keras.Model(x, y)
        graph(x)  # Keras exports only a model that has been called.
        return graph


def _input_of(column: NumericColumn | Vocabulary | TextColumn) -> Input:
    if isinstance(column, TextColumn):  # The reader works out its features.
        return Input(str(column.name), "float32", (len(column.features),), column)
    return Input(str(column.name), "string" if column.kind == "category" else "float64", (), column)


def describe_input(name: str, own: Input) -> dict[str, Any]:
    """Returns what the reader needs to know of one input."""
    description = {"name": name, "source": own.name, "dtype": own.dtype}
    if own.column is None:
        return {**description, "kind": "tensor", "shape": [None, *own.shape]}
    description["kind"] = own.column.kind
    if isinstance(own.column, TextColumn):
        return {**description, "shape": [None, *own.shape], "encoder": own.column.encoder}
    if isinstance(own.column, Vocabulary):
        levels, ambiguous = own.column.readable_levels(), own.column.ambiguous_spellings()
        return {**description, "levels": levels, "ambiguous_spellings": ambiguous}
    unit = _TIME_UNITS.get(own.column.kind, own.column.notation.unit)
    return description | asdict(own.column.notation) | {"unit": unit}
