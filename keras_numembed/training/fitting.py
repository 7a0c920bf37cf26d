"""Running Keras's `fit` for `train`."""

import math
from typing import Any

import keras

from keras_numembed.backends import (
    build_before_fit,
    device_scope,
    repair_after_error,
    without_autotune,
)
from keras_numembed.data.rows import Rows
from keras_numembed.keras_internals import fused_steps
from keras_numembed.models.adaptation import forget_compiled_functions
from keras_numembed.models.table_model import TableModel
from keras_numembed.training.batches import Batches
from keras_numembed.training.calibration import blend_members, bound_members, calibrate_quantiles
from keras_numembed.training.callbacks import KeepBest, TrainingHistory
from keras_numembed.training.objective import Objective
from keras_numembed.training.sources import RowSource


def fit(
    model: keras.Model,
    objective: Objective,
    rows: Rows,
    batches: Batches,
    held_out: RowSource | None,
    keeper: KeepBest,
    callbacks: list[keras.callbacks.Callback],
    epochs: range,
    verbose: int,
) -> TrainingHistory:
    """Fits a compiled model."""
    validation = held_out.held_out_batches(model, objective) if held_out else None
    bound_members(objective, rows)
    first = [
        keras.callbacks.LambdaCallback(
            on_epoch_begin=lambda epoch, logs: setattr(batches, "epoch", epoch),
            on_epoch_end=lambda epoch, logs: keeper.add_alias(logs),
        )
    ]
    if getattr(model.optimizer, "inner_optimizer", model.optimizer).use_ema:
        first.append(keras.callbacks.SwapEMAWeights(swap_on_epoch=True))
    first.append(keras.callbacks.LambdaCallback(on_train_end=lambda logs: keeper.restore()))
    history = TrainingHistory()
    parameters = {"verbose": verbose, "epochs": epochs.stop, "steps": len(batches)}
    hooks = keras.callbacks.CallbackList(
        [*first, *callbacks, history], add_progbar=bool(verbose), model=model, **parameters
    )
    with device_scope(model):
        sample = batches.for_keras(objective.encode(rows.take(slice(2))), None)
        build_before_fit(model, sample, model.output if isinstance(model, TableModel) else None)
    try:
        with fused_steps(model.optimizer):
            model.fit(
                without_autotune(batches),
                validation_data=without_autotune(validation),
                shuffle=False,  # The batches see to that.
                epochs=epochs.stop,
                initial_epoch=epochs.start,
                callbacks=hooks,
            )
        history.final_scores = history.logs_of(keeper.best_epoch)
        if held_out and keeper.best < math.inf:
            history.final_scores |= _blend(model, objective, held_out.rows, validation, keeper)
            calibrate_quantiles(model, objective, held_out.rows)
    except BaseException:
        repair_after_error(model)
        keeper.restore()
        raise
    finally:
        # TensorFlow would stretch these to fit a later y of another rank, and then fail.
        forget_compiled_functions(model)
    return history


def _blend(
    model: keras.Model,
    objective: Objective,
    rows: Rows,
    batches: Any,
    keeper: KeepBest,
) -> dict[str, float]:
    """Fits the members' shares, if that betters the score. Returns the scores that changed."""
    blends = [goal.end.blend for goal in objective.goals.values() if goal.end.blend is not None]
    if not blends:
        return {}
    before = [layer.get_weights() for layer in blends]
    blend_members(model, objective, rows)
    scores = model.evaluate(batches, return_dict=True, verbose=0)
    logs = {f"val_{name}": score for name, score in scores.items()}
    keeper.add_alias(logs)
    is_better = keeper.sign * logs.get(keeper.monitor, math.nan) < keeper.best
    if is_better and keeper.diverged_at is None:
        return logs
    for layer, weights in zip(blends, before, strict=True):
        layer.set_weights(weights)
    return {}
