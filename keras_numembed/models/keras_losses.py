"""What Keras's own losses say about the target. A user's says nothing, whatever its name."""

from typing import Any

import keras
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


def is_same_loss(first: Any, second: Any) -> bool:
    """Tells whether two losses, as names, functions or objects, compute the same."""
    first, second = (_as_object(one) for one in (first, second))
    if not isinstance(first, losses.Loss) or type(first) is not type(second):
        return first is second
    return first is second or _options(first) == _options(second)


def _as_object(loss: Any) -> Any:
    loss = losses.get(loss)
    if loss is losses.mean_squared_error:
        return losses.MeanSquaredError()
    return next((kind() for kind, function, _ in _FORMS if loss is function), loss)


def _options(loss: keras.losses.Loss) -> dict[str, Any]:
    return {key: one for key, one in loss.get_config().items() if key not in ("name", "dtype")}
