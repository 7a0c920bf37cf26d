"""Averaging models."""

from collections.abc import Iterable

import keras

from keras_numembed.models.inputs import symbolic_inputs
from keras_numembed.models.outputs import output_activation


def ensemble(models: Iterable[keras.Model]) -> keras.Model:
    """Returns a model that averages the models' predictions (probabilities, for classes).

    It shares the members' weights, and saves to one `.keras` file.

    Args:
        models: Sequential or functional models with the same inputs, output shape and task.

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
    signatures = [
        (model.input_shape, [output.shape for output in model.outputs], _output_kind(model))
        for model in members
    ]
    for index, signature in enumerate(signatures):
        if signature != signatures[0]:
            raise ValueError(
                "`models` must agree in input shape, output shape and kind of output. "
                f"Received: {signatures[0]} in model 0 and {signature} in model {index}"
            )
    if len(members[0].outputs) != 1:
        raise ValueError(f"`models` must have one output. Received: {len(members[0].outputs)}")
    inputs = keras.tree.map_structure(
        lambda tensor: keras.Input(batch_shape=tensor.shape, dtype=tensor.dtype, name=tensor.name),
        symbolic_inputs(members[0]),
    )
    # Each is wrapped under a new name, since the builders give all their models the same one.
    predictions = [
        keras.Model(symbolic_inputs(model), model.outputs[0], name=f"member_{number}")(inputs)
        for number, model in enumerate(members, 1)
    ]
    mean = keras.layers.Average(name="mean", dtype="float32")(predictions)
    return keras.Model(inputs, mean, name="ensemble")


def _output_kind(model: keras.Model) -> str:
    return "probabilities" if output_activation(model) in ("sigmoid", "softmax") else "values"
