"""Checking that a user's own model can stand behind a schema."""

from dataclasses import replace
from typing import Any, NamedTuple

import keras

from keras_numembed.data.schema import Schema
from keras_numembed.internals import sublayers
from keras_numembed.models.inputs import TableReading, named_inputs, schema_of, symbolic_inputs
from keras_numembed.models.outputs import describe_outputs, output_structure
from keras_numembed.tabular.table_layer import TableLayer
from keras_numembed.tabular.tracing import shapes_only

_STEPS = ("compute_loss", "compute_metrics", "train_step", "test_step", "predict_step")


class Wrapping(NamedTuple):
    """What a `TableModel` around a user's model is made of."""

    inputs: Any
    outputs: Any
    schema: Schema
    table_input: str


def check_training_is_stock(model: keras.Model) -> None:
    """Raises if the model trains or scores in a way of its own, which a wrapper would drop."""
    if not isinstance(model, keras.Model) or isinstance(model, TableReading):
        return
    own = [name for name in _STEPS if getattr(type(model), name) is not getattr(keras.Model, name)]
    if own:
        raise ValueError(
            f"`{type(model).__name__}` has its own {own}, which `wrap` would drop. Train it on "
            "`schema.transform(table)`. To predict from raw tables, wrap its graph alone: "
            "`TableModel.wrap(keras.Sequential([model]))`."
        )


def plan_wrapping(model: keras.Model, schema: Schema | None, table_input: str | None) -> Wrapping:
    """Returns the model's own graph, or a new one around a model that has none."""
    if not isinstance(model, keras.Model) or schema_of(model):
        received = "a model with a schema" if schema_of(model) else type(model).__name__
        raise ValueError(
            f"`model` must be a Keras model that takes `schema.transform(table)`. "
            f"Received: {received}"
        )
    schema = _find_schema(model, schema)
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
        if isinstance(model, keras.Sequential) and isinstance(model.layers[0], TableLayer):
            with shapes_only():  # Until it has an input, it rounds under a mixed policy.
                model.build(inputs.shape)
    elif any(tensor.shape[0] for tensor in model.inputs):  # As in a Sequential built by a call.
        named = named_inputs(model).items()
        copies = [keras.Input(one.shape[1:], dtype=one.dtype, name=name) for name, one in named]
        inputs = keras.tree.pack_sequence_as(structure, copies)
    else:
        return model
    with shapes_only():
        return keras.Model(inputs, model(inputs))


def _find_schema(model: keras.Model, given: Any) -> Schema:
    own = [layer.schema for layer in sublayers(model) if isinstance(layer, TableLayer)]
    if given is None:
        if len({one.columns for one in own}) != 1:
            raise ValueError(
                "`wrap` needs the `schema`, unless the model's `TableFeatures` or `TableEmbedding` "
                f"layers have just one. Received: a model with {len(own)} such layers"
            )
        return own[0]
    if not isinstance(given, Schema):
        raise ValueError(f"`schema` must come from `Schema.infer`. Received: {type(given)}")
    if own and all(one.columns != given.columns for one in own):
        raise ValueError("`schema` must be the one that the model's layers were made with.")
    return given


def with_trained_classes(schema: Schema, of_layer: Schema) -> Schema:
    """Returns the schema with its classes in a layer's order, which is how the user coded them."""
    if not len(schema.outputs) == len(of_layer.outputs) == 1:
        return schema
    (name, target), trained = schema.outputs[0], of_layer.target.classes
    if trained == target.classes or set(trained) != set(target.classes):
        return schema
    return replace(schema, outputs=((name, replace(target, classes=trained)),))


def _table_input(model: keras.Model, schema: Schema, given: str | None) -> str:
    inputs = named_inputs(model)
    name = next(iter(inputs)) if given is None and len(inputs) == 1 else given
    if name not in inputs:
        raise ValueError(
            f"`table_input` must name the table's input, among {list(inputs)}. That one input "
            "takes all of the schema's columns: a model with one input a column needs no `wrap`. "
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
        if not target.has_classes:
            continue
        output, count = outputs[name], len(target.classes)
        if output.task == "regression" or output.units not in (count, target.output_dim):
            raise ValueError(
                f"The schema took y for {count} classes, so the model must give "
                f"{target.output_dim} probabilities or logits a row. For a number, give "
                f"`Schema.infer` task='regression'. Received: shape {(None, *output.shape)}"
            )
    return replace(schema, outputs=tuple(targets.items()))
