"""A Bloom filter (Bloom, 1970), by which a layer knows the rows that it was adapted on.

It holds a few bits for each row, and no row itself. One new row in 10,000 passes for a known one.
"""

from typing import Any

import numpy as np
import pandas as pd

from keras_numembed.tabular.statistics.folds import PRIME, finest_scales, hash_rows

_BITS = 24  # In a word: as many as float32 holds exactly.
_PROBES = 6
_MIN_WORDS, _MAX_WORDS = 1024, 2**21


def count_words(rows: int) -> int:
    """Returns the length of the filter for a table with this many rows."""
    return min(max(rows, _MIN_WORDS), _MAX_WORDS)


def fit_filter(
    x: np.ndarray, codes: list[int], words: int, skips_repeats: bool
) -> list[np.ndarray]:
    """Returns the hash's scales and the filter's words, for float32 rows.

    Args:
        x, codes: The features, and which of them are categories.
        words: The filter's length.
        skips_repeats: Whether to leave out rows that share their features. New rows will too.
    """
    scales = finest_scales(x, codes)
    with np.errstate(all="ignore"):
        places, bits = _positions(x, scales, words, np)
    if skips_repeats:
        is_alone = ~pd.DataFrame(places).duplicated(keep=False).to_numpy()
        places, bits = places[is_alone], bits[is_alone]
    found = np.zeros(words, np.int32)
    np.bitwise_or.at(found, places, 1 << bits)
    return [scales, found]


def is_seen(x: Any, scales: Any, words: Any, ops: Any) -> Any:
    """Returns (rows, 1) flags, in operations that every exporter has."""
    places, bits = _positions(x, scales, words.shape[0], ops)
    shifts = ops.take(0.5 ** np.arange(_BITS, dtype="float32").reshape(-1, 1), bits, axis=0)
    shifted = ops.floor(ops.take(ops.reshape(words, (-1, 1)), places, axis=0) * shifts)
    return ops.sum(shifted - 2 * ops.floor(shifted * 0.5), axis=1) > _PROBES - 0.5


def _positions(x: Any, scales: Any, words: int, ops: Any) -> tuple[Any, Any]:
    """Returns (rows, probes) words and bits, in NumPy or in `keras.ops`."""
    first, second = (hash_rows(x, scales, seed, ops)[:, None] for seed in (1, 2))
    probes = np.arange(1, _PROBES + 1, dtype="int32")[None]
    start, stride = ops.mod(first * PRIME + second, words), ops.mod(first * second + first, words)
    places = ops.mod(start + ops.multiply(stride, probes), words)
    return places, ops.mod(ops.mod(ops.multiply(first, probes) + second, PRIME), _BITS)
