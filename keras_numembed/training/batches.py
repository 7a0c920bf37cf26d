"""The batches that `train` gives to `fit`, from arrays or from a stream.

Keras's own shuffle of arrays takes no seed, and on TensorFlow it can repeat one order in every
epoch. Its engines for several devices also need batches that the device count divides.
"""

import functools
import math
import random
import sys
from collections.abc import Callable, Iterator
from typing import Any

import keras
import numpy as np

from keras_numembed.data.streams import Batch, iterate_batches
from keras_numembed.models.inputs import take_rows
from keras_numembed.training.problem import Split


class Batches(keras.utils.PyDataset):
    """Checked batches, each padded with weightless rows until `replicas` divides it."""

    def __init__(self, sample: Split, count: int, replicas: int) -> None:
        super().__init__()
        self.count, self.replicas = count, replicas
        self.mean_weight = 1.0 if sample.weight is None else sample.weight.mean()
        self.epoch = 0

    def __len__(self) -> int:
        return self.count

    def read(self, index: int) -> Split:
        """Returns one batch of the present epoch."""
        raise NotImplementedError

    def __getitem__(self, index: int) -> tuple[Any, ...]:
        batch = self.read(index)
        x, y, rows = batch.x, batch.y, len(batch.y)
        if batch.weight is None and self.replicas == 1:
            return _with_text_as_tensors(x), y
        weight = np.ones(rows) if batch.weight is None else batch.weight / self.mean_weight
        if extra := -rows % self.replicas:
            x, y = take_rows((x, y), np.arange(rows + extra) % rows)
            weight = np.pad(weight, (0, extra)) * (rows + extra) / rows  # Keeps the mean loss.
        return _with_text_as_tensors(x), y, weight.astype(np.float32)


class ArrayBatches(Batches):
    """Batches of arrays, in an order that depends only on a seed and the epoch.

    With `steps`, an epoch is that many full batches, which run on from one shuffle to the next.
    """

    def __init__(
        self, split: Split, size: int, replicas: int, *, shuffle: bool, steps: int | None = None
    ) -> None:
        rows = len(split.y)
        size = min(size, rows)
        super().__init__(split, steps or math.ceil(rows / size), replicas)
        self.split, self.size, self.rows_per_epoch = split, size, steps * size if steps else rows
        seed = random.getrandbits(64)
        self.order = functools.lru_cache(2)(
            lambda turn: np.random.default_rng([seed, turn]).permutation(rows)
        )
        self.shuffle = shuffle

    def read(self, index: int) -> Split:
        start = index * self.size
        chosen: Any = slice(start, start + self.size)
        if self.shuffle:
            count = min(self.size, self.rows_per_epoch - start)
            turn, start = divmod(self.epoch * self.rows_per_epoch + start, len(self.split.y))
            chosen = self.order(turn)[start : start + count]
            if len(chosen) < count:
                chosen = np.concatenate([chosen, self.order(turn + 1)[: count - len(chosen)]])
        weight = None if self.split.weight is None else self.split.weight[chosen]
        return Split(take_rows(self.split.x, chosen), self.split.y[chosen], weight)


class StreamBatches(Batches):
    """A stream's own batches, each passed through `check`. `fit` must ask for them in order.

    With `is_continuous`, an epoch starts where the last one stopped, and not at the stream's start.
    """

    def __init__(
        self,
        stream: Any,
        sample: Split,
        count: int,
        replicas: int,
        check: Callable[..., Split],
        *,
        is_continuous: bool = False,
    ) -> None:
        super().__init__(sample, count, replicas)
        self.stream, self.check, self.is_continuous = stream, check, is_continuous
        self._batches: Iterator[Batch] = iter(())

    def read(self, index: int) -> Split:
        batch = next(self._batches, None) if index or self.is_continuous else None
        if batch is None:
            if isinstance(self.stream, keras.utils.PyDataset):  # Where it may reshuffle.
                self.stream.on_epoch_end()
                self.stream.on_epoch_begin()
            self._batches = iterate_batches(self.stream, sys.maxsize)
            batch = next(self._batches, None)
        if batch is None:
            raise ValueError(
                "The dataset ran out of batches, and cannot be read again. A generator must last "
                "for `steps_per_epoch` batches to adapt on, and as many in each epoch."
            )
        return self.check(*batch)


def _with_text_as_tensors(inputs: Any) -> Any:
    """Keras takes no NumPy array of text from a `PyDataset`."""
    return keras.tree.map_structure(
        lambda part: keras.ops.convert_to_tensor(part) if part.dtype == object else part, inputs
    )
