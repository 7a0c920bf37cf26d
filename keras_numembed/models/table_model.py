"""The functional model that the builders return."""

import functools
import os
import sys
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import keras
import numpy as np

from keras_numembed.data.labels import read_class_weight
from keras_numembed.data.rows import Rows
from keras_numembed.data.schema import Schema
from keras_numembed.data.streams import count_batches, is_repeatable, iterate_batches
from keras_numembed.files import replacing
from keras_numembed.internals import compile_arguments, is_called_by_fit, sublayers
from keras_numembed.layers.base.layer import register
from keras_numembed.migrations.configs import upgrade_table_model
from keras_numembed.migrations.weights import upgrade_list
from keras_numembed.models import fit_adaptation, wiring
from keras_numembed.models.batches import Batches, stream_reader
from keras_numembed.models.decoding import check_levels, decoding_of
from keras_numembed.models.encoding import BatchEncoder, as_batch, encode_rows
from keras_numembed.models.export.plan import ExportPlan
from keras_numembed.models.export.writing import export_model
from keras_numembed.models.inputs import TableReading, is_dataset, named_inputs, read_inputs
from keras_numembed.models.losses import with_loggable_names
from keras_numembed.models.member_training import MemberTraining
from keras_numembed.models.outputs import (
    compiled_outputs,
    describe_outputs,
    unpack,
)
from keras_numembed.models.prediction import forward_pass, run_graph
from keras_numembed.models.row_order import order_for_validation_split
from keras_numembed.models.wrapping import (
    check_training_is_stock,
    plan_wrapping,
    with_trained_classes,
)
from keras_numembed.tabular import tracing
from keras_numembed.tabular.table_layer import TableLayer

