"""What Keras's own losses say about the target. A user's says nothing, whatever its name."""

from typing import Any

from keras import losses

# Each loss as a class and as a function, and the form in which it takes classes.
_FORMS = (
    (losses.BinaryCrossentropy, losses.binary_crossentropy, "binary"),
    (losses.BinaryFocalCrossentropy, losses.binary_focal_crossentropy, "binary"),
    (losses.CategoricalCrossentropy, losses.categorical_crossentropy, "one-hot"),
    (losses.CategoricalFocalCrossentropy, losses.categorical_focal_crossentropy, "one-hot"),
    (losses.CategoricalHinge, losses.categorical_hinge, "one-hot"),
    (losses.KLDivergence, losses.kl_divergence, "distribution"),
    (losses.SparseCategoricalCrossentropy, losses.sparse_categorical_crossentropy, "codes"),
    (losses.Hinge, losses.hinge, "signs"),
    (losses.SquaredHinge, losses.squared_hinge, "signs"),
)
_MEANS = ("sum_over_batch_size", "mean")
_OVER_THE_BATCH = ("circle", "dice", "tversky")
_ERRORS = {
    "squared": (losses.MeanSquaredError, losses.mean_squared_error),
    "absolute": (losses.MeanAbsoluteError, losses.mean_absolute_error),
    "huber": (losses.Huber, losses.huber, losses.LogCosh, losses.get("log_cosh")),
}


def error_of(loss: Any) -> str | None:
    """Returns "squared", "absolute" or "huber" for a loss of Keras's in the target's units."""
    loss = losses.get(loss)
    return next((name for name, own in _ERRORS.items() if loss in own or type(loss) in own), None)


def is_mean_over_rows(loss: Any) -> bool:
    """Tells whether a loss is known to be the mean of one value for each row."""
    loss = losses.get(loss)
    if loss is None:
        return True
    name = getattr(loss, "__name__", type(loss).__name__).lower()
    if isinstance(loss, losses.Loss) and not (loss.reduction or "").startswith(_MEANS):
        return False
    is_known = is_keras_own(loss) or loss.__module__.startswith("keras_numembed.")
    return is_known and name not in _OVER_THE_BATCH


def class_form(loss: Any) -> str | None:
    """Returns "binary", "one-hot", "distribution", "codes" or "signs" for a loss of Keras's."""
    for kind, function, form in _FORMS:
        if isinstance(loss, kind) or loss in (function, function.__name__, kind.__name__):
            return form
    return None


def is_poisson(loss: Any) -> bool:
    """Tells Keras's Poisson loss, which needs a target of 0 or more."""
    return isinstance(loss, losses.Poisson) or loss is losses.poisson


def is_keras_own(loss: Any) -> bool:
    """Tells a loss that Keras ships from one that the user wrote."""
    module = type(loss).__module__ if isinstance(loss, losses.Loss) else loss.__module__
    return module.partition(".")[0] == "keras"
