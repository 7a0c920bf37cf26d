"""Averaging models."""

from collections.abc import Iterable, Sequence
from typing import Any

import keras

from keras_numembed.layers.base.layer import Tensor
from keras_numembed.models.inputs import named_inputs, schema_of, symbolic_inputs
from keras_numembed.models.outputs import describe_outputs, output_structure, pack, unpack
from keras_numembed.models.table_model import with_other_graph
from keras_numembed.tabular.heads.output import Output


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
    return average_of(members, keras.layers.Average)


def average_of(members: Sequence[keras.Model], average: type[keras.layers.Average]) -> keras.Model:
    """Returns the ensemble of models that are known to agree."""
    first = members[0]
    copies = [
        keras.Input(batch_shape=tensor.shape, dtype=tensor.dtype, name=name)
        for name, tensor in named_inputs(first).items()
    ]
    inputs = keras.tree.pack_sequence_as(symbolic_inputs(first), copies)
    outputs, predictions = describe_outputs(first), {}
    for number, model in enumerate({id(model): model for model in members}.values(), 1):
        by_name = {output.name: output for output in describe_outputs(model)}
        tensors = dict(
            zip(by_name, unpack(list(by_name.values()), output_structure(model)), strict=True)
        )
        # Each is wrapped under a new name, since the builders give all their models the same one.
        member = keras.Model(
            symbolic_inputs(model), [tensors[one.name] for one in outputs], name=f"member_{number}"
        )
        predictions[id(model)] = [
            _in_units_of(output, by_name[output.name], x)
            for output, x in zip(outputs, keras.tree.flatten(member(inputs)), strict=True)
        ]
    means = [
        average(name=_mean_name(output, index), dtype="float32")(
            [predictions[id(model)][index] for model in members]
        )
        for index, output in enumerate(outputs)
    ]
    is_tuple = isinstance(output_structure(first), tuple) and len(means) > 1
    return with_other_graph(
        first, inputs, tuple(means) if is_tuple else pack(outputs, means), "ensemble"
    )


def members_of(model: keras.Model) -> list[keras.Model]:
    """Returns the models that an ensemble averages. They share its layers."""
    outputs = describe_outputs(model)
    return [
        with_other_graph(model, layer.input, pack(outputs, layer.outputs), layer.name)
        for layer in model.layers
        if isinstance(layer, keras.Model)
    ]


def _mean_name(output: Output, index: int) -> str:
    """Outputs in a list are known by their layers' names."""
    return f"mean_{index + 1}" if output.is_in_dict else output.name or "mean"


def _signature(model: keras.Model) -> Any:
    return model.input_shape, {
        output.name or "output": (
            (None, *output.shape),
            "probabilities" if output.link in ("sigmoid", "softmax") else "values",
        )
        for output in describe_outputs(model)
    }


def _encoding(model: keras.Model) -> Any:
    schema = schema_of(model)
    return schema and (schema.columns, schema.classes, len(model.inputs) > 1 and model.table_input)


def _in_units_of(first: Output, own: Output, x: Tensor) -> Tensor:
    """Members that saw other rows may have shifted a far target by other offsets."""
    if not (first.readout and own.readout and first.readout.is_adapted and own.readout.is_adapted):
        return x
    pairs = list(zip(own.readout.shifts, first.readout.shifts, strict=True))
    if all(source == wanted for source, wanted in pairs):
        return x
    scale = [source.scale / wanted.scale for source, wanted in pairs]
    offset = [(source.offset - wanted.offset) / wanted.scale for source, wanted in pairs]
    return keras.layers.Rescaling(scale, offset, dtype="float32")(x)
