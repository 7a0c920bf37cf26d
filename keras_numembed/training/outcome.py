"""Telling the user when a fit has not gone as it should."""

from keras_numembed.exceptions import TrainingWarning, warn
from keras_numembed.tabular.heads.output import Output
from keras_numembed.training.callbacks import MIN_STEPS, EarlyStopping
from keras_numembed.training.settings import Settings


def report_stopping(stopping: EarlyStopping, settings: Settings) -> None:
    """Warns of a fit that could not go by its monitor, or that diverged: at once, an error."""
    if stopping.has_no_score:
        warn(
            f"The validation rows give no {stopping.monitor!r}, perhaps for lack of a rare class, "
            "so the loss chose when to stop.",
            TrainingWarning,
        )
    if stopping.diverged_at is None:
        return
    message = (
        f"Training diverged: the loss was not finite in epoch {stopping.diverged_at + 1}. "
        "Lower `learning_rate`, or normalise or clip the features."
    )
    if stopping.diverged_at == settings.initial_epoch:
        raise FloatingPointError(message)
    warn(
        f"{message} The model has the weights of epoch {stopping.best_epoch + 1}.", TrainingWarning
    )


def report_no_learning(failed: list[Output], has_validation: bool, is_cut_short: bool) -> None:
    """Warns of the outputs that are no better than a constant."""
    if not failed:
        return
    names = [output.name for output in failed if output.name]
    subject = f"The outputs {names} predict" if names else "The model predicts"
    rows = "validation" if has_validation else "training"
    cause = "Either the columns say little about y, or it needs more steps or another rate."
    if is_cut_short:
        cause = "The `time_limit` ended the fit: raise it."
    warn(f"{subject} the {rows} rows no better than a constant does. {cause}", TrainingWarning)


def report_overrun(seconds: float) -> None:
    """Warns that the steps which always run have outlasted the time limit."""
    warn(
        f"The fit ran {seconds:.1f} s over its `time_limit`, which ended before the first "
        f"{MIN_STEPS} steps. Those always run, so that the model learns. More time may give a "
        "better one.",
        TrainingWarning,
    )
