"""Running Keras's `fit` for `train`."""

import math
from typing import Any

import keras

from keras_numembed.backends import (
    build_before_fit,
    device_scope,
    repair_after_error,
    state_sync_callbacks,
    without_autotune,
)
from keras_numembed.data.rows import Rows
from keras_numembed.models.adaptation import forget_compiled_functions
from keras_numembed.models.table_model import TableModel
from keras_numembed.training.batches import Batches
from keras_numembed.training.calibration import blend_members, bound_members, calibrate_quantiles
from keras_numembed.training.callbacks import KeepBest
from keras_numembed.training.cross_fitting import CrossFitting
from keras_numembed.training.fused import fused_steps
from keras_numembed.training.objective import Objective
from keras_numembed.training.sources import RowSource
from keras_numembed.training.twin import TrainingTwin


def fit(
    model: keras.Model,
    compile_options: dict[str, Any],
    objective: Objective,
    rows: Rows,
    batches: Batches,
    held_out: RowSource | None,
    keeper: KeepBest,
    callbacks: list[keras.callbacks.Callback],
    epochs: range,
    verbose: int,
) -> keras.callbacks.History:
    """Fits a compiled model, or its twin. Callbacks always see the model itself."""
    validation = held_out.held_out_batches(model, objective) if held_out else None
    bound_members(objective, rows)
    fittings = CrossFitting.for_model(model, rows, objective)
    with device_scope(model):
        trained = TrainingTwin.of(model, [fitting.layer for fitting in fittings])
        if trained is not model:
            trained.compile(model.optimizer, **compile_options)
    first = [
        keras.callbacks.LambdaCallback(
            on_epoch_begin=lambda epoch, logs: setattr(batches, "epoch", epoch),
            on_epoch_end=lambda epoch, logs: keeper.add_alias(logs),
        )
    ]
    if trained is not model:

        def with_encodings(batch: Rows) -> dict[str, Any]:
            replaced = tuple(fitting(batch) for fitting in fittings)
            return {"x": batch.x, **({"replaced": replaced} if replaced else {})}

        batches.to_inputs = with_encodings
        if validation is not None:
            validation.to_inputs = lambda batch: {"x": batch.x}
        first += state_sync_callbacks(trained, callbacks)
    if getattr(model.optimizer, "inner_optimizer", model.optimizer).use_ema:
        first.append(keras.callbacks.SwapEMAWeights(swap_on_epoch=True))
    first.append(keras.callbacks.LambdaCallback(on_train_end=lambda logs: keeper.restore()))
    history = keras.callbacks.History()
    parameters = {"verbose": verbose, "epochs": epochs.stop, "steps": len(batches)}
    hooks = keras.callbacks.CallbackList(
        [*first, *callbacks, history], add_progbar=bool(verbose), model=model, **parameters
    )
    with device_scope(model):
        sample = batches.for_keras(objective.encode(rows.take(slice(2))), None)
        build_before_fit(trained, sample, model.output if isinstance(model, TableModel) else None)
    try:
        with fused_steps(model.optimizer):
            trained.fit(
                without_autotune(batches),
                validation_data=without_autotune(validation),
                shuffle=False,  # The batches see to that.
                epochs=epochs.stop,
                initial_epoch=epochs.start,
                callbacks=hooks,
            )
        if held_out and keeper.best < math.inf:
            _blend(model, trained, objective, held_out.rows, validation, keeper, history)
            calibrate_quantiles(model, objective, held_out.rows)
    except BaseException:
        repair_after_error(trained)
        keeper.restore()
        raise
    finally:
        # TensorFlow would stretch these to fit a later y of another rank, and then fail.
        forget_compiled_functions(model)
    return history


def _blend(
    model: keras.Model,
    trained: keras.Model,
    objective: Objective,
    rows: Rows,
    batches: Any,
    keeper: KeepBest,
    history: keras.callbacks.History,
) -> None:
    """Fits the members' shares. If that betters the score, it stands as one more epoch."""
    blends = [goal.end.blend for goal in objective.goals.values() if goal.end.blend is not None]
    before = [layer.get_weights() for layer in blends]
    if not blends:
        return
    blend_members(model, objective, rows)
    scores = trained.evaluate(batches, return_dict=True, verbose=0)
    logs = {f"val_{name}": score for name, score in scores.items()}
    keeper.add_alias(logs)
    if (
        keeper.sign * logs.get(keeper.monitor, math.nan) < keeper.best
        and keeper.diverged_at is None
    ):
        best = history.epoch.index(keeper.best_epoch)
        logs = {name: one[best] for name, one in history.history.items() if len(one) > best} | logs
        history.on_epoch_end(history.epoch[-1] + 1, logs)
    else:
        for layer, weights in zip(blends, before, strict=True):
            layer.set_weights(weights)
