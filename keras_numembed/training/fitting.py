"""The one fit under `train`, `Recipe.train` and the estimators: check, adapt, compile, run."""

import math
from typing import Any

import keras

from keras_numembed import internals
from keras_numembed.arguments import check_choice
from keras_numembed.data.diagnostics import warn
from keras_numembed.data.rows import map_arrays
from keras_numembed.layers.tracing import to_tensors, unchanged_on_error
from keras_numembed.models import adaptation
from keras_numembed.models.batches import Batches
from keras_numembed.models.inputs import schema_of
from keras_numembed.models.table_model import taking_encoded_rows
from keras_numembed.training import calibration
from keras_numembed.training.callbacks import Deadline, EarlyStopping, EpochProgress, History
from keras_numembed.training.compiling import compile_model
from keras_numembed.training.devices import count_replicas, device_scope
from keras_numembed.training.holdout import warn_if_in_other_units
from keras_numembed.training.metrics import direction_of
from keras_numembed.training.objective import Objective
from keras_numembed.training.optimization import inner_optimizer
from keras_numembed.training.settings import Settings
from keras_numembed.training.sources import RowSource


def fit(
    training: RowSource, validation: RowSource | None, settings: Settings, deadline: float
) -> History:
    """Trains the model that the rows were read for, until `time.monotonic()` is `deadline`."""
    model = training.reader.model
    objective = Objective.infer(training.reader.outputs, training.rows, settings)
    training = training.checked(objective)
    class_factors = objective.class_factors(settings.class_weight, schema_of(model), training.rows)
    if validation is not None:
        validation = validation.checked(objective, "validation ")
        warn_if_in_other_units(model, training.rows, validation.rows, objective.outputs)
    stopping = _early_stopping(objective, settings, has_validation=validation is not None)

    with unchanged_on_error(model):
        _adapt(model, objective, training, validation)
        batches = training.training_batches(objective, settings, class_factors)
        compile_model(model, objective, training.rows, settings, len(batches))
    calibration.bound_members(objective, training.rows)

    try:
        validation_batches = validation.scoring_batches(objective) if validation else None
        history = _run_epochs(model, batches, validation_batches, stopping, settings, deadline)
        if validation and validation_batches and stopping.has_best:
            rows = validation.rows
            history.final_scores |= calibration.blend_if_better(
                model, objective, rows, validation_batches, stopping
            )
            calibration.calibrate_quantiles(model, objective, rows)
    except BaseException:
        internals.repair_after_error(model)
        stopping.restore()
        raise
    finally:
        # TensorFlow would stretch these to fit a later y of another rank, and then fail.
        adaptation.forget_compiled_functions(model)
    _report_divergence(stopping, settings)
    return history


def _early_stopping(
    objective: Objective, settings: Settings, has_validation: bool
) -> EarlyStopping:
    if not has_validation:
        return EarlyStopping("loss", "last", None)
    monitor = settings.monitor or objective.monitor
    if objective.only_output and not settings.metrics and not settings.callbacks:
        names = ["loss", *(metric.name for metric in objective.metrics(None)[0])]
        check_choice("monitor", monitor, (*names, *(f"val_{name}" for name in names)))
    mode = direction_of(monitor, settings.mode, settings.metrics)
    return EarlyStopping(monitor, mode, settings.patience)


def _adapt(
    model: keras.Model, objective: Objective, training: RowSource, validation: RowSource | None
) -> None:
    layers = adaptation.layers_to_adapt(model, only_unadapted=True)
    adaptation.warn_about_constant_inputs(model, layers, training.rows)
    adaptation.adapt_layers(model, layers, training.rows, objective.outputs)
    adaptation.adapt_missing_folds(model, training.rows, objective.outputs)
    for source in filter(None, (training, validation)):
        if message := adaptation.missing_value_problem(model, source.rows):
            raise adaptation.MissingValueError(message)


def _run_epochs(
    model: keras.Model,
    batches: Batches,
    validation: Batches | None,
    stopping: EarlyStopping,
    settings: Settings,
    deadline: float,
) -> History:
    def begin_epoch(epoch: int, logs: dict[str, float]) -> None:
        batches.epoch = epoch

    # The user's callbacks see the averaged weights, the monitor's alias and at last the best model.
    callbacks = [
        keras.callbacks.LambdaCallback(
            on_epoch_begin=begin_epoch,
            on_epoch_end=lambda epoch, logs: stopping.add_alias(logs),
            on_train_end=lambda logs: stopping.restore(),
        )
    ]
    if inner_optimizer(model.optimizer).use_ema:
        callbacks.append(keras.callbacks.SwapEMAWeights(swap_on_epoch=True))
    callbacks += settings.callbacks or ()
    if deadline < math.inf:
        callbacks.append(Deadline(deadline))
    callbacks.append(stopping)
    if settings.verbose in (1, "auto"):
        callbacks.append(EpochProgress(stopping))
    history = History()

    _build_before_fit(model, batches.first)
    with internals.fused_steps(inner_optimizer(model.optimizer)):
        taking_encoded_rows(model).fit(
            batches.for_backend(),
            validation_data=validation and validation.for_backend(),
            shuffle=False,  # The batches see to that.
            epochs=settings.max_epochs,
            initial_epoch=settings.initial_epoch,
            callbacks=[*callbacks, history],
            verbose=2 if settings.verbose == 2 else 0,
        )
    history.final_scores = history.logs_of(stopping.best_epoch)
    return history


def _build_before_fit(model: keras.Model, first_batch: tuple[Any, ...]) -> None:
    """Makes the optimizer's and the metrics' variables, or TensorFlow traces the step twice."""
    with device_scope(model):
        if not model.optimizer.built:
            model.optimizer.build(model.trainable_variables)
        if keras.backend.backend() == "tensorflow" and count_replicas(model) == 1:
            x, y, *weight = to_tensors(map_arrays(lambda part: part[:2], first_batch))
            predicted = model(x, training=False)
            model.compute_loss(x, y, predicted, *weight)
            model.compute_metrics(x, y, predicted, *weight)


def _report_divergence(stopping: EarlyStopping, settings: Settings) -> None:
    if stopping.diverged_at is None:
        return
    message = (
        f"Training diverged: the loss was not finite in epoch {stopping.diverged_at + 1}. "
        "Lower `learning_rate`, or normalise or clip the features."
    )
    if stopping.diverged_at == settings.initial_epoch:
        raise FloatingPointError(message)
    warn(f"{message} The model has the weights of epoch {stopping.best_epoch + 1}.")
