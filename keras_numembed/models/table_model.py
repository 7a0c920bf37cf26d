"""The functional model that the builders return."""

import functools
import math
import os
import sys
import threading
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import keras
import numpy as np

from keras_numembed.data.labels import read_class_weight
from keras_numembed.data.rows import Rows, map_arrays
from keras_numembed.data.schema import Schema
from keras_numembed.data.streams import is_repeatable, iterate_batches
from keras_numembed.internals import compile_arguments, is_called_by_fit
from keras_numembed.layers import tracing
from keras_numembed.layers.adaptive import AdaptiveLayer
from keras_numembed.layers.base import register
from keras_numembed.layers.output import Output
from keras_numembed.layers.table_layer import TableLayer
from keras_numembed.models import fit_adaptation, wiring
from keras_numembed.models.batches import Batches, stream_reader
from keras_numembed.models.examples import Reader
from keras_numembed.models.export import export_raw
from keras_numembed.models.export.plan import Plan
from keras_numembed.models.export.routes import exporter_options
from keras_numembed.models.forward import Forward, map_overlapping
from keras_numembed.models.inputs import TableReading, is_dataset, read_inputs
from keras_numembed.models.keras_losses import class_form
from keras_numembed.models.losses import with_loggable_names
from keras_numembed.models.member_training import MemberTraining
from keras_numembed.models.outputs import compiled_loss, describe_outputs, pack, unpack
from keras_numembed.models.wrapping import (
    check_training_is_stock,
    plan_wrapping,
    with_trained_classes,
)

# A batch is padded to one of two sizes. So few shapes are compiled, and within a size no row's
# rounding depends on the others.
_SMALL_BATCH, _LARGE_BATCH, _MANY_ROWS = 256, 1024, 8192
_COMPILING = threading.Lock()
_BY_NAME_OBJECT: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()


def _like_functional(init: Callable[..., None]) -> Callable[..., None]:
    """Keras 3.13 and earlier save a subclass's graph only if its `__init__` names no arguments."""

    @functools.wraps(init)
    def wrapper(*args: Any, **kwargs: Any) -> None:
        init(*args, **kwargs)

    return wrapper


