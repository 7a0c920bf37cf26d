"""The one fit under `train`, `Recipe.train` and the estimators."""

import math
import time
from collections.abc import Sequence
from typing import Any, NamedTuple

import keras
import numpy as np

from keras_numembed.arguments import check_choice
from keras_numembed.data.rows import flatten
from keras_numembed.models import adaptation, wiring
from keras_numembed.tabular.tracing import unchanged_on_error
from keras_numembed.training import calibration, outcome
from keras_numembed.training.baseline import outputs_that_learned_nothing
from keras_numembed.training.callbacks import (
    Deadline,
    EarlyStopping,
    History,
    OverfitStopping,
    ValidationRows,
)
from keras_numembed.training.compile_plan import CompilePlan
from keras_numembed.training.compiling import compile_model, with_compiled_choices
from keras_numembed.training.loop import build_before_fit, run_epochs
from keras_numembed.training.metrics import direction_of
from keras_numembed.training.refitting import Refit, epochs_for_more_rows
from keras_numembed.training.settings import Settings
from keras_numembed.training.sources import RowSource
from keras_numembed.training.splitting import Split
from keras_numembed.training.validation_units import warn_if_in_other_units

_FEW_ROWS = 40


class CheckedRows(NamedTuple):
    """What a model is trained for, and the rows whose targets have been checked against that."""

    plan: CompilePlan
    training: RowSource
    validation: RowSource | None
    factors: list[np.ndarray | None]
    """Each output's class weights."""

    @classmethod
    def of(cls, split: Split, settings: Settings) -> "CheckedRows":
        encoder = split.training.encoder
        plan = CompilePlan.infer(encoder.outputs, split.training.rows, settings)
        training = split.training.checked(plan)
        validation = split.validation.checked(plan, "validation ") if split.validation else None
        return cls(
            plan, training, validation, plan.class_factors(settings.class_weight, training.rows)
        )


class ValidatedFit(NamedTuple):
    """A fit that has not yet been repeated on all rows."""

    split: Split
    """The rows that it used, which are others if the given validation rows could not judge it."""
    settings: Settings
    rows: CheckedRows
    history: History
    refit: Refit
    epochs: int | None
    """Those up to the best, if there is one."""

    def learn_from_all_rows(self, deadline: float) -> bool:
        """Repeats the fit if the split asks for that, and tells whether it has."""
        if self.split.whole is None or self.epochs is None:
            return False
        plan, training = self.rows.plan, self.rows.training
        epochs = epochs_for_more_rows(plan, self.settings, self.epochs, self.split.growth)
        epochs = min(epochs, max(self.refit.rates) + 1)
        return self.refit.run(training, self.split.whole, plan, self.settings, epochs, deadline)


def fit(split: Split, settings: Settings, deadline: float) -> History:
    """Trains the model that the rows were read for, until `time.monotonic()` is `deadline`."""
    try:
        validated = fit_and_validate(split, settings, deadline)
        validated.learn_from_all_rows(deadline)
    finally:
        # TensorFlow would stretch these to fit a later y of another rank, and then fail.
        wiring.forget_compiled_functions(split.training.encoder.model)
    return validated.history


def fit_and_validate(
    split: Split, settings: Settings, deadline: float, stale: Sequence[Any] = ()
) -> ValidatedFit:
    """Trains on the training rows, leaving time for any refit. `stale` layers are adapted again."""
    first_deadline = split.first_deadline(deadline)
    model = split.training.encoder.model
    settings = with_compiled_choices(settings, model, split.training.encoder.outputs)

    # Check.
    plan, training, validation, factors = rows = CheckedRows.of(split, settings)
    if validation and not split.is_held_out:
        warn_if_in_other_units(model, training.rows, validation.rows, plan.outputs)
    stopping = _early_stopping(plan, settings, validation)

    # Adapt and compile.
    with unchanged_on_error(model):
        refit = Refit(adapt_model(rows, split.whole, stale))
        batches = training.training_batches(plan, settings, factors)
        compile_model(model, plan, training.rows, settings, len(batches))
    calibration.bound_members(plan, training.rows)
    build_before_fit(model, batches.first)

    callbacks = [
        ValidationRows(split.validation_numbers),
        *(settings.callbacks or ()),
        *([refit] if split.whole else []),
    ]
    if settings.stops_on_overfit and _is_log_loss(plan, stopping.monitor):
        callbacks.append(OverfitStopping())
    clock = Deadline(first_deadline)
    if deadline < math.inf:
        callbacks.append(clock)
    epochs = range(settings.initial_epoch, settings.max_epochs)

    # Run, and calibrate on the validation rows.
    scored = validation.scoring_batches(plan) if validation else None
    history = run_epochs(model, batches, scored, stopping, callbacks, epochs, settings.verbose)
    is_cut_short = time.monotonic() >= first_deadline and len(history.epoch) < len(epochs)
    outcome.report_stopping(stopping, settings)
    if validation and scored and stopping.has_best:
        scores = calibration.blend_if_better(model, plan, validation.rows, scored, stopping)
        history.amend(stopping.best_epoch, scores)
        calibration.calibrate_quantiles(model, plan, validation.rows)

    # Judge the result.
    failed = []
    if validation or len(epochs) > 1:  # Else it is a trial run, or a step of a loop.
        seen = plan.encode(training.rows, factors)
        judged = plan.encode(validation.rows, factors) if validation else seen
        failed = outputs_that_learned_nothing(model, plan, seen, judged)
    if failed and split.whole_numbers is not None and time.monotonic() < deadline:
        # The validation rows are too unlike the others to have chosen an epoch.
        refit.start_over()
        return fit_and_validate(split.at_random(), settings, deadline, refit.adapted)
    outcome.report_no_learning(failed, validation is not None, is_cut_short)
    if clock.was_overruled and time.monotonic() > deadline:
        outcome.report_overrun(time.monotonic() - deadline)
    best = stopping.best_epoch + 1 if stopping.has_best else None
    return ValidatedFit(split, settings, rows, history, refit, best)


def _early_stopping(
    plan: CompilePlan, settings: Settings, validation: RowSource | None
) -> EarlyStopping:
    if validation is None:
        return EarlyStopping("loss", "last", None)
    monitor = settings.monitor or plan.monitor
    if plan.only_output and not flatten(settings.metrics) and not settings.callbacks:
        names = ["loss", *(metric.name for metric in plan.metrics(None)[0])]
        check_choice("monitor", monitor, (*names, *(f"val_{name}" for name in names)))
    mode = direction_of(monitor, settings.mode, plan.metrics(settings.metrics))
    needs_evidence = _is_log_loss(plan, monitor) and len(validation) < _FEW_ROWS
    margin = settings.min_evidence / len(validation) if needs_evidence else 0.0
    return EarlyStopping(monitor, mode, settings.patience, margin)


def _is_log_loss(plan: CompilePlan, monitor: str) -> bool:
    return monitor == "val_loss" and all(o.has_classes and o.loss is None for o in plan.outputs)


def adapt_model(
    rows: CheckedRows, whole: RowSource | None, stale: Sequence[Any]
) -> list[keras.layers.Layer]:
    """Adapts the layers that are `stale` or not yet adapted, and returns them."""
    plan, training, validation, factors = rows
    model, all_rows = training.encoder.model, (whole or training).rows
    layers = adaptation.adapt_for_training(
        model,
        training.rows,
        plan.outputs,
        all_rows,
        stale,
        has_class_weight=any(one is not None for one in factors),
    )
    for source in filter(None, (training, validation)):
        if message := adaptation.missing_value_problem(model, source.rows):
            raise adaptation.MissingValueError(message)
    return layers
