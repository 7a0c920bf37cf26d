"""How an ensemble's members each learn from their own loss.

A Keras loss takes one prediction a row. A `TableModel` trains with each member's prediction as a
row of its own, which is exact. Any other model scores one random member in each row, and estimates
the other members' gradients from that one's.
"""

import contextlib
import threading
from collections.abc import Iterator
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_numembed.layers.base.layer import Tensor
from keras_numembed.tabular.heads.output import link_of


class _Mode(threading.local):
    has_members_as_rows = False


_MODE = _Mode()


@contextlib.contextmanager
def members_as_rows(is_on: bool = True) -> Iterator[None]:
    """Within this, an ensemble in training gives (rows * members, units), row by row."""
    before, _MODE.has_members_as_rows = _MODE.has_members_as_rows, is_on
    try:
        yield
    finally:
        _MODE.has_members_as_rows = before


def are_members_rows() -> bool:
    """Tells whether this thread is within `members_as_rows`."""
    return _MODE.has_members_as_rows


def for_training(
    members: Tensor,
    activation: Any,
    label_smoothing: float | None,
    seed: Any,
    may_be_rows: bool,
    are_separate: bool = False,
) -> Tensor:
    """Returns what the loss gets for (rows, members, units) values before the activation."""
    link, units = link_of(activation), members.shape[-1]
    if may_be_rows and are_members_rows():
        x = members if are_separate else ops.reshape(members, (-1, units))
    else:
        is_chosen = draw_members(members, seed)
        x = score_one_train_all(members, is_chosen, activation(members), link == "softmax")
    if label_smoothing and link in ("sigmoid", "softmax"):
        x = smooth_labels(x, activation(x), label_smoothing)
    return activation(x if len(x.shape) == 2 else ops.reshape(x, (-1, units)))


def draw_members(members: Tensor, seed: keras.random.SeedGenerator) -> Tensor:
    """Returns (rows, members, 1), with a 1 for one random member in each row."""
    count = members.shape[1]
    # JAX takes far longer to compile `randint`.
    draws = keras.random.uniform((ops.shape(members)[0], 1, 1), dtype="float32", seed=seed)
    numbers = np.arange(count, dtype="float32").reshape(1, count, 1)
    return ops.cast(ops.equal(ops.floor(draws * count), numbers), members.dtype)


def score_one_train_all(
    members: Tensor, is_chosen: Tensor, predictions: Tensor, has_one_slope: bool
) -> Tensor:
    """Returns each row's chosen member, and estimates the others' gradients from that one's.

    Under squared error, cross-entropy and the Poisson loss, the gradient before the activation is
    `slope * (prediction - y)`. So two members' gradients differ by `slope` times the difference of
    their predictions, whatever y is. The choice is random, so a regression of the chosen members'
    gradients on their distances from the mean finds that slope. Under any other loss it finds the
    mean slope over the rows. A row takes the slope from the other rows, and as far as they cannot
    give one, as in a batch of one, it trains its chosen member alone.

    Args:
        members: (rows, members, units), before the activation.
        is_chosen: (rows, members, 1), with one 1 in each row.
        predictions: `members` after the activation.
        has_one_slope: Whether the units share their slope, as under a softmax.
    """
    axes = (1, 2) if has_one_slope else 1

    @ops.custom_gradient
    def choose(members: Tensor, is_chosen: Tensor, predictions: Tensor) -> Tensor:
        def gradient(*args: Tensor, upstream: Tensor = None) -> tuple[Tensor, ...]:
            upstream = args[0] if upstream is None else upstream  # PyTorch passes it by name.
            upstream, count = ops.expand_dims(upstream, 1), predictions.shape[1]
            distances = predictions - ops.mean(predictions, axis=1, keepdims=True)
            distances = distances * _has_weight(upstream)
            chosen = ops.sum(distances * is_chosen, axis=1, keepdims=True)

            products = ops.sum(upstream * chosen, axis=axes, keepdims=True)
            squares = ops.sum(ops.square(distances), axis=axes, keepdims=True) / count
            all_squares = ops.sum(squares, axis=0) + 1e-30
            slope = (ops.sum(products, axis=0) - products) / all_squares
            own_share = squares / all_squares

            estimated = (upstream * (1 - own_share) + slope * (distances - chosen)) / count
            each = estimated + upstream * own_share * is_chosen
            return each, ops.zeros_like(is_chosen), ops.zeros_like(predictions)

        return ops.sum(members * is_chosen, axis=1), gradient

    return choose(members, is_chosen, ops.stop_gradient(predictions))


def default_label_smoothing(rows: int) -> float:
    """Returns as much as 16 rows with random labels would add.

    Without any, a network that can separate its few training rows grows certain without bound, and
    its rare errors then make up most of the log loss.
    """
    return min(16 / rows, 0.02)


def smooth_labels(logits: Tensor, probabilities: Tensor, amount: float) -> Tensor:
    """Returns the logits, whose gradient also pulls towards the batch's mean prediction.

    They are (rows, units), or (rows, members, units), in which each member goes by its own mean.
    Keras's own `label_smoothing` pulls towards equal shares, which inflates a rare class.
    """

    def total(values: Tensor) -> Tensor:
        return ops.sum(values, axis=(0, -1), keepdims=True)

    @ops.custom_gradient
    def smooth(logits: Tensor, probabilities: Tensor) -> Tensor:
        def gradient(*args: Tensor, upstream: Tensor = None) -> tuple[Tensor, ...]:
            upstream = args[0] if upstream is None else upstream
            counts = _has_weight(upstream)
            base_rates = ops.sum(probabilities * counts, axis=0) / ops.maximum(total(counts), 1)
            # Under a cross-entropy, the gradient's sign shows the label, and so a row's weight.
            errors = (probabilities - ops.cast(upstream < 0, upstream.dtype)) * ops.sign(upstream)
            weight = total(ops.abs(upstream)) / ops.maximum(total(errors), 1e-6)
            pull = (probabilities - base_rates) * counts * (weight * amount)
            return upstream + pull, ops.zeros_like(probabilities)

        return logits * 1, gradient

    return smooth(logits, ops.stop_gradient(probabilities))


def _has_weight(gradient: Tensor) -> Tensor:
    """Returns 0 for each row that the loss ignores, and else 1."""
    return ops.sign(ops.sum(ops.abs(gradient), axis=-1, keepdims=True))
