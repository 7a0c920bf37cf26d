"""Reading a model's outputs from its last layers, and moving values in and out of their order."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import keras
from keras import layers

from keras_numembed import internals
from keras_numembed.layers.base.layer import Tensor
from keras_numembed.models.inputs import schema_of
from keras_numembed.models.keras_losses import class_form
from keras_numembed.tabular import tracing
from keras_numembed.tabular.heads.output import SAME_VALUES, Output, OutputLayer, link_of
from keras_numembed.tabular.heads.target_layer import TargetLayer


def has_graph(model: Any) -> bool:
    """Tells whether a model declares its inputs and outputs, as a subclassed one does not."""
    return isinstance(model, keras.Model) and bool(getattr(model, "outputs", None))


def output_structure(model: keras.Model) -> Any:
    """Returns a graph's symbolic outputs, in the structure that the model gives them."""
    return model.outputs[0] if isinstance(model, keras.Sequential) else model.output


def describe_outputs(model: keras.Model, x: Any = None) -> list[Output]:
    """Returns what each output means. A model with no graph is run on x, which builds it."""
    values = None if has_graph(model) or x is None else tracing.dry_run(model, x)
    if not has_graph(model):
        outputs = [Output()] if values is None else _blank_outputs(values, [])
        return [_describe(_last_layers(model), output) for output in outputs]
    structure, schema = output_structure(model), schema_of(model)
    tensors = _in_order(structure)
    names = [internals.source_of(tensor).operation.name for tensor in tensors]
    return [
        replace(
            _describe(_last_operations(tensor), blank),
            target=schema.targets.get(blank.name) if schema else None,
            target_layers=_target_layers(_ancestors(tensor)),
        )
        for blank, tensor in zip(_blank_outputs(structure, names), tensors, strict=True)
    ]


def compiled_loss(model: keras.Model, output: Output) -> Any:
    """Returns the loss that `compile` gave an output, or None."""
    loss = model.loss if model.compiled else None
    if isinstance(loss, Mapping):
        return loss.get(output.name)
    if isinstance(loss, list | tuple):
        names = [one.name for one in describe_outputs(model)]
        return dict(zip(names, loss, strict=False)).get(output.name)
    return loss


def compiled_outputs(model: keras.Model) -> list[Output]:
    """Describes the outputs as `compile` left them: a loss can ask for logits, or a one-hot y."""
    outputs = []
    for output in describe_outputs(model):
        loss = compiled_loss(model, output)
        takes_logits = isinstance(loss, keras.losses.Loss) and loss.get_config().get("from_logits")
        link = "linear" if output.link is None and takes_logits else output.link
        form = "one-hot" if class_form(loss) == "one-hot" else "plain"
        outputs.append(replace(output, link=link, target_form=form))
    return outputs


def pack(outputs: Sequence[Output], values: Sequence[Any]) -> Any:
    """Returns one value an output as Keras takes them: alone, in a dict or in a list."""
    if outputs[0].is_in_dict:
        return {output.name: value for output, value in zip(outputs, values, strict=True)}
    return values[0] if len(values) == 1 else list(values)


def unpack(outputs: Sequence[Output], structure: Any) -> list[Any]:
    """Lists what a model has given, in the order of `outputs`."""
    if isinstance(structure, Mapping):
        return [structure[output.name] for output in outputs]
    return _in_order(structure)


def _in_order(structure: Any) -> list[Any]:
    if isinstance(structure, Mapping):
        return list(structure.values())
    return list(structure) if isinstance(structure, list | tuple) else [structure]


def _blank_outputs(structure: Any, layer_names: Sequence[str]) -> list[Output]:
    """Names the outputs as Keras does: by their keys, or else by their layers."""
    tensors, is_dict = _in_order(structure), isinstance(structure, Mapping)
    names: Sequence[str | None] = layer_names
    if is_dict:
        names = list(structure)
    elif len(tensors) == 1:
        names = [None]
    elif len(set(layer_names)) < len(tensors):
        names = [f"output_{number}" for number in range(1, len(tensors) + 1)]
    return [
        Output(name, tuple(tensor.shape[1:]), is_in_dict=is_dict)
        for name, tensor in zip(names, tensors, strict=True)
    ]


def _describe(last_first: Sequence[Any], output: Output) -> Output:
    """Passes the description through a model's last operations, in the order in which they run."""
    for operation in reversed(last_first):
        if isinstance(operation, OutputLayer):
            output = operation._describe_output(output)
        elif isinstance(operation, layers.Average):
            output = replace(output, members=None)
        elif not isinstance(operation, SAME_VALUES):
            output = output.after(_guess_link(operation))
    return output


def _guess_link(operation: Any) -> str | None:
    """The only guess about an output, for one that ends in a layer or function that is not ours."""
    if isinstance(operation, layers.Softmax):
        return "softmax"
    if isinstance(operation, layers.Layer):
        return link_of(getattr(operation, "activation", None))
    return internals.link_of_operation(operation)


def _depends_on_input(operation: Any) -> bool:
    return isinstance(operation, (OutputLayer, layers.Average, *SAME_VALUES))


def _last_operations(tensor: Tensor) -> list[Any]:
    """Lists the operations back from an output, as far as they bear on its meaning."""
    operation, inputs, index = internals.source_of(tensor)
    if has_graph(operation):
        return _last_operations(operation.outputs[index])
    return [operation, *(_last_operations(inputs[0]) if _depends_on_input(operation) else ())]


def _last_layers(model: keras.Model) -> list[Any]:
    """The same for a model with no graph. A Sequential that is not built still lists its layers."""
    found: list[Any] = []
    for layer in reversed(model.layers) if isinstance(model, keras.Sequential) else ():
        if has_graph(layer):
            return found + _last_operations(layer.outputs[0])
        found += _last_layers(layer) if isinstance(layer, keras.Sequential) else [layer]
        if found and not _depends_on_input(found[-1]):
            break
    return found


def _ancestors(tensor: Tensor) -> list[keras.layers.Layer]:
    found, pending, seen = [], [tensor], set()
    while pending:
        tensor = pending.pop()
        if id(tensor) in seen:
            continue
        seen.add(id(tensor))
        operation, inputs, index = internals.source_of(tensor)
        pending += inputs
        if has_graph(operation):
            pending.append(operation.outputs[index])
        elif isinstance(operation, layers.Layer):
            found += internals.sublayers(operation)
    return found


def _target_layers(candidates: Sequence[keras.layers.Layer]) -> tuple[TargetLayer, ...]:
    return tuple({id(one): one for one in candidates if isinstance(one, TargetLayer)}.values())
