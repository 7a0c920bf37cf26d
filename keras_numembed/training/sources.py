"""The rows that `train` was given, whether as arrays or as a stream, and their batches."""

import math
import random
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from keras_numembed.data.labels import read_groups
from keras_numembed.data.rows import Rows
from keras_numembed.data.sampling import STREAM_SAMPLES
from keras_numembed.data.streams import check_stream_arguments, is_repeatable, is_stream
from keras_numembed.models.batches import Batches, array_reader, stream_reader
from keras_numembed.models.encoding import BatchEncoder, as_batch
from keras_numembed.models.inputs import check_column_order, is_dataset, schema_of
from keras_numembed.training.compile_plan import CompilePlan
from keras_numembed.training.devices import count_replicas
from keras_numembed.training.settings import Settings

_VALIDATION_SAMPLES = 100_000  # They are only checked.
_VALIDATION_BATCH = 1024
_LONGEST_BATCH = 4096  # A longer part of a raw table is a chunk of a file.


@dataclass(frozen=True)
class RowSource:
    """A model's checked rows, or a stream together with a sample of its rows."""

    encoder: BatchEncoder
    rows: Rows
    stream: Any = None
    lengths: Mapping[int, int] = field(default_factory=dict)
    """How many of the stream's batches have each length."""

    def __len__(self) -> int:
        return sum(size * count for size, count in self.lengths.items()) or len(self.rows)

    @classmethod
    def for_training(
        cls,
        encoder: BatchEncoder,
        x: Any,
        y: Any,
        weight: Any,
        settings: Settings,
        groups: Any = None,
    ) -> "RowSource":
        """Reads a stream once, or for one epoch if it has no end or cannot be restarted."""
        if not is_dataset(encoder.model, x, y):
            if y is None:
                raise ValueError("With arrays, `train` needs the target `y`. Received: y=None")
            rows = encoder.read(x, y, weight)
            return cls(encoder, replace(rows, groups=read_groups(x, groups, len(rows))))
        if groups is not None:
            raise ValueError("`groups` needs the rows in memory. Received: a dataset")
        check_stream_arguments(True, y, weight, None)
        steps = None if is_repeatable(x) else settings.steps_per_epoch
        if steps is None and not is_repeatable(x):
            raise ValueError(
                "`x` must be a dataset that ends and can be read again in each epoch, such as a "
                f"function that yields the batches, unless `steps_per_epoch` is given. "
                f"Received: {type(x).__name__}"
            )
        return cls._survey(encoder, x, "x", steps, settings.verbose, STREAM_SAMPLES)

    @classmethod
    def for_scoring(
        cls,
        encoder: BatchEncoder,
        data: Any,
        name: str,
        columns: Any,
        samples: int = _VALIDATION_SAMPLES,
    ) -> "RowSource":
        """Reads `<name>_data`: (x, y), (x, y, weight) or a stream, with the training `columns`."""
        is_list = isinstance(data, tuple | list)
        if is_list and len(data) in (2, 3) and not _is_list_of_batches(encoder, data):
            x, y, weight = (*data, None)[:3]
            source = cls(encoder, encoder.read(x, y, weight, f"{name} "))
        elif _is_list_of_batches(encoder, data) if is_list else _can_be_read_again(data):
            source = cls._survey(encoder, data, f"{name}_data", None, 0, samples)
        else:
            raise ValueError(
                f"`{name}_data` must be (x, y), (x, y, sample_weight) or a dataset that ends and "
                f"can be read again. Received: {type(data).__name__}"
            )
        check_column_order(columns, source.rows.names or (), f"{name}_data")
        return source

    def take(self, index: np.ndarray) -> "RowSource":
        """Returns some rows of arrays."""
        return RowSource(self.encoder, self.rows.take(index))

    def checked(self, plan: CompilePlan, prefix: str = "") -> "RowSource":
        """Returns the source with its targets checked against an objective."""
        return replace(self, rows=plan.check(self.rows, prefix))

    def training_batches(
        self, plan: CompilePlan, settings: Settings, class_factors: Sequence[np.ndarray | None]
    ) -> Batches:
        """Returns what `fit` trains on. The source must have been `checked`."""
        has_chunks = schema_of(self.encoder.model) and max(self.lengths, default=0) > _LONGEST_BATCH
        size = settings.batch_size
        if size is None and (self.stream is None or has_chunks):
            size = paper_batch_size(len(self))
        steps = settings.steps_per_epoch
        return self._batches(plan, size, steps, settings.shuffle, class_factors)

    def scoring_batches(self, plan: CompilePlan) -> Batches:
        """Returns what `evaluate` reads. The source must have been `checked`."""
        is_cut = max(self.lengths, default=math.inf) > _LONGEST_BATCH
        return self._batches(plan, _VALIDATION_BATCH if is_cut else None, None, False, ())

    def _batches(
        self,
        plan: CompilePlan,
        size: int | None,
        steps: int | None,
        shuffle: bool,
        class_factors: Sequence[np.ndarray | None],
    ) -> Batches:
        """With no `size`, a stream keeps its own batches."""
        rows = plan.encode(self.rows, class_factors)
        if self.stream is None:
            size = min(size or len(rows), len(rows))
            read = array_reader(rows, size, steps * size if steps else len(rows), shuffle)
            count = math.ceil(len(rows) / size)
        else:
            rng = np.random.default_rng(random.getrandbits(64))

            def cut(*chunk: Any) -> Iterator[Rows]:
                own = plan.encode(plan.check(self.encoder.read(*chunk)), class_factors)
                order = rng.permutation(len(own)) if size and shuffle else np.arange(len(own))
                length = size or len(own)
                return (own.take(order[at : at + length]) for at in range(0, len(own), length))

            read = stream_reader(
                self.stream, cut, steps is not None, shuffle and is_repeatable(self.stream)
            )
            count = sum(math.ceil(n / (size or n)) * times for n, times in self.lengths.items())

        replicas = count_replicas(self.encoder.model)
        mean_weights = [None if one is None else one.mean() or 1.0 for one in rows.weight]
        return Batches(
            lambda epoch, index: _for_keras(read(epoch, index), plan, mean_weights, replicas),
            steps or count,
        )

    @classmethod
    def _survey(
        cls,
        encoder: BatchEncoder,
        stream: Any,
        name: str,
        steps: int | None,
        verbose: Any,
        size: int,
    ) -> "RowSource":
        rows, lengths = encoder.sample(stream, steps, verbose, size)
        if all(y is None for y in rows.y):
            raise ValueError(
                f"The batches of `{name}` must be (x, y) or (x, y, weight). Received: x alone"
            )
        return cls(encoder, rows, stream, lengths)


