"""Compiling a model for `train`, with whatever the user has compiled it with."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import keras

from keras_numembed import internals
from keras_numembed.data.rows import Rows, flatten
from keras_numembed.models.losses import DEFAULT_LOSS_NAME, TargetLoss
from keras_numembed.models.outputs import compiled_loss
from keras_numembed.tabular.heads.output import Output
from keras_numembed.training.compile_plan import CompilePlan, metrics_of_each
from keras_numembed.training.devices import device_scope
from keras_numembed.training.optimization import (
    OPTIMIZER_NAME,
    inner_optimizer,
    make_optimizer,
    read_options,
    with_loss_scaling,
)
from keras_numembed.training.settings import Settings

_STEPS_PER_CALL = 16


def compile_model(
    model: keras.Model, plan: CompilePlan, rows: Rows, settings: Settings, steps_per_epoch: int
) -> None:
    """Compiles the model anew. `rows` are the checked training rows."""
    with device_scope(model):
        optimizer = make_optimizer(model, settings)
        arguments = plan.compile_arguments(settings.metrics, rows)
        plan.smooth_labels(settings.label_smoothing)
        # Keras's cost for each call is a large part of a small model's step. Grouping steps costs
        # another compilation, which a short epoch does not repay. JAX and PyTorch gain nothing.
        is_grouped = keras.backend.backend() == "tensorflow"
        is_grouped = is_grouped and steps_per_epoch >= 4 * _STEPS_PER_CALL
        model.compile(
            with_loss_scaling(optimizer, model),
            **arguments,
            loss_weights=settings.loss_weights,
            jit_compile=settings.jit_compile,
            steps_per_execution=_STEPS_PER_CALL if is_grouped else 1,
        )


def with_compiled_choices(
    settings: Settings, model: keras.Model, outputs: Sequence[Output]
) -> Settings:
    """Fills the settings that were not given from what the user has compiled the model with."""
    if not model.compiled:
        return settings
    compiled = internals.compile_arguments(model)
    metrics = [metrics_of_each(outputs, compiled[key]) for key in ("metrics", "weighted_metrics")]
    kept = {
        "loss": [_users_loss(compiled_loss(model, output)) for output in outputs],
        "loss_weights": compiled["loss_weights"],
        "metrics": {
            output.name: flatten(own) for output, *own in zip(outputs, *metrics, strict=True)
        },
    }
    if has_users_optimizer(model):
        is_changed = read_options(settings)  # Such as by a `learning_rate`.
        config = is_changed and keras.optimizers.serialize(inner_optimizer(model.optimizer))
        kept["optimizer"] = config or model.optimizer
    return replace(settings, **{key: kept[key] for key in kept if getattr(settings, key) is None})


def has_users_optimizer(model: keras.Model) -> bool:
    """Tells whether the model was compiled with an optimizer that this package did not choose."""
    optimizer = inner_optimizer(model.optimizer) if model.compiled else None
    return optimizer is not None and optimizer.name != OPTIMIZER_NAME


def _users_loss(loss: Any) -> Any:
    """Returns what `train` was asked for, in place of a loss that it made for other rows."""
    if isinstance(loss, keras.losses.Loss) and loss.name == DEFAULT_LOSS_NAME:
        return None
    return loss.kind if isinstance(loss, TargetLoss) else loss
