"""The rows that `train` was given, whether as arrays or as a stream."""

import functools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import keras

from keras_numembed.backends import count_replicas
from keras_numembed.data.sampling import STREAM_SAMPLES
from keras_numembed.data.streams import Batch, check_stream_arguments, count_batches, is_stream
from keras_numembed.models.inputs import is_dataset, sample_stream
from keras_numembed.training.batches import ArrayBatches, Batches, StreamBatches
from keras_numembed.training.problem import Problem, Split

_HELD_OUT_SAMPLES = 100_000  # They are only checked.
_MIN_HELD_OUT_BATCH = 1024


@dataclass(frozen=True)
class Source:
    """Arrays, or a stream together with a sample of its rows."""

    rows: Batch
    """(x, y, weight), as they were given or as sampled."""
    stream: Any = None
    num_batches: int = 0

    @classmethod
    def for_training(
        cls, model: keras.Model, x: Any, y: Any, weight: Any, steps: int | None, verbose: Any
    ) -> "Source":
        """Reads a stream once, or for `steps` batches if it has no end or cannot be restarted."""
        if not is_dataset(model, x, y):
            if y is None:
                raise ValueError("With arrays, `train` needs the target `y`. Received: y=None")
            return cls((x, y, weight))
        check_stream_arguments(True, y, weight, None)
        if _is_repeatable(x):
            return cls._survey(model, x, "x", None, verbose, STREAM_SAMPLES)
        if steps is None:
            raise ValueError(
                "`x` must be a dataset that ends and can be read again in each epoch, unless "
                f"`steps_per_epoch` is given. Received: {type(x).__name__}"
            )
        return cls._survey(model, x, "x", steps, verbose, STREAM_SAMPLES)

    @classmethod
    def held_out(cls, model: keras.Model, data: Any, name: str) -> "Source":
        """Reads the argument `name`: (x, y), (x, y, sample_weight) or a stream."""
        if isinstance(data, tuple | list):
            if len(data) in (2, 3) and not isinstance(data[1], tuple):
                return cls((data[0], data[1], data[2] if len(data) == 3 else None))
            is_batches = bool(data) and isinstance(data[0], tuple)
        else:
            is_batches = is_stream(data) and _is_repeatable(data)
        if not is_batches:
            raise ValueError(
                f"`{name}` must be (x, y), (x, y, sample_weight) or a dataset that ends and can "
                f"be read again. Received: {type(data).__name__}"
            )
        return cls._survey(model, data, name, None, 0, _HELD_OUT_SAMPLES)

    @classmethod
    def _survey(
        cls, model: keras.Model, stream: Any, name: str, steps: int | None, verbose: Any, size: int
    ) -> "Source":
        rows, count = sample_stream(model, stream, steps, verbose, size)
        if rows[1] is None:
            raise ValueError(
                f"The batches of `{name}` must be (x, y) or (x, y, weight). Received: x alone"
            )
        return cls(rows, stream, count)

    def batches(
        self,
        model: keras.Model,
        problem: Problem,
        split: Split,
        size: int = _MIN_HELD_OUT_BATCH,
        *,
        is_training: bool = False,
        steps: int | None = None,
    ) -> Batches:
        """Returns what `fit` or `evaluate` reads. `split` holds `rows`, checked."""
        replicas = count_replicas(model)
        if self.stream is None:
            size = size if is_training else max(size, _MIN_HELD_OUT_BATCH)
            return ArrayBatches(split, size, replicas, shuffle=is_training, steps=steps)
        check = functools.partial(problem.read_split, model, prefix="")
        count = steps or self.num_batches
        return StreamBatches(self.stream, split, count, replicas, check, is_continuous=bool(steps))


def _is_repeatable(stream: Any) -> bool:
    return not isinstance(stream, Iterator) and count_batches(stream) != math.inf
