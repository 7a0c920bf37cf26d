"""The functional model that the builders return."""

import functools
import inspect
import math
import os
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import keras
import numpy as np

from keras_numembed.backends import compile_forward, map_overlapping, with_loggable_names
from keras_numembed.data.rows import Rows, map_arrays
from keras_numembed.data.schema import Schema
from keras_numembed.data.streams import is_repeatable, iterate_batches
from keras_numembed.layers import tracing
from keras_numembed.layers.adaptive import AdaptiveLayer
from keras_numembed.layers.base import register
from keras_numembed.models.adaptation import adapt_missing_folds
from keras_numembed.models.examples import read_examples, shift_targets
from keras_numembed.models.export import export_raw
from keras_numembed.models.inputs import is_dataset, read_inputs
from keras_numembed.models.outputs import by_name, describe_outputs
from keras_numembed.models.stream_batches import EncodedStream

# A batch is padded to one of two sizes. So few shapes are compiled, and within a size no row's
# rounding depends on the others.
_SMALL_BATCH, _LARGE_BATCH, _MANY_ROWS = 256, 1024, 8192
_COMPILING = threading.Lock()


def _like_functional(init: Callable[..., None]) -> Callable[..., None]:
    """Keras 3.13 and earlier save a subclass's graph only if its `__init__` names no arguments."""

    @functools.wraps(init)
    def wrapper(*args: Any, **kwargs: Any) -> None:
        init(*args, **kwargs)

    return wrapper


