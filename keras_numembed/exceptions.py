"""The package's warnings. Filter one by its class, to silence it or to make it an error."""

import inspect
import warnings


class NumEmbedWarning(UserWarning):
    """The base of every warning that this package gives."""


class ColumnWarning(NumEmbedWarning):
    """A training column is left out, or can be used but perhaps not as it was meant."""


class TargetWarning(NumEmbedWarning):
    """The target can be used, but probably not as it was meant."""


class LeakWarning(NumEmbedWarning):
    """A column seems to give the target away."""


class AlignmentWarning(NumEmbedWarning):
    """Columns are paired by position for want of their names, or records lack a key."""


class DriftWarning(NumEmbedWarning):
    """New rows are unlike the training rows: in units, range, gaps, time zone or levels."""


class TrainingWarning(NumEmbedWarning):
    """A fit learned nothing, diverged, ran out of time or could not be validated as asked."""


class SettingsWarning(NumEmbedWarning):
    """An argument has no effect, or not the intended one."""


class FileWarning(NumEmbedWarning):
    """A file or a font is missing or damaged, and something else is used."""


def warn(message: str, category: type[NumEmbedWarning]) -> None:
    """Warns from the first line outside this package."""
    level, frame = 1, inspect.currentframe()
    while frame and frame.f_globals.get("__name__", "").startswith("keras_numembed"):
        level += 1
        frame = frame.f_back
    warnings.warn(message, category, stacklevel=level)
