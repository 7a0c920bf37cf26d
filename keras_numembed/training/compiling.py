"""Compiling a model for `train`, and saying what that replaces."""

from typing import Any

import keras

from keras_numembed import internals
from keras_numembed.data.rows import Rows
from keras_numembed.exceptions import SettingsWarning, warn
from keras_numembed.models.keras_losses import is_same_loss
from keras_numembed.models.losses import DEFAULT_LOSS, TargetLoss
from keras_numembed.training.devices import device_scope
from keras_numembed.training.metrics import OnPredictions, name_of
from keras_numembed.training.objective import Objective
from keras_numembed.training.optimization import (
    OPTIMIZER_NAME,
    inner_optimizer,
    make_optimizer,
    with_loss_scaling,
)
from keras_numembed.training.settings import Settings
from keras_numembed.training.standardized_error import StandardizedSquaredError

_STEPS_PER_CALL = 16


def compile_model(
    model: keras.Model, objective: Objective, rows: Rows, settings: Settings, steps_per_epoch: int
) -> None:
    """Compiles the model anew. `rows` are the checked training rows."""
    with device_scope(model):
        optimizer = make_optimizer(model, settings)
        arguments = objective.compile_arguments(settings.metrics, rows)
        objective.smooth_labels(settings.label_smoothing)
        if model.compiled:
            _warn_of_replaced(model, optimizer, objective.losses(), settings)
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


def _warn_of_replaced(
    model: keras.Model, optimizer: keras.optimizers.Optimizer, losses: list[Any], settings: Settings
) -> None:
    """Names each of the user's choices in `compile` that `train` was not given in its turn."""
    compiled, old_optimizer = internals.compile_arguments(model), inner_optimizer(model.optimizer)
    replaced = {}
    if optimizer.name == OPTIMIZER_NAME and _is_users_choice(old_optimizer, optimizer):
        replaced["optimizer"] = type(old_optimizer).__name__
    if settings.loss is None:
        dropped = [one for one in _flatten(compiled["loss"]) if not _is_kept(one, losses)]
        replaced["loss"] = ", ".join(repr(_name_of_loss(loss)) for loss in dropped)
    if settings.loss_weights is None and compiled["loss_weights"]:
        replaced["loss_weights"] = repr(compiled["loss_weights"])
    if settings.metrics is None:
        metrics = _flatten([compiled["metrics"], compiled["weighted_metrics"]])
        names = [name_of(one.metric if isinstance(one, OnPredictions) else one) for one in metrics]
        is_from_train = old_optimizer is not None and old_optimizer.name == OPTIMIZER_NAME
        dropped = [] if is_from_train else [one for one in names if one not in ("rmse", "accuracy")]
        replaced["metrics"] = ", ".join(map(repr, dropped))
    for argument, description in replaced.items():
        if description:
            warn(
                f"`train` compiles the model again, and drops its {argument} {description}. "
                f"To keep that, pass it as `{argument}=`.",
                SettingsWarning,
            )


def _is_users_choice(old: keras.optimizers.Optimizer | None, new: Any) -> bool:
    """A plain Adam is what one compiles with for want of a choice."""
    if old is None or old.name == OPTIMIZER_NAME:
        return False
    configs = [{**one.get_config(), "name": ""} for one in (old, new, keras.optimizers.Adam())]
    return configs[0] not in configs[1:]


def _is_kept(loss: Any, new_losses: list[Any]) -> bool:
    if _own_name(loss) is not None:
        return _own_name(loss) in map(_own_name, new_losses)
    return any(is_same_loss(loss, new) or _is_other_form(loss, new) for new in new_losses)


def _own_name(loss: Any) -> str | None:
    """Returns the key in `LOSSES` of a loss that differs from that one only in its unit."""
    if isinstance(loss, TargetLoss):
        return loss.kind
    is_squared = isinstance(loss, StandardizedSquaredError) or is_same_loss(loss, "mse")
    return DEFAULT_LOSS if is_squared else None


def _is_other_form(loss: Any, new: Any) -> bool:
    """Cross-entropy is the same on one-hot rows as on codes."""
    if not isinstance(new, keras.losses.SparseCategoricalCrossentropy):
        return False
    return is_same_loss(loss, keras.losses.CategoricalCrossentropy(new.from_logits))


def _name_of_loss(loss: Any) -> str:
    return loss.kind if isinstance(loss, TargetLoss) else name_of(loss)


def _flatten(structure: Any) -> list[Any]:
    return [one for one in keras.tree.flatten(structure) if one is not None]