@register
class TableModel(keras.Model):
    """A functional model that reads its input as `train` does. Every builder returns one.

    With a schema, `fit`, `evaluate`, `predict` and their `on_batch` forms take a raw table, by
    column name, and the user's own labels. Its graph, which `model(x)` runs, takes numbers and
    codes. `predict` is safe to call from several threads, and to interrupt.

    Attributes:
        schema: The `Schema` that it was built from, or None.
    """

    predict_function: Any

    @_like_functional
    def __init__(
        self,
        inputs: Any,
        outputs: Any,
        name: str | None = None,
        *,
        schema: Schema | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(inputs, outputs, name=name, **kwargs)
        self.schema = schema
        self.column_names: Any = None

    @classmethod
    def like(cls, model: keras.Model, inputs: Any, outputs: Any, name: str) -> keras.Model:
        """Returns a new graph that reads its input as `model` does."""
        if not isinstance(model, cls):
            return keras.Model(inputs, outputs, name=name)
        result = cls(inputs, outputs, name, schema=model.schema)
        result.remember_columns(model.column_names)
        return result

    def remember_columns(self, names: Any) -> None:
        """Keeps the training frame's column names, so that a reordered one can be refused."""
        if self.schema is None and names and any(names):
            self.column_names = [list(map(str, own or ())) for own in names]

    def compile(
        self, optimizer: Any = "rmsprop", loss: Any = None, *args: Any, **kwargs: Any
    ) -> None:
        """As in Keras."""
        super().compile(optimizer, with_loggable_names(loss), *args, **kwargs)

    def compile_from_config(self, config: dict[str, Any]) -> None:
        self.compile(**keras.saving.deserialize_keras_object(config))
        if self.optimizer is not None:
            self.optimizer.build(self.trainable_variables)

    def fit(self, *args: Any, **kwargs: Any) -> keras.callbacks.History:
        """As in Keras. Call `adapt` first, or use `train`, which does both."""
        given = _bind(super().fit, args, kwargs)
        if not getattr(given.get("x"), "is_encoded", False):
            given = self._encode_arguments(given, given.get("steps_per_epoch"))
            if self.schema and given.get("y") is not None:
                tasks = {name: target.task for name, target in self.schema.outputs}
                adapt_missing_folds(self, Rows(given["x"], given["y"]), tasks or {None: None})
            if (held_out := given.get("validation_data")) is not None:
                is_parts = isinstance(held_out, tuple | list) and not isinstance(held_out[0], tuple)
                parts = self._encode(*held_out) if is_parts else self._encode_stream(held_out)
                given["validation_data"] = parts
            if (
                given.get("class_weight")
                and self.schema
                and (target := self.schema.targets.get(None))
            ):
                codes = {label: code for code, label in enumerate(target.classes)}
                weights = given["class_weight"].items()
                given["class_weight"] = {codes.get(label, label): one for label, one in weights}
        return super().fit(**given)

    def evaluate(self, *args: Any, **kwargs: Any) -> Any:
        """As in Keras."""
        given = _bind(super().evaluate, args, kwargs)
        is_from_fit = "_use_cached_eval_dataset" in given
        if not is_from_fit and not getattr(given.get("x"), "is_encoded", False):
            given = self._encode_arguments(given, given.get("steps"))
        return super().evaluate(**given)

    def train_on_batch(self, *args: Any, **kwargs: Any) -> Any:
        """As in Keras."""
        given = _bind(super().train_on_batch, args, kwargs)
        return super().train_on_batch(**self._encode_arguments(given, None))

    def test_on_batch(self, *args: Any, **kwargs: Any) -> Any:
        """As in Keras."""
        given = _bind(super().test_on_batch, args, kwargs)
        return super().test_on_batch(**self._encode_arguments(given, None))

    def predict(
        self,
        x: Any,
        batch_size: int | None = None,
        verbose: Any = "auto",
        steps: int | None = None,
        callbacks: Any = None,
    ) -> Any:
        """Returns probabilities, or values in the target's units: of a quantile head, the mean."""
        hooks = keras.callbacks.CallbackList(callbacks, add_progbar=verbose != 0, model=self)
        return self.decode(self._run(x, batch_size, steps, hooks, verbose))

    def predict_on_batch(self, x: Any) -> Any:
        """Does what `predict` does, in one piece."""
        return self.decode(self._forward()(read_inputs(self, x).x))

    def predict_quantiles(self, x: Any, levels: Any) -> Any:
        """Returns (rows, levels) quantiles of a model built with `loss="quantile"`.

        They never cross. Levels beyond 0.001 and 0.999 get those two's quantiles. With several
        outputs it returns a dict, in which the others are as in `predict`.
        """
        self.check_levels(levels)
        return self.decode(self._run(x, None, None, keras.callbacks.CallbackList(), 0), levels)

    def check_levels(self, levels: Any) -> None:
        """Raises if quantiles are asked of a model that has none."""
        ends = describe_outputs(self).values()
        if levels is not None and not any(end.has_quantiles for end in ends):
            raise ValueError("Quantiles need a model that was built with `loss='quantile'`.")

    def run_rows(self, rows: Rows) -> Any:
        """Returns the graph's outputs for checked rows."""
        return self._run(rows, None, None, keras.callbacks.CallbackList(), 0)

    def decode(self, outputs: Any, levels: Any = None) -> Any:
        """Turns the graph's outputs into predictions."""
        ends, named = describe_outputs(self), by_name(outputs)
        for name, end in ends.items():
            if end.readout is not None:
                named[name] = end.readout.decode(named[name], levels)
        return named.get(None, named)

    def export(
        self,
        filepath: str | os.PathLike[str],
        format: str = "tf_saved_model",
        *args: Any,
        levels: Any = None,
        **kwargs: Any,
    ) -> None:
        """Writes a file that runs without this package, and gives what `predict` does.

        With a schema it has one input a column, of shape (batch,): a category as a string, empty
        if missing; a number as float64, NaN if missing; a date as float64 Unix seconds.

        Args:
            filepath: The file, or a SavedModel's folder.
            format: `"tf_saved_model"` or `"onnx"`. Without a schema, any of Keras's.
            levels: Gives these quantiles, as `predict_quantiles` does.
            *args, **kwargs: Keras's other arguments, such as `verbose`.
        """
        self.check_levels(levels)
        if self.schema or any(end.readout for end in describe_outputs(self).values()):
            export_raw(self, filepath, format, levels, *args, **kwargs)
        else:
            self(keras.tree.map_structure(_one_row, self.input))  # Keras wants it called first.
            super().export(filepath, format, *args, **kwargs)

    def set_weights(self, weights: Sequence[Any]) -> None:
        """As in Keras. It also takes a list from 0.2.0, whose models had a few weights less."""
        absent = {}
        for layer in tracing.sublayers(self):
            if isinstance(layer, AdaptiveLayer):
                values = layer.state_absent_from_old_files()
                absent |= dict(zip(map(id, layer.state[::-1]), values[::-1], strict=False))
        if absent and len(weights) + len(absent) == len(self.weights):
            given = iter(weights)
            weights = [absent[id(w)] if id(w) in absent else next(given) for w in self.weights]
        super().set_weights(weights)

    def get_config(self) -> dict[str, Any]:
        schema = self.schema and self.schema.get_config()
        return {**super().get_config(), "schema": schema, **self.get_build_config()}

    @classmethod
    def from_config(cls, config: dict[str, Any], custom_objects: Any = None) -> "TableModel":
        own = ("schema", "column_names")
        graph = {key: value for key, value in config.items() if key not in own}
        model = super().from_config(graph, custom_objects)
        model.schema = config["schema"] and Schema.from_config(config["schema"])
        model.build_from_config(config)
        return model

    def get_build_config(self) -> dict[str, Any]:
        # keras-tuner stores this beside a trial's weights.
        return {"column_names": self.column_names and list(map(list, self.column_names))}

    def build_from_config(self, config: Mapping[str, Any] | None) -> None:
        self.remember_columns((config or {}).get("column_names"))

    def _forward(self) -> Callable[[Any], Any]:
        with _COMPILING:
            if getattr(self.predict_function, "is_ours", False) is False:
                for layer in tracing.adaptable_layers(self):
                    if hasattr(layer, "require_adapted"):
                        layer.require_adapted()
                forward: Any = compile_forward(self)
                forward.is_ours, self.predict_function = True, forward
            return self.predict_function

    def _run(self, x: Any, size: int | None, steps: int | None, hooks: Any, verbose: Any) -> Any:
        if not isinstance(x, Rows) and is_dataset(self, x):
            tables: Any = (read_inputs(self, batch[0]) for batch in iterate_batches(x, steps))
            count, is_long = None, False
        else:
            rows = x if isinstance(x, Rows) else read_inputs(self, x)
            is_long = size is None and len(rows) > _MANY_ROWS  # A given size may ration memory.
            size = size or (_LARGE_BATCH if is_long else _SMALL_BATCH)
            tables = [rows if steps is None else rows.take(slice(steps * size))]
            count = math.ceil(len(tables[0]) / size)
        forward, outputs = self._forward(), []
        hooks.set_params({"verbose": verbose, "epochs": 1, "steps": count})
        self.stop_predicting = False
        hooks.on_predict_begin()

        def batches() -> Iterator[tuple[Any, int]]:
            for number, batch in enumerate(_padded_batches(tables, size or _SMALL_BATCH)):
                hooks.on_predict_batch_begin(number)
                yield batch

        def run(batch: tuple[Any, int]) -> Any:
            return Rows(forward(batch[0])).take(slice(batch[1])).x

        for number, result in enumerate((map_overlapping if is_long else map)(run, batches())):
            outputs.append(result)
            hooks.on_predict_batch_end(number, {"outputs": outputs[-1]})
            if self.stop_predicting:
                break
        hooks.on_predict_end()
        if not outputs:
            raise ValueError("`x` must have at least one row. Received: an empty dataset")
        return map_arrays(lambda *parts: np.concatenate(parts), *outputs)

    def _encode_arguments(self, given: dict[str, Any], steps: int | None) -> dict[str, Any]:
        x, y, weight = (given.get(name) for name in ("x", "y", "sample_weight"))
        if is_dataset(self, x, y):
            return {**given, "x": self._encode_stream(x, steps)}
        return given | dict(
            zip(("x", "y", "sample_weight"), self._encode(x, y, weight), strict=False)
        )

    def _encode(self, x: Any, y: Any = None, weight: Any = None) -> tuple[Any, ...]:
        if self.schema is None and not isinstance(y, Mapping):
            return read_inputs(self, x).x, y, weight
        rows = read_examples(self, x, y, weight)
        y, weight = map_arrays(
            lambda part: part.astype(np.float32),
            (shift_targets(rows.y, describe_outputs(self)), rows.weight),
        )
        return (rows.x, y) if weight is None else (rows.x, y, weight)

    def _encode_stream(self, stream: Any, steps: int | None = None) -> Any:
        if self.schema is None:
            return stream
        if not is_repeatable(stream):
            return (self._encode(*batch) for batch in iterate_batches(stream, 2**62))
        return EncodedStream(stream, self._encode, steps)


def _bind(method: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> dict[str, Any]:
    """Returns all of a call's arguments by name."""
    return dict(zip(inspect.signature(method).parameters, args, strict=False)) | kwargs


def _one_row(tensor: Any) -> Any:
    return keras.ops.zeros((1, *tensor.shape[1:]), tensor.dtype)


def _padded_batches(tables: Any, size: int) -> Iterator[tuple[Any, int]]:
    """Yields inputs of `size` rows, and how many of those are real."""
    for rows in tables:
        for start in range(0, max(len(rows), 1), size):
            batch = rows.take(slice(start, start + size))
            if 0 < len(batch) < size <= _MANY_ROWS:
                yield batch.take(np.arange(size) % len(batch)).x, len(batch)
            else:
                yield batch.x, len(batch)
