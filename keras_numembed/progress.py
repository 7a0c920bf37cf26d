"""A progress bar over a stream's batches."""

import math
from collections.abc import Iterator
from typing import Any

import keras

from keras_numembed.data.streams import count_batches, iterate_batches


def read_with_progress(stream: Any, steps: int | None, verbose: Any) -> Iterator[Any]:
    """Yields what `iterate_batches` does, showing Keras's bar if `verbose`."""
    declared, bar, count = count_batches(stream), None, 0
    for count, batch in enumerate(iterate_batches(stream, steps), 1):
        yield batch
        if verbose and bar is None:
            total = min(declared or math.inf, steps or math.inf)
            target = None if total == math.inf else int(total)
            bar = keras.utils.Progbar(target, interval=0.2, unit_name="batch")
        if bar is not None:
            bar.update(count, finalize=False)
    if bar is not None:
        bar.target = count
        bar.update(count, finalize=True)
