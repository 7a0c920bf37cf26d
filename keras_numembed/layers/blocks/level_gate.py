"""Which columns of many categories get learned vectors."""

import numpy as np
from keras import ops

from keras_numembed.binning.level_means import MAX_TARGETS, levels_differ, summarize_target
from keras_numembed.data.rows import Rows
from keras_numembed.layers.base import Tensor, register
from keras_numembed.layers.rescaling import RescalingLayer

_MANY_ROWS = 100  # With so many a level, the network may find what the levels' means do not show.


@register
class LevelGate(RescalingLayer):
    """Makes every code unknown in a column whose levels are rare.

    Their vectors would let the model memorise rows, and `TargetEncoding` says what the levels mean.
    That covers only 6 classes or targets, so with more, a column stays if its levels' means differ.

    Shapes:
        (..., features), unchanged.
    """

    uses_target = True

    def build_features(self, num_features: int) -> None:
        self.is_open = self.add_state("is_open", (num_features,))

    def state_absent_from_old_files(self) -> list[np.ndarray]:
        return [np.ones(self.num_features, np.float32)]

    def compute_state(self, rows: Rows, task: str | None) -> list[np.ndarray]:
        if rows.y is None:
            return [np.ones(rows.x.shape[1])]
        targets = summarize_target(rows, task, MAX_TARGETS + 1)
        is_covered = not targets[:, -1].any()
        is_open = []
        for codes in rows.x.T:
            known = codes[codes >= 0]
            has_many_rows = len(known) >= _MANY_ROWS * len(np.unique(known))
            is_needed = not is_covered and levels_differ(codes, targets, rows.weight)
            is_open.append(has_many_rows or is_needed)
        return [np.array(is_open)]

    def transform(self, x: Tensor) -> Tensor:
        return (x + 1) * ops.convert_to_tensor(self.is_open) - 1
