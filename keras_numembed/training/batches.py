"""The batches that `train` gives to `fit`, from arrays or from a stream.

Keras's own shuffle of arrays takes no seed, and on TensorFlow it can repeat one order in every
epoch. Its engines for several devices also need batches that the device count divides.
"""

import functools
import math
import random
from collections.abc import Callable, Iterator
from typing import Any

import keras
import numpy as np

from keras_numembed.data.rows import Rows, map_arrays
from keras_numembed.models.stream_batches import StreamCursor


class Batches(keras.utils.PyDataset):
    """Encoded batches, each padded with weightless rows until `replicas` divides it."""

    is_encoded = True

    def __init__(self, sample: Rows, count: int, replicas: int) -> None:
        super().__init__()
        self.count, self.replicas = count, replicas
        self.mean_weight = map_arrays(lambda weight: weight.mean() or 1.0, sample.weight)
        self.epoch = 0

    def __len__(self) -> int:
        return self.count

    def read(self, index: int) -> Rows:
        """Returns one batch of the present epoch."""
        raise NotImplementedError

    def __getitem__(self, index: int) -> tuple[Any, ...]:
        batch = self.read(index)
        rows, weight = len(batch), None
        if batch.weight is not None:
            weight = map_arrays(np.divide, batch.weight, self.mean_weight)
        elif self.replicas > 1:
            weight = map_arrays(lambda y: np.ones(rows), batch.y)
        if extra := -rows % self.replicas:
            batch = batch.take(np.arange(rows + extra) % rows)
            # The factor keeps the mean loss.
            weight = map_arrays(lambda w: np.pad(w, (0, extra)) * (rows + extra) / rows, weight)
        return self.for_keras(batch, weight)

    def for_keras(self, batch: Rows, weight: Any) -> tuple[Any, ...]:
        """Returns (x, y) or (x, y, weight)."""
        x = map_arrays(_text_as_tensor, batch.x)
        if weight is None:
            return x, batch.y
        return x, batch.y, map_arrays(lambda w: w.astype(np.float32), weight)


class ArrayBatches(Batches):
    """Batches of arrays, in an order that depends only on a seed and the epoch.

    With `steps`, an epoch is that many full batches, which run on from one pass to the next.
    """

    def __init__(
        self, rows: Rows, size: int, replicas: int, *, shuffle: bool, steps: int | None = None
    ) -> None:
        count = len(rows)
        size = min(size, count)
        super().__init__(rows, steps or math.ceil(count / size), replicas)
        self.rows, self.size, self.rows_per_epoch = rows, size, steps * size if steps else count
        seed = random.getrandbits(64)

        def order(turn: int) -> np.ndarray:
            rng = np.random.default_rng([seed, turn])
            return rng.permutation(count) if shuffle else np.arange(count)

        self.order = functools.lru_cache(2)(order)

    def read(self, index: int) -> Rows:
        start = index * self.size
        count = min(self.size, self.rows_per_epoch - start)
        turn, start = divmod(self.epoch * self.rows_per_epoch + start, len(self.rows))
        chosen = self.order(turn)[start : start + count]
        if len(chosen) < count:
            chosen = np.concatenate([chosen, self.order(turn + 1)[: count - len(chosen)]])
        return self.rows.take(chosen)


class StreamBatches(Batches):
    """A stream's batches, each passed through `prepare`. `fit` must ask for them in order.

    Args:
        size: Cuts each of the stream's chunks into batches of this many rows.
        shuffle: Whether to shuffle a chunk before cutting it.
        is_continuous: Whether an epoch starts where the last one stopped.
    """

    def __init__(
        self,
        stream: Any,
        prepare: Callable[..., Rows],
        sample: Rows,
        count: int,
        replicas: int,
        *,
        size: int | None = None,
        shuffle: bool = False,
        is_continuous: bool = False,
    ) -> None:
        super().__init__(sample, count, replicas)
        rng = np.random.default_rng(random.getrandbits(64))

        def convert(chunks: Iterator[Any]) -> Iterator[Rows]:
            for chunk in chunks:
                rows = prepare(*chunk)
                order = rng.permutation(len(rows)) if size and shuffle else np.arange(len(rows))
                for start in range(0, len(rows), size or len(rows)):
                    yield rows.take(order[start : start + (size or len(rows))])

        self.cursor, self.is_continuous = StreamCursor(stream, convert), is_continuous

    def read(self, index: int) -> Rows:
        return self.cursor.read(restart=not index and not self.is_continuous)


def _text_as_tensor(part: np.ndarray) -> Any:
    """Keras takes no NumPy array of text from a `PyDataset`."""
    return keras.ops.convert_to_tensor(part) if part.dtype == object else part
