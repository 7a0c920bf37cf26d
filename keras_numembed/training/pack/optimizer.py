"""`Muon` for a pack."""

from collections.abc import Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_numembed.layers.base.layer import Tensor
from keras_numembed.training import muon
from keras_numembed.training.optimization import OPTIMIZER_NAME


class PackedMuon(muon.Muon):
    """Gives each member its own rate and decay, as factors of those that the pack's fit logs.

    Args:
        total_steps: As in `Muon`.
        num_members: The number of members.
        owners: For each trainable weight, each entry's member.
    """

    def __init__(self, total_steps: int, num_members: int, owners: Sequence[np.ndarray]) -> None:
        super().__init__(total_steps, name=OPTIMIZER_NAME)
        self._owners = tuple(one.astype("int32") for one in owners)
        self._factors = self.add_variable((num_members, 2), "ones", "float32", name="factors")

    def set_members(self, rates: Sequence[float], decays: Sequence[float]) -> None:
        """Sets each member's learning rate and weight decay."""
        factors = np.transpose([rates, decays]) / [muon.LEARNING_RATE, muon.WEIGHT_DECAY]
        self._factors.assign(factors.astype(np.float32))

    def update_step(self, gradient: Tensor, variable: Any, step: muon.Step) -> None:
        owners = self._owners[self._position_of(variable)]
        rate, decay = ops.unstack(ops.take(self._factors, owners, axis=0), axis=-1)
        own = step._replace(
            rate=step.rate * rate,
            adam_rate=step.adam_rate * rate,
            decay=ops.minimum(step.decay * rate * decay, 1.0),
        )
        super().update_step(gradient, variable, own)

    def _find_matrices(self, variables: Sequence[keras.Variable]) -> list[int]:
        return [
            position
            for position, one in enumerate(variables)
            if one.name == "kernel" and "block_" in one.path and min(one.shape[1:]) >= muon.MIN_SIDE
        ]

    def _notice_new_weights(self) -> None:
        """It never starts afresh by itself: one member's NaN would restart all."""