@register
class TableModel(MemberTraining, keras.Model, TableReading):
    """A functional model that reads its input as `train` does. The builders and `wrap` give one.

    With a schema, `fit`, `evaluate`, `predict` and their `on_batch` forms take a raw table, by
    column name, and the user's own labels. Its graph, which `model(x)` runs, takes numbers and
    codes. `fit` adapts the layers that are not yet adapted, and gives each of TabM's members its
    exact loss. `predict` is safe to call from several threads, and to interrupt.

    Attributes:
        schema: The `Schema` that it was built from, or None.
    """

    name: str
    _schema: Schema | None
    _table_layers: tuple[Any, ...]
    predict_function: Any

    @_like_functional
    def __init__(
        self,
        inputs: Any,
        outputs: Any,
        name: str | None = None,
        *,
        schema: Schema | None = None,
        table_input: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(inputs, outputs, name=name, **kwargs)
        self._table_layers = tuple(map(weakref.ref, wiring.layers_of(self, TableLayer)))
        self.schema = schema
        self.table_input = table_input
        self.column_names = None
        # `clone_model` gives a clone only the new graph and the original's name: the very object.
        if schema is None and (original := _BY_NAME_OBJECT.get(id(name))) and original.name is name:
            self.schema, self.table_input = original.schema, original.table_input
            self.column_names = original.column_names
        self.name = self.name.encode().decode()  # An object that no other model has.
        _BY_NAME_OBJECT[id(self.name)] = self

    @property
    def schema(self) -> Schema | None:
        """With its classes in the order of the table layers', which `adapt` may change later."""
        for reference in self._table_layers:
            self._schema = self._schema and with_trained_classes(self._schema, reference().schema)
        return self._schema

    @schema.setter
    def schema(self, schema: Schema | None) -> None:
        self._schema = schema

    @classmethod
    def wrap(
        cls, model: keras.Model, schema: Schema | None = None, *, table_input: str | None = None
    ) -> "TableModel":
        """Returns a model that takes raw tables and labels, around one that takes their arrays.

        The two share their layers and weights, and what `compile` was given so far.

        Args:
            model: Any Keras model that takes `schema.transform(table)`, and has no training step
                or `compute_loss` of its own.
            schema: From `Schema.infer`, with y if the labels are not codes from 0. By default,
                that of the model's `TableFeatures` or `TableEmbedding`.
            table_input: The name of the table's input, if the model has several. x is then a dict
                by the inputs' names, with the raw table under this one.

        Example:
            >>> table, y = {"age": [41, None, 29], "plan": ["a", "b", "a"]}, ["no", "yes", "no"]
            >>> schema = kne.Schema.infer(table, y)
            >>> layers = [kne.TableFeatures(schema), kne.TabM(1, activation="sigmoid")]
            >>> model = TableModel.wrap(keras.Sequential(layers))
            >>> model.compile(kne.Muon(), "binary_crossentropy")
            >>> history = model.fit(table, y, verbose=0)
            >>> model.predict([{"age": 35, "plan": "b"}], verbose=0).shape
            (1, 1)
        """
        check_training_is_stock(model)
        inputs, outputs, schema, table_input = plan_wrapping(model, schema, table_input)
        wrapped = cls(inputs, outputs, model.name, schema=schema, table_input=table_input)
        wiring.follow_compiled_loss(model, describe_outputs(wrapped))  # Either may be trained.
        if model.compiled:
            wrapped.compile(**compile_arguments(model))
        return wrapped

    @classmethod
    def like(cls, model: keras.Model, inputs: Any, outputs: Any, name: str) -> keras.Model:
        """Returns a new graph that reads its input as `model` does."""
        if not isinstance(model, cls):
            return keras.Model(inputs, outputs, name=name)
        result = cls(inputs, outputs, name, schema=model.schema, table_input=model.table_input)
        result.remember_columns(model.column_names)
        return result

    def compile(
        self, optimizer: Any = "rmsprop", loss: Any = None, *args: Any, **kwargs: Any
    ) -> None:
        """As in Keras."""
        super().compile(optimizer, with_loggable_names(loss), *args, **kwargs)
        wiring.follow_compiled_loss(self, describe_outputs(self))

    def compile_from_config(self, config: dict[str, Any]) -> None:
        self.compile(**keras.saving.deserialize_keras_object(config))
        if self.optimizer is not None:
            self.optimizer.build(self.trainable_variables)

    def fit(
        self,
        x: Any = None,
        y: Any = None,
        batch_size: int | None = None,
        epochs: int = 1,
        verbose: Any = "auto",
        callbacks: Any = None,
        validation_split: float = 0.0,
        validation_data: Any = None,
        shuffle: bool = True,
        class_weight: Any = None,
        sample_weight: Any = None,
        initial_epoch: int = 0,
        steps_per_epoch: int | None = None,
        *args: Any,
        **kwargs: Any,
    ) -> keras.callbacks.History:
        """As in Keras. It first adapts what is not yet adapted, on the training rows alone."""
        with tracing.unchanged_on_error(self):
            if is_dataset(self, x, y):
                x = fit_adaptation.adapt_to_stream(self, x, steps_per_epoch)
                x = self._encode_stream(x, steps_per_epoch)
            elif self._keeps_target(y) and fit_adaptation.is_adapted(self):
                x = read_inputs(self, x).x
            else:
                rows = Reader(self).read(x, y, sample_weight)
                held_out = validation_split if validation_data is None else None
                fit_adaptation.adapt_to_rows(self, rows, held_out or 0.0)
                x = rows.x
                if not self._keeps_target(y):
                    x, y, sample_weight = self._encode_rows(rows)
            if class_weight is not None:
                class_weight = self._by_code(class_weight, y, sample_weight)
            if isinstance(validation_data, tuple | list) and not isinstance(
                validation_data[0], tuple
            ):
                validation_data = self.encode(*validation_data)
            elif validation_data is not None:
                validation_data = self.encode(validation_data)[0]
        return super().fit(
            x,
            y,
            batch_size,
            epochs,
            verbose,
            callbacks,
            validation_split,
            validation_data,
            shuffle and not isinstance(x, Batches),
            class_weight,
            sample_weight,
            initial_epoch,
            steps_per_epoch,
            *args,
            **kwargs,
        )

    def evaluate(
        self,
        x: Any = None,
        y: Any = None,
        batch_size: int | None = None,
        verbose: Any = "auto",
        sample_weight: Any = None,
        steps: int | None = None,
        *args: Any,
        **kwargs: Any,
    ) -> Any:
        """As in Keras."""
        if not is_called_by_fit(kwargs):
            x, y, sample_weight = self.encode(x, y, sample_weight, steps)
        return super().evaluate(x, y, batch_size, verbose, sample_weight, steps, *args, **kwargs)

    def train_on_batch(
        self,
        x: Any,
        y: Any = None,
        sample_weight: Any = None,
        class_weight: Any = None,
        return_dict: bool = False,
    ) -> Any:
        """As in Keras."""
        x, y, sample_weight = self.encode(x, y, sample_weight)
        if class_weight is not None:
            class_weight = self._by_code(class_weight, y, sample_weight)
        return super().train_on_batch(x, y, sample_weight, class_weight, return_dict)

    def test_on_batch(
        self, x: Any, y: Any = None, sample_weight: Any = None, return_dict: bool = False
    ) -> Any:
        """As in Keras."""
        return super().test_on_batch(*self.encode(x, y, sample_weight), return_dict)

    def encode(
        self, x: Any, y: Any = None, sample_weight: Any = None, steps: int | None = None
    ) -> tuple[Any, Any, Any]:
        """Returns x, y and the weights as the graph takes them. A stream comes back as x."""
        if is_dataset(self, x, y):
            return self._encode_stream(x, steps), y, sample_weight
        if self._keeps_target(y):
            return read_inputs(self, x).x, y, sample_weight
        return self._encode_rows(Reader(self).read(x, y, sample_weight))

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
        if levels is not None and not any(one.has_quantiles for one in describe_outputs(self)):
            raise ValueError("Quantiles need a model that was built with `loss='quantile'`.")

    def run_rows(self, rows: Rows) -> Any:
        """Returns the graph's outputs for checked rows."""
        return self._run(rows, None, None, keras.callbacks.CallbackList(), 0)

    def decode(self, outputs: Any, levels: Any = None) -> Any:
        """Turns the graph's outputs into predictions."""
        described = describe_outputs(self)
        values = [
            output.readout.decode(one, levels) if output.readout else one
            for output, one in zip(described, unpack(described, outputs), strict=True)
        ]
        if described[0].name is None:
            return values[0]
        return {output.name: one for output, one in zip(described, values, strict=True)}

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
        if missing; a number as float64, NaN if missing; a date as float64 Unix seconds. The file
        holds a description of these, and of its outputs.

        Args:
            filepath: The file, or a SavedModel's folder.
            format: `"tf_saved_model"` or `"onnx"`. Without a schema, any of Keras's.
            levels: Gives these quantiles, as `predict_quantiles` does.
            *args, **kwargs: Keras's other arguments, such as `verbose`.
        """
        self.check_levels(levels)
        if self.schema or any(output.readout for output in describe_outputs(self)):
            export_raw(Plan.of(self, levels), filepath, format, *args, **kwargs)
        else:
            options = exporter_options(self, filepath, format, kwargs)
            self(keras.tree.map_structure(_one_row, self.input))  # Keras wants it called first.
            super().export(filepath, format, *args, **options)

    def set_weights(self, weights: Sequence[Any]) -> None:
        """As in Keras. It also takes a list from an earlier release, which had fewer weights."""
        absent: dict[int, np.ndarray] = {}
        for layer in tracing.sublayers(self):
            if isinstance(layer, AdaptiveLayer):
                values = layer.state_absent_from_old_files()
                absent |= dict(zip(map(id, layer.state[::-1]), values[::-1], strict=False))
        given, whole = list(weights), []
        for count, weight in enumerate(self.weights):
            lacks_some = len(given) < len(self.weights) - count
            if (
                lacks_some
                and id(weight) in absent
                and (not given or np.shape(given[0]) != weight.shape)
            ):
                whole.append(absent[id(weight)])
            elif given:
                whole.append(given.pop(0))
        super().set_weights(whole if len(whole) == len(self.weights) and not given else weights)

    def get_config(self) -> dict[str, Any]:
        schema = self.schema and self.schema.get_config()
        own = {"schema": schema, "table_input": self.table_input, **self.get_build_config()}
        return super().get_config() | own

    @classmethod
    def from_config(cls, config: dict[str, Any], custom_objects: Any = None) -> "TableModel":
        own = ("schema", "table_input", "column_names")
        graph = {key: value for key, value in config.items() if key not in own}
        with tracing.shapes_only():  # Keras runs a subclassed part before it loads the weights.
            model = super().from_config(graph, custom_objects)
        model.schema = config["schema"] and Schema.from_config(config["schema"])
        model.table_input = config.get("table_input")
        model.build_from_config(config)
        return model

    def get_build_config(self) -> dict[str, Any]:
        # keras-tuner stores this beside a trial's weights.
        return {"column_names": self.column_names and list(map(list, self.column_names))}

    def build_from_config(self, config: Mapping[str, Any] | None) -> None:
        self.remember_columns((config or {}).get("column_names"))

    def _forward(self) -> Callable[[Any], Any]:
        with _COMPILING:
            if not isinstance(self.predict_function, Forward):
                for layer in tracing.adaptable_layers(self):
                    if isinstance(layer, AdaptiveLayer):
                        layer.require_adapted()
                self.predict_function = Forward(self)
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

    def _keeps_target(self, y: Any) -> bool:
        """Tells whether y and the weights go to Keras as they are."""
        return self.schema is None and not isinstance(y, Mapping)

    def _encode_rows(self, rows: Rows) -> tuple[Any, Any, Any]:
        outputs = describe_outputs(self)
        if len(rows.y) < len(outputs):
            names = [output.name for output in outputs]
            raise ValueError(f"`y` must be a dict with the outputs {names}. Received: one array")
        targets = list(map(self._encode_target, outputs, rows.y))
        weights = rows.weight
        if any(one is not None for one in weights):  # Keras takes them for all outputs or none.
            weights = [np.ones(len(rows)) if one is None else one for one in weights]
            weights = [None if y is None else one for y, one in zip(targets, weights, strict=True)]
        return rows.x, _pack_given(outputs, targets), _pack_given(outputs, weights)

    def _encode_target(self, output: Output, y: np.ndarray | None) -> np.ndarray | None:
        if y is None:
            return None
        if output.readout:
            return output.readout.encode(y)
        takes_one_hot = class_form(compiled_loss(self, output)) == "one-hot"
        if takes_one_hot and y.size == len(y) and output.units > 1:
            return keras.utils.to_categorical(y.ravel(), output.units)
        return y

    def _by_code(self, class_weight: Any, y: Any, weight: Any) -> Any:
        """Returns `class_weight` as Keras takes it."""
        target = self.schema and self.schema.targets.get(None)
        if not target or target.task not in ("binary", "multiclass"):
            return class_weight
        codes = None if y is None or y.size > len(y) else y.ravel().astype(np.intp)
        return dict(enumerate(read_class_weight(class_weight, target.classes, codes, weight)))

    def _encode_stream(self, stream: Any, steps: int | None) -> Any:
        if self.schema is None:
            return stream

        def encode(*batch: Any) -> Iterator[tuple[Any, ...]]:
            x, y, weight = self.encode(*batch)
            yield (x, y) if weight is None else (x, y, weight)

        if not is_repeatable(stream):
            return (one for batch in iterate_batches(stream, sys.maxsize) for one in encode(*batch))
        count = sum(1 for _ in iterate_batches(stream, None)) if steps is None else None
        return Batches(stream_reader(stream, encode, is_continuous=count is None), count)


def taking_encoded_rows(model: keras.Model) -> Any:
    """Returns the model with Keras's own `fit` and `evaluate`, which encode nothing."""
    return super(TableModel, model) if isinstance(model, TableModel) else model


def _pack_given(outputs: Sequence[Output], arrays: Sequence[np.ndarray | None]) -> Any:
    """Returns targets or weights in float32, leaving out the outputs that have none."""
    given = [(output, one) for output, one in zip(outputs, arrays, strict=True) if one is not None]
    if not given:
        return None
    return pack([output for output, _ in given], [one.astype(np.float32) for _, one in given])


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
