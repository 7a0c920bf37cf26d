"""Rows that come sorted, as in a file that was saved by label or by date, and mixing them."""

import tempfile
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from keras_numembed.data.rows import Rows, flatten, map_arrays
from keras_numembed.models.tasks import decide_task
from keras_numembed.tabular.heads.output import Output

_SEGMENTS = 16
_BEYOND_CHANCE = 80  # Chi-squared, with up to 15 degrees of freedom.
_MAX_WATCHED_COLUMNS = 256


def order_for_validation_split(outputs: Sequence[Output], rows: Rows) -> np.ndarray:
    """Returns the rows' numbers, with the classes interleaved if the table is sorted by class.

    Its last rows, which `validation_split` takes, would otherwise all be of one class.
    """
    numbers = np.arange(len(rows))
    for output, y in zip(outputs, rows.y, strict=False):
        if y is None or y.size != len(y) or decide_task(output) not in ("binary", "multiclass"):
            continue
        codes = pd.factorize(y.ravel())[0]  # In the order of their first rows.
        if (np.diff(codes) >= 0).all():
            sizes = np.bincount(codes)
            places = numbers - (sizes.cumsum() - sizes)[codes]
            return np.argsort(places / sizes[codes], kind="stable")
    return numbers


def is_in_order(batches: Iterable[Rows]) -> bool:
    """Tells whether some column's mean, or the target's, changes along a stream beyond chance."""
    counts, sums, squares, shapes = [], [], 0.0, set()
    for batch in batches:
        arrays = flatten([batch.y, batch.x])
        shapes.add(tuple(array.shape[1:] for array in arrays))
        numbers = [one.reshape(len(one), -1) for one in arrays if one.dtype.kind in "biuf"]
        if len(shapes) > 1 or not numbers:
            return False  # Sequences of many lengths cannot be put in other batches.
        values = np.hstack([one[:, :_MAX_WATCHED_COLUMNS] for one in numbers], dtype=np.float64)
        values = np.arcsinh(np.nan_to_num(values))  # So that no outlier hides the order.
        counts.append(len(values))
        sums.append(values.sum(axis=0))
        squares = squares + np.square(values).sum(axis=0)
    starts = np.unique(np.arange(_SEGMENTS) * len(counts) // _SEGMENTS)
    rows, totals = np.add.reduceat(counts, starts)[:, None], np.add.reduceat(sums, starts)
    mean = totals.sum(axis=0) / rows.sum()
    between = (rows * np.square(totals / rows - mean)).sum(axis=0)
    variance = np.maximum(squares / rows.sum() - mean**2, 1e-12)
    return bool((between > _BEYOND_CHANCE * variance).any())


def spill_to_disk(batches: Iterable[Rows]) -> Rows:
    """Joins the batches in temporary files, from which any rows can then be read."""
    stores: list[Any] = []
    for batch in batches:
        stores = stores or map_arrays(_Store, list(batch.parts))
        map_arrays(_Store.append, stores, list(batch.parts))
    return Rows(*map_arrays(_Store.as_array, stores))


class _Store:
    """One array, which grows in a file that has no name. Text stays in memory."""

    def __init__(self, first: np.ndarray) -> None:
        self.dtype, self.shape = first.dtype, first.shape[1:]
        self.file = tempfile.TemporaryFile()  # noqa: SIM115
        self.texts: list[np.ndarray] = []

    def append(self, array: np.ndarray) -> None:
        if self.dtype == object:
            self.texts.append(array)
        else:
            self.file.write(array.astype(self.dtype).tobytes())

    def as_array(self) -> np.ndarray:
        with self.file:
            self.file.flush()
            if self.texts:
                return np.concatenate(self.texts)
            return np.asarray(np.memmap(self.file, self.dtype, "r")).reshape(-1, *self.shape)
