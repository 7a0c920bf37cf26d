"""The base of the encodings that cannot tell the two ends of one bin apart."""

import numpy as np

from keras_numembed.binning.edges import merge_edges
from keras_numembed.data.rows import Rows
from keras_numembed.layers.bin_encoding import BinEncoding


class StepEncoding(BinEncoding):
    """Halves the bin of a feature that `adapt` finds only one for, so that 0 and 1 differ."""

    def find_edges(self, rows: Rows, task: str | None) -> list[np.ndarray]:
        return [
            merge_edges(np.linspace(float(edges[0]), float(edges[1]), 3))
            if len(edges) == 2 <= self.num_bins
            else edges
            for edges in super().find_edges(rows, task)
        ]
