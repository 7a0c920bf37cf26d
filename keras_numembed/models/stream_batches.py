"""A stream of raw batches, as a dataset that Keras can read in every epoch."""

import sys
from collections.abc import Callable, Iterator
from typing import Any

import keras

from keras_numembed.data.streams import iterate_batches


class StreamCursor:
    """Reads a stream's batches in order, and starts it again when asked or at its end.

    Args:
        stream: The stream.
        convert: Turns its raw batches into those to hand out.
    """

    def __init__(self, stream: Any, convert: Callable[[Iterator[Any]], Iterator[Any]]) -> None:
        self.stream, self.convert = stream, convert
        self._batches: Iterator[Any] = iter(())

    def read(self, restart: bool) -> Any:
        """Returns the next batch."""
        batch = None if restart else next(self._batches, None)
        if batch is None:
            if isinstance(self.stream, keras.utils.PyDataset):  # Where it may reshuffle.
                self.stream.on_epoch_end()
                self.stream.on_epoch_begin()
            self._batches = self.convert(iterate_batches(self.stream, sys.maxsize))
            batch = next(self._batches, None)
        if batch is None:
            raise ValueError(
                "The dataset ran out of batches, and cannot be read again. A generator must last "
                "for `steps_per_epoch` batches to adapt on, and as many in each epoch."
            )
        return batch


class EncodedStream(keras.utils.PyDataset):
    """A stream's own batches, each passed through `encode`, whichever index is asked for."""

    is_encoded = True

    def __init__(self, stream: Any, encode: Callable[..., Any], steps: int | None) -> None:
        super().__init__()
        self.cursor = StreamCursor(stream, lambda batches: (encode(*one) for one in batches))
        self.count = sum(1 for _ in iterate_batches(stream, None)) if steps is None else None
        self.is_fresh = True

    @property
    def num_batches(self) -> int | None:
        return self.count

    def on_epoch_begin(self) -> None:
        self.is_fresh = self.count is not None

    def __getitem__(self, index: int) -> Any:
        restart, self.is_fresh = self.is_fresh, False
        return self.cursor.read(restart)
