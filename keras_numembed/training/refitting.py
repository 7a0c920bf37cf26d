"""Training once more from the same start, on all rows, as the validation rows have chosen."""

import math
import time
from collections.abc import Sequence

import keras

from keras_numembed.backends import copy_to_numpy
from keras_numembed.exceptions import TrainingWarning, warn
from keras_numembed.models import adaptation
from keras_numembed.models.batches import Batches
from keras_numembed.training import calibration
from keras_numembed.training.callbacks import Deadline, EarlyStopping, Logs
from keras_numembed.training.compile_plan import CompilePlan
from keras_numembed.training.loop import run_epochs
from keras_numembed.training.muon import Muon
from keras_numembed.training.optimization import inner_optimizer
from keras_numembed.training.settings import Settings
from keras_numembed.training.sources import RowSource


class Refit(keras.callbacks.Callback):
    """Notes how a fit starts and which rate each epoch has, and can then repeat it on other rows.

    The compiled step is used again, and so is what the validation rows have calibrated.

    Args:
        adapted: The layers that the fit has adapted.
    """

    def __init__(self, adapted: Sequence[keras.layers.Layer]) -> None:
        super().__init__()
        self.adapted = list(adapted)
        self.rates: dict[int, float] = {}

    def on_train_begin(self, logs: Logs | None = None) -> None:
        self.initial_weights = self.model.get_weights()
        self.initial_state = list(map(copy_to_numpy, self.model.optimizer.variables))

    def on_epoch_begin(self, epoch: int, logs: Logs | None = None) -> None:
        self.rates[epoch] = float(copy_to_numpy(self.model.optimizer.learning_rate))

    def start_over(self) -> None:
        """Gives the model and its optimizer the state that they began with."""
        self.model.set_weights(self.initial_weights)
        for variable, value in zip(self.model.optimizer.variables, self.initial_state, strict=True):
            variable.assign(value)

    def run(
        self,
        training: RowSource,
        whole: RowSource,
        plan: CompilePlan,
        settings: Settings,
        epochs: int,
        end: float,
    ) -> bool:
        """Trains up to that epoch, and tells whether it could. If not, the model is as it was."""
        model = whole.encoder.model
        validated, is_finished = model.get_weights(), False
        try:
            if time.monotonic() < end:
                calibrated = calibration.Calibration(model, plan, training.rows)
                if self._train(model, whole.checked(plan), plan, settings, epochs, end):
                    calibrated.restore()
                    is_finished = True
        finally:
            if not is_finished:
                model.set_weights(validated)
        if not is_finished:
            cause = "the `time_limit` was reached" if time.monotonic() >= end else "it diverged"
            warn(
                f"The model has not learned from the validation rows: in the refit, {cause}.",
                TrainingWarning,
            )
        return is_finished

    def _train(
        self,
        model: keras.Model,
        whole: RowSource,
        plan: CompilePlan,
        settings: Settings,
        epochs: int,
        end: float,
    ) -> bool:
        if settings.verbose:
            print(f"Repeating the fit on all {len(whole):,} rows")
        self.start_over()
        batches = adapt_to_all_rows(whole, plan, settings, self.adapted)

        callbacks: list[keras.callbacks.Callback] = []
        if isinstance(model.optimizer.learning_rate, keras.Variable):  # Else it is a schedule.
            callbacks.append(keras.callbacks.LearningRateScheduler(lambda e: self.rates[e]))
        if end < math.inf:
            callbacks.append(Deadline(end, min_steps=0))
        stopping = EarlyStopping("loss", "last", None)
        planned = range(settings.initial_epoch, epochs)
        history = run_epochs(model, batches, None, stopping, callbacks, planned, settings.verbose)
        # No validation rows will pick a good moment or calibrate this one, so its noise must go.
        if isinstance(optimizer := inner_optimizer(model.optimizer), Muon):
            optimizer._move_to_average(model.trainable_variables)
        return len(history.epoch) == len(planned) and stopping.diverged_at is None


def adapt_to_all_rows(
    whole: RowSource, plan: CompilePlan, settings: Settings, layers: list[keras.layers.Layer]
) -> Batches:
    """Adapts these layers again, on the checked rows of a refit, and returns its batches."""
    adaptation.adapt_layers(whole.encoder.model, layers, whole.rows, plan.outputs)
    calibration.bound_members(plan, whole.rows)
    factors = plan.class_factors(settings.class_weight, whole.rows)
    return whole.training_batches(plan, settings, factors)


def epochs_for_more_rows(plan: CompilePlan, settings: Settings, best: int, growth: float) -> int:
    """Returns the epochs that give `growth` times the rows as many passes as `best` gave.

    Calibrated probabilities and quantiles hold only for as many steps, so those get no more.
    """
    is_calibrated = any(o.task != "regression" or o.has_quantiles for o in plan.outputs)
    if is_calibrated or settings.steps_per_epoch is None:  # With None, an epoch is a pass.
        return best
    return settings.initial_epoch + round((best - settings.initial_epoch) * growth)
