"""What a model is trained for: its loss, its score and the form of its target."""

from dataclasses import dataclass
from typing import Any

import keras
import numpy as np

from keras_numembed.binning.scaling import moments
from keras_numembed.data.arrays import read_features, read_target, read_weights
from keras_numembed.data.streams import Batch
from keras_numembed.data.targets import infer_task, is_one_hot
from keras_numembed.models.inputs import count_rows, input_names, read_inputs
from keras_numembed.models.outputs import output_activation, task_of
from keras_numembed.training.standardized_error import StandardizedSquaredError


def score_name(task: str) -> str:
    """Returns the name of the paper's score for a task."""
    return "rmse" if task == "regression" else "accuracy"


@dataclass(frozen=True)
class Split:
    """Checked arrays, as the model and its loss take them."""

    x: Any
    y: np.ndarray
    weight: np.ndarray | None


@dataclass(frozen=True)
class Problem:
    """A task together with the width and activation of a model's output."""

    task: str
    units: int
    from_logits: bool = False

    @classmethod
    def infer(
        cls, model: keras.Model, inputs: Any, y: Any, task: str | None, from_logits: bool | None
    ) -> "Problem":
        """Takes the task that was given, else the one that the model implies, else y's."""
        outputs = getattr(model, "outputs", None) or _symbolic_outputs(model, inputs)
        if len(outputs) != 1 or len(outputs[0].shape) != 2:
            raise ValueError(
                "`train` needs a model with one output of shape (rows, outputs). "
                f"Received: {[output.shape for output in outputs]}"
            )
        units = outputs[0].shape[-1]
        task = task_of(model, task)
        if task is None:
            target = read_target(y)
            task = infer_task(target[:, 0] if target.shape[1:] == (1,) else target)
            is_binary = task == "binary" and np.isin(target, (0, 1)).all()
            if units == 1 and not is_binary and target.dtype.kind not in "US":
                task = "regression"
        if task != "regression":
            task = "binary" if units == 1 else "multiclass"
        activation = output_activation(model)
        if task != "regression" and from_logits is None and activation is None:
            raise ValueError(
                f"The end of {model.name!r} does not show whether it gives logits or "
                "probabilities. Pass `from_logits=True` or `False`, or `task='regression'`."
            )
        return cls(task, units, activation == "linear" if from_logits is None else from_logits)

    def read_split(self, model: keras.Model, x: Any, y: Any, weight: Any, prefix: str) -> Split:
        """Checks one split. `prefix` says which, in errors."""
        inputs = read_inputs(model, x, f"{prefix}x")
        target = read_target(y, f"{prefix}y")
        if weight is not None:
            weight = read_weights(weight, f"{prefix}sample_weight")
            weight = weight[:, 0] if weight.shape[1:] == (1,) else weight
        count = count_rows(inputs)
        for name, array, ranks in (("y", target, (1, 2)), ("sample_weight", weight, (1,))):
            if array is not None and (array.ndim not in ranks or len(array) != count):
                raise ValueError(
                    f"`{prefix}{name}` must have one entry for each of the {count} rows of "
                    f"`{prefix}x`. Received: shape {array.shape}"
                )
        return Split(inputs, self._shape_target(target.reshape(count, -1), f"{prefix}y"), weight)

    def read_held_out(self, model: keras.Model, rows: Batch, name: str, training_x: Any) -> Split:
        """Checks the rows of the argument `<name>_data`, which must have the training columns."""
        x, y, weight = rows
        columns = zip(
            input_names(model, training_x), input_names(model, x, f"{name} x"), strict=True
        )
        for expected, received in columns:
            if expected and received and expected != received:
                raise ValueError(
                    f"`{name}_data` must have the training columns, {expected}, in that order. "
                    f"Received: {received}"
                )
        return self.read_split(model, x, y, weight, f"{name} ")

    def loss_and_score(
        self, training: Split | None
    ) -> tuple[keras.losses.Loss, keras.metrics.Metric]:
        """Returns the paper's loss and score for the task."""
        name, losses, metrics = score_name(self.task), keras.losses, keras.metrics
        if self.task == "regression":
            deviations = moments(training.y, training.weight)[1] if training else [1.0]
            return StandardizedSquaredError(list(deviations)), metrics.RootMeanSquaredError(name)
        if self.task == "binary":
            threshold = 1e-30 if self.from_logits else 0.5  # Keras refuses a threshold of 0.
            accuracy = metrics.BinaryAccuracy(name, threshold=threshold)
            return losses.BinaryCrossentropy(self.from_logits), accuracy
        accuracy = metrics.SparseCategoricalAccuracy(name)
        return losses.SparseCategoricalCrossentropy(self.from_logits), accuracy

    def _shape_target(self, y: np.ndarray, name: str) -> np.ndarray:
        is_numeric = y.dtype.kind in "biuf"
        if self.task == "regression":
            if not is_numeric or y.shape[1] != self.units:
                raise ValueError(
                    f"For regression, `{name}` must hold {self.units} number(s) a row, as the "
                    f"model gives. Received: shape {y.shape} and dtype {y.dtype}"
                )
            return read_features(y, name)
        classes = max(self.units, 2)
        if y.shape[1] == classes and is_one_hot(y):
            y = y.argmax(axis=1)[:, None]
        bad = y[~np.isin(y, np.arange(classes))] if is_numeric else y.ravel()
        if y.shape[1] != 1 or bad.size:
            received = repr(bad[0].item()) if bad.size else f"shape {y.shape}"
            raise ValueError(
                f"For task={self.task!r}, `{name}` must hold class codes from 0 to {classes - 1}; "
                f"scikit-learn's `LabelEncoder` makes them. Received: {received}"
            )
        return y.astype(np.float32) if self.task == "binary" else y[:, 0].astype(np.int32)


def _symbolic_outputs(model: keras.Model, inputs: Any) -> list[keras.KerasTensor]:
    """Builds a model that declares no input, and returns its outputs."""
    specs = keras.tree.map_structure(
        lambda array: keras.KerasTensor((None, *array.shape[1:]), array.dtype.name), inputs
    )
    return keras.tree.flatten(model(specs))
