"""The rows that `train` was given, whether as arrays or as a stream."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import keras

from keras_numembed.arguments import check_rate
from keras_numembed.backends import count_replicas
from keras_numembed.data.rows import Rows
from keras_numembed.data.sampling import STREAM_SAMPLES
from keras_numembed.data.streams import check_stream_arguments, is_repeatable, is_stream
from keras_numembed.models.examples import read_examples, sample_stream
from keras_numembed.models.inputs import check_column_order, is_dataset, schema_of
from keras_numembed.training.batches import ArrayBatches, Batches, StreamBatches
from keras_numembed.training.objective import Objective

_HELD_OUT_SAMPLES = 100_000  # They are only checked.
_HELD_OUT_BATCH = 1024
_LONGEST_BATCH = 4096  # A longer part of a raw table is a chunk of a file.


@dataclass(frozen=True)
class RowSource:
    """Checked rows, or a stream together with a sample of its rows."""

    rows: Rows
    stream: Any = None
    lengths: Mapping[int, int] = field(default_factory=dict)
    """How many of the stream's batches have each length."""

    def __len__(self) -> int:
        return sum(size * count for size, count in self.lengths.items()) or len(self.rows)

    @classmethod
    def for_training(
        cls, model: keras.Model, x: Any, y: Any, weight: Any, steps: int | None, verbose: Any
    ) -> "RowSource":
        """Reads a stream once, or for `steps` batches if it has no end or cannot be restarted."""
        if isinstance(x, RowSource):
            return x
        if not is_dataset(model, x, y):
            if y is None:
                raise ValueError("With arrays, `train` needs the target `y`. Received: y=None")
            return cls(read_examples(model, x, y, weight))
        check_stream_arguments(True, y, weight, None)
        if is_repeatable(x):
            return cls._survey(model, x, "x", None, verbose, STREAM_SAMPLES)
        if steps is None:
            raise ValueError(
                "`x` must be a dataset that ends and can be read again in each epoch, such as a "
                f"function that yields the batches, unless `steps_per_epoch` is given. "
                f"Received: {type(x).__name__}"
            )
        return cls._survey(model, x, "x", steps, verbose, STREAM_SAMPLES)

    def held_out(self, model: keras.Model, data: Any, name: str) -> "RowSource":
        """Reads `<name>_data`, with these rows' columns: (x, y), (x, y, weight) or a stream."""
        if isinstance(data, RowSource):
            return data
        is_list = isinstance(data, tuple | list)
        if is_list and len(data) in (2, 3) and not isinstance(data[1], tuple):
            x, y, weight = (*data, None)[:3]
            source = RowSource(read_examples(model, x, y, weight, f"{name} "))
        elif bool(data) and isinstance(data[0], tuple) if is_list else _is_dataset(data):
            source = self._survey(model, data, f"{name}_data", None, 0, _HELD_OUT_SAMPLES)
        else:
            raise ValueError(
                f"`{name}_data` must be (x, y), (x, y, sample_weight) or a dataset that ends and "
                f"can be read again. Received: {type(data).__name__}"
            )
        check_column_order(self.rows.names, source.rows.names or (), f"{name}_data")
        return source

    def with_validation(
        self, model: keras.Model, data: Any, split: float | None
    ) -> tuple["RowSource", "RowSource | None"]:
        """Returns the training and the validation rows. As in Keras, a split takes the last."""
        if data is not None:
            return self, self.held_out(model, data, "validation")
        if split is None or not check_rate("validation_split", split):
            return self, None
        start = math.floor(len(self) * (1 - split))
        if self.stream is not None or not 0 < start < len(self):
            received = "a dataset" if self.stream is not None else f"{len(self)} rows"
            raise ValueError(
                f"validation_split={split} needs a table with rows for both parts; else give "
                f"`validation_data`. Received: {received}"
            )
        return RowSource(self.rows.take(slice(start))), RowSource(
            self.rows.take(slice(start, None))
        )

    def checked(self, objective: Objective, prefix: str = "") -> "RowSource":
        """Returns the source with its targets checked against an objective."""
        return replace(self, rows=objective.check(self.rows, prefix))

    def training_batches(
        self,
        model: keras.Model,
        objective: Objective,
        size: int | None,
        steps: int | None,
        shuffle: bool,
        factors: Any,
    ) -> Batches:
        """Returns what `fit` trains on. The source must have been `checked`."""
        is_chunked = size or (schema_of(model) and max(self.lengths, default=0) > _LONGEST_BATCH)
        size = paper_batch_size(len(self)) if size is None else size
        size = size if self.stream is None or is_chunked else None
        return self._batches(model, objective, size, steps, shuffle, factors)

    def held_out_batches(self, model: keras.Model, objective: Objective) -> Batches:
        """Returns what `evaluate` reads. The source must have been `checked`."""
        size = _HELD_OUT_BATCH if max(self.lengths, default=math.inf) > _LONGEST_BATCH else None
        return self._batches(model, objective, size, None, False, None)

    def _batches(
        self,
        model: keras.Model,
        objective: Objective,
        size: int | None,
        steps: int | None,
        shuffle: bool,
        factors: Any,
    ) -> Batches:
        rows, replicas = objective.encode(self.rows, factors), count_replicas(model)
        if self.stream is None:
            return ArrayBatches(rows, size or len(rows), replicas, shuffle=shuffle, steps=steps)

        def prepare(*batch: Any) -> Rows:
            return objective.encode(objective.check(read_examples(model, *batch)), factors)

        count = sum(math.ceil(length / (size or length)) * n for length, n in self.lengths.items())
        options: dict[str, Any] = {"size": size, "shuffle": shuffle, "is_continuous": bool(steps)}
        return StreamBatches(self.stream, prepare, rows, steps or count, replicas, **options)

    @classmethod
    def _survey(
        cls, model: keras.Model, stream: Any, name: str, steps: int | None, verbose: Any, size: int
    ) -> "RowSource":
        rows, lengths = sample_stream(model, stream, steps, verbose, size)
        if rows.y is None:
            raise ValueError(
                f"The batches of `{name}` must be (x, y) or (x, y, weight). Received: x alone"
            )
        return cls(rows, stream, lengths)


def paper_batch_size(rows: int) -> int:
    """Returns the batch size that the paper uses for a table with this many training rows."""
    return 128 if rows < 10_000 else 256 if rows < 30_000 else 512 if rows < 100_000 else 1024


def _is_dataset(data: Any) -> bool:
    return is_stream(data) and is_repeatable(data)
