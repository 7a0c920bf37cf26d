"""Raw columns into an ONNX file."""

import copy
import functools
from dataclasses import dataclass
from typing import Any

import numpy as np

from keras_numembed.data.reader import UNKNOWN
from keras_numembed.extras import require
from keras_numembed.models.export.plan import ExportPlan

onnx = require("onnx", "Export to ONNX", "export")
_ML = "ai.onnx.ml"
_PREFIX = "keras_numembed/"  # Keeps inner names apart from the columns.
_ONE = np.ones((), np.float32)
_FORMULAS = {
    "Erfc": lambda x, ops: ops.node("Sub", _ONE, ops.node("Erf", x)),
    "Expm1": lambda x, ops: ops.node("Exp", x) - _ONE,
}


def write(inner: str, path: str, plan: ExportPlan) -> None:
    """Completes the file that Keras has written at `inner`."""
    model = onnx.load(inner)
    _spell_out_missing_operators(model.graph)
    onnx.save(_with_raw_ends(model, plan) if plan.is_raw else model, path)


def _spell_out_missing_operators(graph: Any) -> None:
    """tf2onnx leaves in the graph those of TensorFlow's operators that ONNX lacks."""
    ops = _Ops("spelled_out")
    for node in graph.node:
        if formula := _FORMULAS.get(node.op_type):
            value = formula(_Value(ops, node.input[0]), ops)
            node = onnx.helper.make_node("Identity", [value.name], node.output)
        ops.nodes.append(node)
    nodes = copy.deepcopy(ops.nodes)
    graph.ClearField("node")
    graph.node.extend(nodes)
    graph.initializer.extend(ops.constants)


def _with_raw_ends(model: Any, plan: ExportPlan) -> Any:
    """Adds nodes before and after the model's own."""
    ops = _Ops("table")
    model = onnx.compose.add_prefix(model, _PREFIX)
    graph, helper = model.graph, onnx.helper
    taken = {one.name for one in plan.inputs}
    inputs = [
        _info(one.name or _unused("_", taken), one.dtype, ["batch", *one.shape])
        for one in plan.inputs  # To ONNX, an empty name means that an input is absent.
    ]
    sources = plan.feed([_Value(ops, one.name) for one in inputs], ops)
    for source, old in zip(sources, graph.input, strict=True):
        ops.nodes.append(helper.make_node("Identity", [source.name], [old.name]))
    ops.nodes.extend(graph.node)

    outputs: list[Any] = []
    for output, decoding, old in zip(plan.outputs, plan.decodings, graph.output, strict=True):
        name = _unused(output.name or "output", {one.name for one in (*inputs, *outputs)})
        value = decoding.apply(ops.cast(_Value(ops, old.name), "float32"), ops)
        ops.nodes.append(helper.make_node("Identity", [value.name], [name]))
        shape = ["batch"] if decoding.is_flat else ["batch", *[None] * len(output.shape)]
        outputs.append(_info(name, "float32" if decoding.scale is None else "float64", shape))

    weights = [*graph.initializer, *ops.constants]
    graph.CopyFrom(helper.make_graph(ops.nodes, "keras_numembed", inputs, outputs, weights))
    if _ML not in {opset.domain for opset in model.opset_import}:
        model.opset_import.append(helper.make_opsetid(_ML, 2))
    description = plan.describe([one.name for one in inputs], [one.name for one in outputs])
    helper.set_model_props(model, {"keras_numembed": description})
    return model


def _unused(name: str, taken: set[str]) -> str:
    while name in taken:
        name += "_"
    return name


def _info(name: str, dtype: str, shape: list[Any]) -> Any:
    code = onnx.helper.np_dtype_to_tensor_dtype(np.dtype(object if dtype == "string" else dtype))
    return onnx.helper.make_tensor_value_info(name, code, shape)


class _Ops:
    """Records nodes. A plain number among their inputs becomes a float64 constant."""

    def __init__(self, group: str) -> None:
        self.nodes: list[Any] = []
        self.constants: list[Any] = []
        self.prefix = f"{_PREFIX}{group}/"
        self.floor = functools.partial(self.node, "Floor")
        self.isnan = functools.partial(self.node, "IsNaN")
        self.where = functools.partial(self.node, "Where")

    def node(self, kind: str, *inputs: Any, **attributes: Any) -> "_Value":
        names = [one.name if isinstance(one, _Value) else self._constant(one) for one in inputs]
        output = f"{self.prefix}{kind}_{len(self.nodes)}"
        self.nodes.append(onnx.helper.make_node(kind, names, [output], **attributes))
        return _Value(self, output)

    def zeros_like(self, x: "_Value") -> "_Value":
        return self.where(self.isnan(x), 0, 0)

    def cast(self, x: "_Value", dtype: str) -> "_Value":
        return self.node("Cast", x, to=onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def stack(self, columns: list["_Value"]) -> "_Value":
        standing = [self.node("Unsqueeze", one, np.array([1], np.int64)) for one in columns]
        return self.node("Concat", *standing, axis=1)

    def column(self, x: "_Value", index: int) -> "_Value":
        return self.node("Gather", x, np.array(index, np.int64), axis=1)

    def mix(self, x: "_Value", matrix: np.ndarray) -> "_Value":
        """A GPU would round a matrix product to three digits."""
        products = self.node("Unsqueeze", x, np.array([2], np.int64)) * matrix.astype(np.float32)
        return self.node("ReduceSum", products, np.array([1], np.int64), keepdims=0)

    def flatten(self, x: "_Value") -> "_Value":
        return self.node("Reshape", x, np.array([-1], np.int64))

    def lookup(self, text: "_Value", codes: dict[str, int]) -> "_Value":
        table = {"keys_strings": list(codes), "values_int64s": list(codes.values())}
        return self.node("LabelEncoder", text, domain=_ML, default_int64=UNKNOWN, **table)

    def _constant(self, value: Any) -> str:
        array = value if isinstance(value, np.ndarray) else np.array(value, np.float64)
        name = f"{self.prefix}constant_{len(self.constants)}"
        self.constants.append(onnx.numpy_helper.from_array(array, name))
        return name


@dataclass(frozen=True)
class _Value:
    ops: _Ops
    name: str

    def __add__(self, other: Any) -> "_Value":
        return self.ops.node("Add", self, other)

    def __sub__(self, other: Any) -> "_Value":
        return self.ops.node("Sub", self, other)

    def __mul__(self, other: Any) -> "_Value":
        return self.ops.node("Mul", self, other)

    def __truediv__(self, other: Any) -> "_Value":
        return self.ops.node("Div", self, other)