def paper_batch_size(rows: int) -> int:
    """Returns the batch size that the paper uses for a table with this many training rows."""
    return 128 if rows < 10_000 else 256 if rows < 30_000 else 512 if rows < 100_000 else 1024


def _for_keras(
    batch: Rows, plan: CompilePlan, mean_weights: Sequence[float | None], replicas: int
) -> tuple[Any, ...]:
    """Returns (x, y) or (x, y, weight), with weightless rows added until `replicas` divides it."""
    count = len(batch)
    if batch.weight[0] is None and replicas == 1:
        return as_batch(plan.outputs, batch)
    weights = [
        np.ones(count) if weight is None else weight / (mean or 1.0)
        for weight, mean in zip(batch.weight, mean_weights, strict=True)
    ]
    if extra := -count % replicas:
        batch = batch.take(np.arange(count + extra) % count)
        factor = (count + extra) / count  # It keeps the mean loss.
        weights = [np.pad(weight, (0, extra)) * factor for weight in weights]
    return as_batch(plan.outputs, replace(batch, weight=weights))


def _is_list_of_batches(encoder: BatchEncoder, data: Sequence[Any]) -> bool:
    """Tells [(x, y), (x, y)] from (x, y), whose parts may be tuples of several arrays too."""
    if not data or not all(isinstance(item, tuple) for item in data):
        return False
    return isinstance(data, list) or len(encoder.outputs) == 1


def _can_be_read_again(data: Any) -> bool:
    return is_stream(data) and is_repeatable(data)
