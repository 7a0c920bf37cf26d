"""Where each member's weights lie in a pack's.

A weight that has the same shape for any number of members is shared: it is state from `adapt`.
Any other is M times as long on one axis. On its first axis the members take turns, and on its
last each has a block.
"""

from collections.abc import Sequence

import keras
import numpy as np

Weights = list[np.ndarray]


def owners(shape: Sequence[int], single_shape: Sequence[int]) -> np.ndarray:
    """Returns each entry's member, in an array that broadcasts to the pack's weight."""
    if shape[0] != single_shape[0]:
        members = np.arange(shape[0]) % (shape[0] // single_shape[0])
        return members.reshape(-1, *[1] * (len(shape) - 1))
    return (np.arange(shape[-1]) // single_shape[-1]).reshape(*[1] * (len(shape) - 1), -1)


def take_member(weights: Weights, single: keras.Model, member: int) -> Weights:
    """Returns one member's weights, as a pack of one takes them."""
    taken = []
    for values, (*shape,) in zip(weights, (one.shape for one in single.weights), strict=True):
        if values.shape[0] != shape[0]:
            values = values[member :: values.shape[0] // shape[0]].copy()
        elif values.shape[-1] != shape[-1]:
            values = values[..., member * shape[-1] : (member + 1) * shape[-1]].copy()
        taken.append(values)
    return taken


def set_members(model: keras.Model, members: Sequence[Weights]) -> None:
    """Gives a pack the weights of as many packs of one. The first brings the shared state."""
    joined = []
    for weight, parts in zip(model.weights, zip(*members, strict=True), strict=True):
        if weight.shape[0] != parts[0].shape[0]:
            joined.append(np.stack(parts, axis=1).reshape(weight.shape))
        elif weight.shape[-1] != parts[0].shape[-1]:
            joined.append(np.concatenate(parts, axis=-1))
        else:
            joined.append(parts[0])
    model.set_weights(joined)


def are_finite(weights: Weights, single: keras.Model) -> bool:
    """Tells whether a member has not diverged."""
    pairs = zip(single.weights, weights, strict=True)
    return all(np.isfinite(values).all() for weight, values in pairs if weight.trainable)
