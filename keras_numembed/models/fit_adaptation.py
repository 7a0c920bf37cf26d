"""What a `TableModel`'s `fit` does first: adapting on the rows that it will train on."""

import itertools
import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import keras

from keras_numembed.arguments import check_rate
from keras_numembed.data.rows import Rows
from keras_numembed.data.streams import count_batches, is_repeatable
from keras_numembed.models import adaptation
from keras_numembed.models.encoding import BatchEncoder
from keras_numembed.models.inputs import schema_of
from keras_numembed.models.outputs import describe_outputs
from keras_numembed.models.tasks import decide_task


def is_adapted(model: keras.Model) -> bool:
    """Tells whether every layer that is not frozen has its state."""
    return not adaptation.layers_to_adapt(model, only_unadapted=True)


def adapt_to_rows(
    model: keras.Model, rows: Rows, validation_split: float, class_weight: Any
) -> None:
    """Adapts on all but the last rows, which Keras holds out."""
    count = math.floor(len(rows) * (1.0 - check_rate("validation_split", validation_split)))
    if not count:
        raise ValueError(
            f"validation_split={validation_split} leaves none of {len(rows)} rows to train on."
        )
    _adapt(model, rows.take(slice(count)), class_weight)


def adapt_to_stream(model: keras.Model, stream: Any, steps: int | None, class_weight: Any) -> Any:
    """Adapts on a stream, or on its first epoch if it may not end. Returns it, still whole."""
    if is_adapted(model):
        if schema_of(model) is None:
            return stream
        steps = 1  # The layers may still have to be connected.
    elif is_repeatable(stream) and count_batches(stream) is not None:
        steps = None
    elif steps is None and not is_repeatable(stream):
        raise ValueError(
            "To adapt the model, `fit` must read `x` once beforehand. Give a function that "
            "yields the batches, or give `steps_per_epoch`, or call `adapt` first. "
            f"Received: {type(stream).__name__}"
        )
    stream, copy = itertools.tee(stream) if isinstance(stream, Iterator) else (stream, stream)
    _adapt(model, BatchEncoder(model).sample(copy, steps, verbose=0)[0], class_weight)
    # Keras takes a generator, but no other iterator.
    return (batch for batch in stream) if isinstance(stream, Iterator) else stream


def _adapt(model: keras.Model, rows: Rows, class_weight: Any) -> None:
    if not model.compiled:
        return  # Keras refuses the fit.
    outputs = [replace(one, task=decide_task(one)) for one in describe_outputs(model)]
    layers = adaptation.adapt_for_training(
        model, rows, outputs, has_class_weight=class_weight is not None
    )
    if layers and (problem := adaptation.missing_value_problem(model, rows)):
        raise adaptation.MissingValueError(problem)