FORMAT_VERSION = 2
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
    column name, and the user's own labels. Its graph, which `model(x)` runs, takes
    `schema.transform`'s array. `fit` adapts the layers that are not yet adapted, and gives each of
    TabM's members its exact loss. `predict` is safe to call from several threads, and to interrupt.

    Attributes:
        schema: The `Schema` that it was built from, or None.
    """

    name: str
    _schema: Schema | None
    _table_layers: tuple[Any, ...]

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
        for output in describe_outputs(self):
            if output.members is not None:
                output.members.link = output.link or "linear"
        self.table_input = table_input or (next(iter(named_inputs(self))) if schema else None)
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
            if isinstance(x, Batches):
                pass  # `train` has adapted the model, and encoded them.
            elif is_dataset(self, x, y):
                x = fit_adaptation.adapt_to_stream(self, x, steps_per_epoch, class_weight)
                x = self._encode_stream(x, steps_per_epoch, shuffle)
            elif self._keeps_target(y) and fit_adaptation.is_adapted(self):
                x = read_inputs(self, x).x
            else:
                rows = BatchEncoder(self).read(x, y, sample_weight)
                held_out = validation_split if validation_data is None else None
                if held_out and not self._keeps_target(y):
                    rows = rows.take(order_for_validation_split(describe_outputs(self), rows))
                fit_adaptation.adapt_to_rows(self, rows, held_out or 0.0, class_weight)
                x = rows.x
                if not self._keeps_target(y):
                    x, y, sample_weight = self._encode_rows(rows)
            if class_weight is not None:
                class_weight = self._by_code(class_weight, y, sample_weight)
            is_tuple = isinstance(validation_data, tuple | list)
            if is_tuple and not isinstance(validation_data[0], tuple):
                validation_data = self._encode(*validation_data)
            elif validation_data is not None:
                validation_data = self._encode(validation_data)[0]
        return super().fit(
            _for_keras(x),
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
            x, y, sample_weight = self._encode(x, y, sample_weight, steps)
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
        x, y, sample_weight = self._encode(x, y, sample_weight)
        if class_weight is not None:
            class_weight = self._by_code(class_weight, y, sample_weight)
        return super().train_on_batch(x, y, sample_weight, class_weight, return_dict)

    def test_on_batch(
        self, x: Any, y: Any = None, sample_weight: Any = None, return_dict: bool = False
    ) -> Any:
        """As in Keras."""
        return super().test_on_batch(*self._encode(x, y, sample_weight), return_dict)

    def _encode(
        self, x: Any, y: Any = None, sample_weight: Any = None, steps: int | None = None
    ) -> tuple[Any, Any, Any]:
        """Returns x, y and the weights as the graph takes them. A stream comes back as x."""
        if is_dataset(self, x, y):
            return _for_keras(self._encode_stream(x, steps)), y, sample_weight
        if self._keeps_target(y):
            return read_inputs(self, x).x, y, sample_weight
        return self._encode_rows(BatchEncoder(self).read(x, y, sample_weight))

    def predict(
        self,
        x: Any,
        batch_size: int | None = None,
        verbose: Any = "auto",
        steps: int | None = None,
        callbacks: Any = None,
    ) -> Any:
        """Returns probabilities, or values in the target's units: of a quantile head, the mean."""
        return self.decode(run_graph(self, x, batch_size, steps, callbacks, verbose))

    def predict_on_batch(self, x: Any) -> Any:
        """Does what `predict` does, in one piece."""
        return self.decode(forward_pass(self)(read_inputs(self, x).x))

    def predict_quantiles(self, x: Any, levels: Any) -> Any:
        """Returns (rows, levels) quantiles of a model built with `loss="quantile"`.

        They never cross. Levels beyond 0.001 and 0.999 get those two's quantiles. With several
        outputs it returns a dict, in which the others are as in `predict`.
        """
        return self.decode(run_graph(self, x), levels)

    def decode(self, outputs: Any, levels: Any = None) -> Any:
        """Turns what the graph gives into what `predict`, or `predict_quantiles`, does."""
        described = describe_outputs(self)
        check_levels(described, levels)
        pairs = zip(described, unpack(described, outputs), strict=True)
        values = [decoding_of(output, levels).apply(one) for output, one in pairs]
        if described[0].name is None:
            return values[0]
        return {output.name: one for output, one in zip(described, values, strict=True)}

    def export(
        self,
        filepath: str | os.PathLike[str],
        format: str | None = None,
        *args: Any,
        levels: Any = None,
        as_estimator: bool = False,
        threshold: float | None = None,
        reader: str | os.PathLike[str] | None = None,
        **kwargs: Any,
    ) -> None:
        """Writes a file that runs without this package, and gives what `predict` does.

        With a schema it has one input a column, of shape (batch,): a category as a string, empty
        if missing; a number as float64, NaN if missing; a date as float64 Unix seconds. The file
        holds a description of these, and of its outputs. Where the format's runtime is installed,
        the file is run and compared with `predict` before it takes its name.

        Args:
            filepath: The file, or a SavedModel's folder.
            format: `"tf_saved_model"` or `"onnx"`. Without a schema, any of Keras's. By default
                `.onnx` and `.tflite` name theirs, and any other path is a SavedModel's.
            levels: Gives these quantiles, as `predict_quantiles` does.
            as_estimator: Gives scikit-learn's shapes: a column for each of two classes, and one
                axis if y had one.
            threshold: For the description: the probability from which `pos_label` is chosen.
            reader: Where to write a Python module, such as `"serve.py"`, that needs only NumPy.
                Its `to_inputs(records, description)` reads records as `predict` does, and
                `to_labels(probabilities, description)` decides.
            *args, **kwargs: Keras's other arguments, such as `verbose`.
        """
        plan = ExportPlan.of(self, levels, as_estimator, threshold)
        export_model(plan, filepath, format, *args, reader=reader, **kwargs)

    def save(self, filepath: Any, overwrite: bool = True, *args: Any, **kwargs: Any) -> None:
        """As in Keras. If it fails, any old file is still whole."""
        if _may_write(filepath, overwrite):
            with replacing(filepath) as written:
                super().save(written, overwrite, *args, **kwargs)

    def save_weights(
        self, filepath: Any, overwrite: bool = True, *args: Any, **kwargs: Any
    ) -> None:
        """As in Keras. If it fails, any old file is still whole."""
        if _may_write(filepath, overwrite):
            with replacing(filepath) as written:
                super().save_weights(written, overwrite, *args, **kwargs)

    def set_weights(self, weights: Sequence[Any]) -> None:
        """As in Keras."""
        super().set_weights(upgrade_list(weights, self.weights, sublayers(self)))

    def get_config(self) -> dict[str, Any]:
        schema = self.schema and self.schema.get_config()
        own = {"schema": schema, "table_input": self.table_input, **self.get_build_config()}
        return super().get_config() | own | {"format_version": FORMAT_VERSION}

    @classmethod
    def from_config(cls, config: dict[str, Any], custom_objects: Any = None) -> "TableModel":
        schema = config["schema"] and Schema.from_config(config["schema"])
        config = upgrade_table_model(config, schema)
        if config["format_version"] != FORMAT_VERSION:
            raise ValueError(
                f"The model must have format version {FORMAT_VERSION} or less; a later release "
                f"may have written it. Received: {config['format_version']!r}"
            )
        own = ("schema", "table_input", "column_names", "format_version")
        graph = {key: value for key, value in config.items() if key not in own}
        with tracing.shapes_only():  # Keras runs a subclassed part before it loads the weights.
            model = super().from_config(graph, custom_objects)
        model.schema, model.table_input = schema, config["table_input"]
        model.build_from_config(config)
        return model

    def get_build_config(self) -> dict[str, Any]:
        # keras-tuner stores this beside a trial's weights.
        return {"column_names": self.column_names and list(map(list, self.column_names))}

    def build_from_config(self, config: Mapping[str, Any] | None) -> None:
        self._remember_columns((config or {}).get("column_names"))

    def _keeps_target(self, y: Any) -> bool:
        """Tells whether y and the weights go to Keras as they are."""
        return self.schema is None and not isinstance(y, Mapping)

    def _encode_rows(self, rows: Rows) -> tuple[Any, Any, Any]:
        outputs = compiled_outputs(self)
        return keras.utils.unpack_x_y_sample_weight(as_batch(outputs, encode_rows(outputs, rows)))

    def _by_code(self, class_weight: Any, y: Any, weight: Any) -> Any:
        """Returns `class_weight` as Keras takes it."""
        target = self.schema and self.schema.targets.get(None)
        if not target or not target.has_classes:
            return class_weight
        codes = None if y is None or y.size > len(y) else y.ravel().astype(np.intp)
        return dict(enumerate(read_class_weight(class_weight, target.classes, codes, weight)))

    def _encode_stream(self, stream: Any, steps: int | None, shuffle: bool = False) -> Any:
        if self.schema is None or isinstance(stream, Batches):
            return stream

        def encode(*batch: Any) -> Iterator[Rows]:
            yield Rows(*self._encode(*batch))

        def for_keras(rows: Rows) -> Any:
            return keras.utils.pack_x_y_sample_weight(*rows.parts)

        if not is_repeatable(stream):
            batches = iterate_batches(stream, sys.maxsize)
            return (for_keras(rows) for batch in batches for rows in encode(*batch))
        count = sum(1 for _ in iterate_batches(stream, None)) if steps is None else None
        is_finite = bool(count or count_batches(stream))
        read = stream_reader(stream, encode, count is None, shuffle and is_finite)
        return Batches(lambda epoch, index: for_keras(read(epoch, index)), count)


def with_other_graph(model: keras.Model, inputs: Any, outputs: Any, name: str) -> keras.Model:
    """Returns a new model that reads its input as `model` does."""
    if not isinstance(model, TableModel):
        return keras.Model(inputs, outputs, name=name)
    result = TableModel(inputs, outputs, name, schema=model.schema, table_input=model.table_input)
    result.column_names = model.column_names
    return result


def uncompiled(model: keras.Model) -> keras.Model:
    """Returns the same graph and weights, without an optimizer."""
    return with_other_graph(model, model.input, model.output, model.name)


def _for_keras(x: Any) -> Any:
    return x.for_backend() if isinstance(x, Batches) else x


def _may_write(path: Any, overwrite: bool) -> bool:
    """Asks as Keras would, which sees only the new file's temporary name."""
    if overwrite or not os.path.exists(path):
        return True
    return input(f"{path} already exists. Overwrite it? [y/n] ").strip().lower() == "y"
