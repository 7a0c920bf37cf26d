"""Checking that a user's own model can stand behind a schema."""

from dataclasses import replace
from typing import Any, NamedTuple

import keras

from keras_numembed.data.schema import Schema
from keras_numembed.internals import sublayers
from keras_numembed.layers.table_layer import TableLayer
from keras_numembed.layers.tracing import shapes_only
from keras_numembed.models.inputs import named_inputs, schema_of, symbolic_inputs
from keras_numembed.models.outputs import describe_outputs, output_structure, task_of


class Wrapping(NamedTuple):
    """What a `TableModel` around a user's model is made of."""

    inputs: Any
    outputs: Any
    schema: Schema
    table_input: str


def plan_wrapping(model: keras.Model, schema: Schema, table_input: str | None) -> Wrapping:
    """Returns the model's own graph, or a new one around a model that has none."""
    if not isinstance(model, keras.Model) or schema_of(model):
        received = "a model with a schema" if schema_of(model) else type(model).__name__
        raise ValueError(
            f"`model` must be a Keras model that takes `schema.transform(table)`. "
            f"Received: {received}"
        )
    if not isinstance(schema, Schema):
        raise ValueError(f"`schema` must come from `Schema.infer`. Received: {type(schema)}")
    own = [layer.schema for layer in sublayers(model) if isinstance(layer, TableLayer)]
    if own and all(one.columns != schema.columns for one in own):
        raise ValueError("`schema` must be the one that the model's layers were made with.")
    if symbolic_inputs(model) is None and table_input is not None:
        raise ValueError(
            "A subclassed model does not declare its inputs, so `table_input` cannot name one. "
            "Call it on a `keras.Input` for each, and wrap `keras.Model(inputs, outputs)`."
        )
    model = as_graph(model, (schema.num_features,))
    name = _table_input(model, schema, table_input)
    return Wrapping(
        symbolic_inputs(model), output_structure(model), _with_outputs(model, schema), name
    )


def as_graph(model: keras.Model, shape: tuple[int, ...]) -> keras.Model:
    """Returns the model as a graph for any batch size. `shape` is a row's, if it declares none."""
    structure = symbolic_inputs(model)
    if structure is None:
        inputs = keras.Input(shape, name="table")
    elif any(tensor.shape[0] for tensor in model.inputs):  # As in a Sequential built by a call.
        named = named_inputs(model).items()
        copies = [keras.Input(one.shape[1:], dtype=one.dtype, name=name) for name, one in named]
        inputs = keras.tree.pack_sequence_as(structure, copies)
    else:
        return model
    with shapes_only():
        return keras.Model(inputs, model(inputs))


def _table_input(model: keras.Model, schema: Schema, given: str | None) -> str:
    inputs = named_inputs(model)
    name = next(iter(inputs)) if given is None and len(inputs) == 1 else given
    if name not in inputs:
        raise ValueError(
            f"`table_input` must name the table's input, among {list(inputs)}. "
            f"Received: table_input={given!r}"
        )
    if inputs[name].shape[1:] != (schema.num_features,) or "float" not in inputs[name].dtype:
        raise ValueError(
            f"The input {name!r} must take `schema.transform(table)`: {schema.num_features} floats "
            f"a row. Received: shape {inputs[name].shape} and dtype {inputs[name].dtype}"
        )
    if shared := sorted(set(map(str, schema.names)) & (set(inputs) - {name})):
        raise ValueError(
            f"{shared} name both a column of the schema and another input. Leave them out of the "
            "schema, or rename the inputs."
        )
    return name


def _with_outputs(model: keras.Model, schema: Schema) -> Schema:
    """Returns the schema with its targets under the names of the model's outputs, if they fit."""
    outputs = {output.name: output for output in describe_outputs(model)}
    targets = schema.targets
    if len(outputs) == len(targets) == 1:
        targets = dict(zip(outputs, targets.values(), strict=True))
    for name, target in targets.items():
        if name not in outputs:
            raise ValueError(
                f"The model's outputs are {list(outputs)}, so give `Schema.infer` a dict of "
                f"targets with those keys. Received: a schema for {list(targets)}"
            )
        if target.task not in ("binary", "multiclass"):
            continue
        output, count = outputs[name], len(target.classes)
        if task_of(output) == "regression" or output.units not in (count, target.output_dim):
            raise ValueError(
                f"The schema took y for {count} classes, so the model must give "
                f"{target.output_dim} probabilities or logits a row. For a number, give "
                f"`Schema.infer` task='regression'. Received: shape {(None, *output.shape)}"
            )
    return replace(schema, outputs=tuple(targets.items()))
