"""Which class each code stands for, when a user has coded the labels without the schema.

`labels == "leaves"` makes "leaves" class 1, although it sorts first. A schema therefore remembers
the class of some training rows, by a hash of the row, and those rows show what a code means.
"""

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment

from keras_numembed.data.rows import hash_whole_rows

Examples = tuple[tuple[int, int], ...]
"""Pairs of a row's hash and its class."""

_MIN_AGREEMENT = 0.9


def make_examples(x: np.ndarray, codes: np.ndarray) -> Examples:
    """Pairs encoded rows with their classes."""
    return tuple(zip(hash_whole_rows(x).tolist(), codes.tolist(), strict=True))


def find_order(examples: Examples, count: int, x: np.ndarray, y: np.ndarray) -> list[int] | None:
    """Returns the class that each of y's `count` codes stands for, or None if x cannot show it."""
    if y.dtype.kind not in "biuf" or len(y) != len(x):
        return None
    given = y.argmax(axis=1) if y.shape[1:] == (count,) else y.ravel()
    if len(given) != len(x) or not np.isin(given, range(count)).all():
        return None
    known = pd.DataFrame(examples, columns=["row", "own"])
    is_ambiguous = known.groupby("row").own.transform("nunique") > 1
    rows = pd.DataFrame({"row": hash_whole_rows(x.astype(np.float32)), "given": given.astype(int)})
    pairs = rows.merge(known[~is_ambiguous].drop_duplicates())
    agreement = np.eye(count) / 2  # A class that no row shows keeps its place, if it can.
    np.add.at(agreement, (pairs.given, pairs.own), 1)
    order = linear_sum_assignment(agreement, maximize=True)[1]
    is_clear = len(pairs) and np.mean(order[pairs.given] == pairs.own) >= _MIN_AGREEMENT
    return order.tolist() if is_clear else None
