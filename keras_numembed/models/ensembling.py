"""Averaging models."""

from collections.abc import Iterable

import keras

from keras_numembed.models.inputs import symbolic_inputs
from keras_numembed.models.outputs import task_of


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
        (model.input_shape, [output.shape for output in model.outputs], task_of(model))
        for model in members
    ]
    for index, (input_shape, output_shapes, task) in enumerate(signatures):
        tasks = {task, signatures[0][2]} - {None}
        if (input_shape, output_shapes) != signatures[0][:2] or len(tasks) > 1:
            raise ValueError(
                "`models` must agree in input shape, output shape and task. "
                f"Received: {signatures[0]} in model 0 and {signatures[index]} in model {index}"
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
