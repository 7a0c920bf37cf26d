"""Averaging models."""

from collections.abc import Iterable
from typing import Any

import keras

from keras_numembed.layers.base import Tensor
from keras_numembed.models.inputs import schema_of, symbolic_inputs
from keras_numembed.models.outputs import OutputEnd, describe_outputs, like_outputs, output_tensors
from keras_numembed.models.table_model import TableModel


def ensemble(models: Iterable[keras.Model]) -> keras.Model:
    """Returns a model that averages the models' predictions (probabilities, for classes).

    It shares the members' weights, takes what they take, and saves to one `.keras` file.

    Args:
        models: Sequential or functional models with the same schema or inputs, outputs and
            tasks. One that is listed twice counts double, and runs once.

    Example:
        >>> ensemble([kne.build_mlp(8), kne.build_resnet(8)]).output_shape
        (None, 1)
    """
    members = [] if isinstance(models, keras.Model) else list(models)
    if not members or any(symbolic_inputs(model) is None for model in members):
        raise ValueError(
            "`models` must list one or more Sequential or functional models, each with a "
            f"`keras.Input`. Received: models={models!r}"
        )
    first = members[0]
    for index, model in enumerate(members):
        if _signature(model) != _signature(first):
            raise ValueError(
                "`models` must agree in input shape, output shape and kind of output. "
                f"Received: {_signature(first)} in model 0 and {_signature(model)} in model {index}"
            )
        if _encoding(model) != _encoding(first):
            raise ValueError(f"`models` must agree in their schema. Model {index} has another.")
    inputs = keras.tree.map_structure(
        lambda tensor: keras.Input(batch_shape=tensor.shape, dtype=tensor.dtype, name=tensor.name),
        symbolic_inputs(first),
    )
    ends, predictions = describe_outputs(first), {}
    for number, model in enumerate({id(model): model for model in members}.values(), 1):
        # Each is wrapped under a new name, since the builders give all their models the same one.
        own, tensors = describe_outputs(model), output_tensors(model) or {}
        member = keras.Model(
            symbolic_inputs(model), [tensors[n] for n in ends], name=f"member_{number}"
        )
        predictions[id(model)] = {
            name: _in_units_of(ends[name], own[name], output)
            for name, output in zip(ends, keras.tree.flatten(member(inputs)), strict=True)
        }
    means = {
        name: keras.layers.Average(name=_mean_name(first, name, number), dtype="float32")(
            [predictions[id(model)][name] for model in members]
        )
        for number, name in enumerate(ends, 1)
    }
    outputs = means.get(None) if None in means else like_outputs(first.output, means)
    return TableModel.like(first, inputs, outputs, "ensemble")


def _mean_name(model: keras.Model, name: Any, number: int) -> str:
    """Outputs in a list are known by their layers' names."""
    return "mean" if name is None else f"mean_{number}" if isinstance(model.output, dict) else name


def _signature(model: keras.Model) -> Any:
    tensors = output_tensors(model) or {}
    return model.input_shape, {
        name or "output": (
            tensors[name].shape,
            "probabilities" if end.activation in ("sigmoid", "softmax") else "values",
        )
        for name, end in describe_outputs(model).items()
    }


def _encoding(model: keras.Model) -> Any:
    schema = schema_of(model)
    return schema and (schema.columns, schema.classes)


def _in_units_of(first: OutputEnd, own: OutputEnd, x: Tensor) -> Tensor:
    """Members that saw other rows may have shifted a far target by other offsets."""
    if not (first.readout and own.readout and first.readout.is_adapted and own.readout.is_adapted):
        return x
    pairs = list(zip(own.readout.shifts, first.readout.shifts, strict=True))
    if all(source == goal for source, goal in pairs):
        return x
    scale = [source.scale / goal.scale for source, goal in pairs]
    offset = [(source.offset - goal.offset) / goal.scale for source, goal in pairs]
    return keras.layers.Rescaling(scale, offset, dtype="float32")(x)
