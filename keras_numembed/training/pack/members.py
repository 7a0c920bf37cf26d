"""What differs between the members of a pack."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import keras
import numpy as np

from keras_numembed.backends import copy_to_numpy
from keras_numembed.training.pack.slices import Weights

_NEAR = 0.15  # A deviation, as a share of a range.
_OF_THE_BACKBONE = ("num_blocks", "dropout", "dropout_blocks")


class Span(NamedTuple):
    """The values of one setting: integers if `low` is one."""

    low: float
    high: float
    default: float
    log: bool = False

    def value_at(self, share: float) -> float:
        """Returns the value that lies so far along, from 0 to 1."""
        if isinstance(self.low, int):
            return min(int(self.low + share * (self.high + 1 - self.low)), int(self.high))
        if self.log:
            return self.low * (self.high / self.low) ** share
        return self.low + share * (self.high - self.low)

    def share_of(self, value: float) -> float:
        """Undoes `value_at`."""
        if isinstance(self.low, int):
            return (value + 0.5 - self.low) / (self.high + 1 - self.low)
        if self.log:
            return float(np.log(value / self.low) / np.log(self.high / self.low))
        return (value - self.low) / (self.high - self.low or 1)


class Member(NamedTuple):
    """All that decides how one network trains."""

    settings: Mapping[str, float]
    seed: int


def spans_around(learning_rate: float, weight_decay: float) -> dict[str, Span]:
    """Returns each setting's values, given the recipe's rate and decay for the table."""
    return {
        "learning_rate": Span(learning_rate / 4, learning_rate * 2.5, learning_rate, log=True),
        "weight_decay": Span(weight_decay / 6, weight_decay * 5, weight_decay, log=True),
        "num_blocks": Span(1, 3, 3),
        "dropout": Span(0.0, 0.5, 0.15),
        "dropout_blocks": Span(1, 3, 2),
        "sigma": Span(0.02, 1.0, 0.1, log=True),
        "fine_sigma": Span(0.3, 20.0, 3.0, log=True),
        "piecewise_scale": Span(0.03, 1.5, 0.3, log=True),
    }


def draw_members(
    spans: Mapping[str, Span], count: int, near: Sequence[Member], rng: np.random.Generator
) -> list[Member]:
    """Returns members that spread evenly over each span, or else lie near some earlier ones."""
    shares = (rng.permuted(np.indices((len(spans), count))[1], axis=1).T + 0.5) / count
    if near:
        centers = [[spans[name].share_of(one.settings[name]) for name in spans] for one in near]
        shares = np.resize(centers, shares.shape) + rng.normal(0, _NEAR, shares.shape)
    return [
        Member(
            {name: spans[name].value_at(share) for name, share in zip(spans, row, strict=True)},
            int(rng.integers(2**31)),
        )
        for row in shares.clip(0, 1).tolist()
    ]


def initial_weights(member: Member, single: keras.Model, untrained: Weights) -> Weights:
    """Returns how a member starts, given the weights of an untrained pack of one.

    A kernel's entries are drawn independently, so shuffling each column gives another draw without
    building a model. A bias has one row, and keeps any base rate.
    """
    rng = np.random.default_rng(member.seed)
    sigmas = iter([member.settings["sigma"], member.settings["fine_sigma"]])
    weights = []
    for weight, values in zip(single.weights, untrained, strict=True):
        if weight.name in member.settings:
            values = np.full_like(values, member.settings[weight.name])
        elif weight.name == "frequencies":
            values = rng.normal(0, next(sigmas), values.shape).astype(values.dtype)
        elif weight.trainable:
            columns = values.reshape(-1, values.shape[-1])
            values = rng.permuted(columns, axis=0).reshape(values.shape)
        weights.append(values)
    return weights


def as_arguments(model: keras.Model) -> dict[str, Any]:
    """Returns the settings of a pack's first member, as the arguments of an estimator."""
    spans, found = spans_around(1.0, 1.0), {}
    for weight in model.weights:
        if weight.name in spans:
            value = float(copy_to_numpy(weight)[0])
            is_count = isinstance(spans[weight.name].low, int)
            found[weight.name] = round(value) if is_count else float(f"{value:.3g}")
    options = {name: found.pop(name) for name in _OF_THE_BACKBONE}
    return found | {"backbone_options": options}
