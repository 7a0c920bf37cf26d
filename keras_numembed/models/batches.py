"""A seeded `PyDataset` over arrays or a stream.

Keras's own shuffle of arrays takes no seed, and on TensorFlow it can repeat one order in every
epoch.
"""

import functools
import itertools
import random
import sys
from collections.abc import Callable, Iterator
from typing import Any

import keras
import numpy as np

from keras_numembed.data.rows import Rows
from keras_numembed.data.streams import iterate_batches
from keras_numembed.models.inputs import TableReading
from keras_numembed.models.row_order import is_in_order, spill_to_disk


class Batches(keras.utils.PyDataset):
    """Encoded batches. `fit` must ask for them in order, and tell them the `epoch`.

    Args:
        read: Returns (x, y) or (x, y, weight) for an epoch and a batch's index in it.
        count: The batches in an epoch, or None if they do not end.
    """

    def __init__(self, read: Callable[[int, int], tuple[Any, ...]], count: int | None) -> None:
        super().__init__()
        self.read = read
        self.count = count
        self.epoch = 0

    @property
    def num_batches(self) -> int | None:
        return self.count

    def __len__(self) -> int:
        return self.count or 0

    def __getitem__(self, index: int) -> tuple[Any, ...]:
        return self.read(self.epoch, index)

    @functools.cached_property
    def first(self) -> tuple[Any, ...]:
        """One batch, which shows the shapes and dtypes of all."""
        return self[0]

    def for_model(self, model: keras.Model) -> Any:
        """Returns what to give a model's `fit`. A `TableModel` knows that batches are encoded."""
        return self if isinstance(model, TableReading) else self.for_backend()

    def for_backend(self) -> Any:
        """Returns what Keras gets: on TensorFlow, a dataset that avoids two of its slow paths.

        With autotuning, about one epoch in four ends with a wait of up to a second. And under
        Python 3.11, `from_generator`, which Keras would use, makes the whole process get every
        large tensor's memory anew from the system. That doubles the time of a step or a prediction.
        """
        if keras.backend.backend() != "tensorflow" or self.count is None:
            return self
        import tensorflow as tf

        first = keras.tree.lists_to_tuples(self.first)
        examples = keras.tree.flatten(first)
        dtypes = [tf.string if part.dtype == object else part.dtype for part in examples]

        def read(index: np.ndarray) -> list[np.ndarray]:
            parts = keras.tree.flatten(self[int(index)])
            return [np.asarray(part, one.dtype) for part, one in zip(parts, examples, strict=True)]

        @tf.autograph.experimental.do_not_convert
        def read_tensors(index: Any) -> Any:
            tensors = tf.numpy_function(read, [index], dtypes)
            for tensor, example in zip(tensors, examples, strict=True):
                tensor.set_shape((None, *example.shape[1:]))
            return keras.tree.pack_sequence_as(first, tensors)

        dataset = tf.data.Dataset.range(len(self)).map(read_tensors)
        options = tf.data.Options()
        options.autotune.enabled = False
        return dataset.prefetch(1).with_options(options)


def array_reader(
    rows: Rows, size: int, rows_per_epoch: int, shuffle: bool
) -> Callable[[int, int], Rows]:
    """Returns a reader whose order depends only on a seed. Epochs run on from pass to pass."""
    seed, count = random.getrandbits(64), len(rows)

    @functools.lru_cache(2)
    def order(number: int) -> np.ndarray:
        rng = np.random.default_rng([seed, number])
        return rng.permutation(count) if shuffle else np.arange(count)

    def read(epoch: int, index: int) -> Rows:
        length = min(size, rows_per_epoch - index * size)
        number, start = divmod(epoch * rows_per_epoch + index * size, count)
        chosen = order(number)[start : start + length]
        if len(chosen) < length:
            chosen = np.concatenate([chosen, order(number + 1)[: length - len(chosen)]])
        return rows.take(chosen)

    return read


def stream_reader(
    stream: Any, convert: Callable[..., Iterator[Rows]], is_continuous: bool, shuffle: bool
) -> Callable[[int, int], Rows]:
    """Returns a reader that starts the stream again at its end.

    Args:
        stream: The stream.
        convert: Yields the batches for one of the stream's, given as x, y and weight.
        is_continuous: Whether an epoch goes on from the last, and not from the start.
        shuffle: Whether to mix the rows if they come sorted, and a model would learn mostly the
            last ones. For that, the stream must end.
    """

    def read_all() -> Iterator[Rows]:
        return (one for chunk in iterate_batches(stream, sys.maxsize) for one in convert(*chunk))

    if shuffle and is_in_order(read_all()):
        size, steps = max(map(len, itertools.islice(read_all(), 8))), itertools.count()
        mixed = array_reader(spill_to_disk(read_all()), size, sys.maxsize, shuffle=True)
        return lambda epoch, index: mixed(0, next(steps))
    batches: Iterator[Rows] = iter(())

    def read(epoch: int, index: int) -> Rows:
        nonlocal batches
        batch = next(batches, None) if index or is_continuous else None
        if batch is None:
            if isinstance(stream, keras.utils.PyDataset):  # Where it may reshuffle.
                stream.on_epoch_end()
                stream.on_epoch_begin()
            batches = read_all()
            batch = next(batches, None)
        if batch is None:
            raise ValueError(
                "The dataset ran out of batches, and cannot be read again. A generator must last "
                "for `steps_per_epoch` batches to adapt on, and as many in each epoch."
            )
        return batch

    return read
