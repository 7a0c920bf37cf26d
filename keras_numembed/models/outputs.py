"""What the end of a model says about each of its outputs."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import keras
from keras import layers

from keras_numembed.arguments import TASKS, check_choice
from keras_numembed.layers.base import Tensor
from keras_numembed.layers.blocks.readout import Readout
from keras_numembed.layers.tracing import sublayers

_SAME_VALUES = (layers.Dropout, layers.Flatten, layers.Identity, layers.Reshape)
_TASKS = {"sigmoid": "binary", "softmax": "multiclass"}


@dataclass(frozen=True)
class OutputEnd:
    """One output's last layers. A subclassed model shows none."""

    activation: str | None = None
    """ "sigmoid", "softmax" or "linear", if the model shows which."""
    loss_name: str | None = None
    """The regression loss that the head was built for."""
    tweedie_power: float = 1.5
    readout: Readout | None = None
    blend: Any = None
    """The layer whose members' shares are fitted to validation rows."""
    members: Any = None
    """The layer whose mean of TabM's members is the output."""
    target_layers: list[Any] = field(default_factory=list)
    """The layers that adapt on this output's target."""

    @property
    def has_quantiles(self) -> bool:
        """Whether the output is one target's quantiles."""
        return self.readout is not None and self.readout.has_quantiles

    def task(self, given: str | None = None) -> str | None:
        """Returns the task that was given or that the end implies. They must agree."""
        check_choice("task", given, (*TASKS, None))
        if self.loss_name is None:
            return given or _TASKS.get(self.activation or "")
        if given not in (None, "regression"):
            raise ValueError(f"The model was built for regression. Received: task={given!r}")
        return "regression"


def output_tensors(model: keras.Model) -> dict[Any, Tensor] | None:
    """Returns each output by name, or a lone one under None. A subclassed model declares none."""
    if not getattr(model, "outputs", None):
        return None
    structure = model.outputs if isinstance(model, keras.Sequential) else model.output
    return by_name(structure, [tensor._keras_history[0].name for tensor in model.outputs])


def by_name(outputs: Any, names: Any = None) -> dict[Any, Any]:
    """Returns a model's outputs, in any structure, as a dict. A lone one is under None."""
    if isinstance(outputs, Mapping):
        return dict(outputs)
    flat = list(outputs) if isinstance(outputs, list | tuple) else [outputs]
    if len(flat) == 1:
        return {None: flat[0]}
    if names is None or len(set(names)) < len(flat):
        names = [f"output_{number}" for number in range(1, len(flat) + 1)]
    return dict(zip(names, flat, strict=True))


def like_outputs(structure: Any, values: Mapping[Any, Any]) -> Any:
    """Undoes `by_name`, for values in the same order."""
    if isinstance(structure, Mapping):
        return dict(values)
    return values[None] if None in values else type(structure)(values.values())


def describe_outputs(model: keras.Model) -> dict[Any, OutputEnd]:
    """Returns the end of each output, keyed as in `output_tensors`."""
    tensors = output_tensors(model)
    if tensors is None:  # A Sequential that is not built yet still lists its layers.
        return {None: _describe(_sequential_path(model), sublayers(model))}
    return {name: _describe(_path(one), _ancestors(one)) for name, one in tensors.items()}


def _history(tensor: Tensor) -> tuple[Any, Any, int]:
    operation, node, index = tensor._keras_history  # Keras has no public way to ask.
    return operation, operation._inbound_nodes[node], index


def _passes_on(operation: Any) -> bool:
    flags = (getattr(operation, name, False) for name in ("keeps_values", "averages_members"))
    return isinstance(operation, (*_SAME_VALUES, layers.Average)) or any(flags)


def _path(tensor: Tensor) -> list[Any]:
    """Lists the operations back from an output, to the first that changes the kind of value."""
    operation, node, index = _history(tensor)
    if getattr(operation, "outputs", None):
        return _path(operation.outputs[index])
    return [operation, *(_path(node.input_tensors[0]) if _passes_on(operation) else ())]


def _sequential_path(model: Any) -> list[Any]:
    path: list[Any] = []
    for layer in reversed(model.layers if isinstance(model, keras.Sequential) else [model]):
        if getattr(layer, "outputs", None):
            return path + _path(layer.outputs[0])
        path += _sequential_path(layer) if isinstance(layer, keras.Sequential) else [layer]
        if path and not _passes_on(path[-1]):
            break
    return path


def _ancestors(tensor: Tensor) -> list[Any]:
    found, pending, seen = [], [tensor], set()
    while pending:
        if id(tensor := pending.pop()) not in seen:
            seen.add(id(tensor))
            operation, node, index = _history(tensor)
            pending += node.input_tensors
            if getattr(operation, "outputs", None):
                pending.append(operation.outputs[index])
            elif isinstance(operation, layers.Layer):
                found += sublayers(operation)
    return found


def _describe(path: list[Any], ancestors: list[Any]) -> OutputEnd:
    last = path[-1] if path else None
    # A layer with an activation, or else an operation such as `keras.ops.sigmoid`.
    name = getattr(getattr(last, "activation", type(last)), "__name__", "").lower()
    return OutputEnd(
        name if name in (*_TASKS, "linear") else None,
        getattr(last, "loss_name", None),
        getattr(last, "tweedie_power", 1.5),
        next((layer for layer in path if hasattr(layer, "decoding")), None),
        next((layer for layer in path if hasattr(layer, "blend")), None)
        if not any(isinstance(one, layers.Average) for one in path)
        else None,
        next((layer for layer in path if hasattr(layer, "take_members")), None)
        if not any(isinstance(one, layers.Average) for one in path)
        else None,
        list({id(one): one for one in ancestors if getattr(one, "reads_target", False)}.values()),
    )
