"""What the package's layers share: float32 input, a fixed feature count and masks."""

import contextlib
import inspect
import random
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, TypeAlias

import keras
import numpy as np
from keras import ops, regularizers
from keras.saving import serialize_keras_object

from keras_numembed.backends import is_in_dataset_map, outside_any_graph, read_eagerly
from keras_numembed.data.arrays import named_series, read_features
from keras_numembed.layers.base.interception import watchable

Tensor: TypeAlias = Any
Shape: TypeAlias = tuple[int | None, ...]

register = keras.saving.register_keras_serializable(package="keras_numembed")


@register
class FanUniform(keras.initializers.Initializer):
    """The paper's initializer: uniform in ±1 / sqrt(fan). Use each instance for one weight.

    It draws in NumPy, because JAX takes half a second to compile a draw for each new shape.
    Like Keras's initializers, it takes its seed from Python's `random`.
    """

    def __init__(self, fan: int) -> None:
        self.fan = fan
        self.seed = random.getrandbits(64)

    def __call__(self, shape: tuple[int, ...], dtype: Any = None) -> Tensor:
        values = np.random.default_rng(self.seed).uniform(-1, 1, tuple(shape)) / self.fan**0.5
        return ops.convert_to_tensor(values.astype(np.float32), dtype)

    def get_config(self) -> dict[str, Any]:
        return {"fan": self.fan}


def dense(units: int, fan_in: int, **kwargs: Any) -> keras.layers.Dense:
    """Returns a `Dense` layer with the paper's initial kernel and bias."""
    return keras.layers.Dense(
        units, kernel_initializer=FanUniform(fan_in), bias_initializer=FanUniform(fan_in), **kwargs
    )


@contextlib.contextmanager
def default_dtype_policy(policy: Any) -> Iterator[None]:
    """Within this, new layers get the given dtype policy."""
    before = keras.config.dtype_policy()
    keras.config.set_dtype_policy(policy)
    try:
        yield
    finally:
        keras.config.set_dtype_policy(before)


def by_feature(function: Callable[[Tensor], Tensor], inputs: Tensor) -> Tensor:
    """Applies a function of (features, rows, width) to (..., features, width).

    Between two such calls the transposes cancel, as long as no reshape parts them.
    """
    if len(inputs.shape) == 3:
        return ops.transpose(function(ops.transpose(inputs, (1, 0, 2))), (1, 0, 2))
    outputs = by_feature(function, ops.reshape(inputs, (-1, *inputs.shape[-2:])))
    return ops.reshape(outputs, (*ops.shape(inputs)[:-1], outputs.shape[-1]))


def per_feature_matmul(inputs: Tensor, kernel: Tensor) -> Tensor:
    """Multiplies (..., features, width) by one (width, units) matrix a feature."""
    # `einsum` with an ellipsis is 60 times slower on TensorFlow.
    return by_feature(lambda x: ops.matmul(x, kernel), inputs)


def flatten_features(vectors: Tensor) -> Tensor:
    """Maps (..., features, width) to (..., features * width)."""
    return ops.reshape(vectors, (*ops.shape(vectors)[:-2], vectors.shape[-2] * vectors.shape[-1]))


def pick_features(x: Tensor, positions: Sequence[int], axis: int = -1) -> Tensor:
    """Returns some entries of an axis. Slices export by every route, and pass NaN on."""
    if list(positions) == list(range(x.shape[axis])):
        return x
    runs = np.split(np.array(positions), np.flatnonzero(np.diff(positions) != 1) + 1)
    after = (slice(None),) * (-1 - axis)
    parts = [x[(..., slice(int(run[0]), int(run[-1]) + 1), *after)] for run in runs]
    return parts[0] if len(parts) == 1 else ops.concatenate(parts, axis)


def to_float64(variable: Any) -> np.ndarray:
    """Returns a weight's value, for arithmetic in NumPy."""
    return ops.convert_to_numpy(ops.convert_to_tensor(variable)).astype(np.float64)


def to_json(value: Any) -> Any:
    """Returns a list for any sequence, and a config for a layer or another Keras object."""
    if isinstance(value, np.ndarray):
        return value.tolist()
    if isinstance(value, list | tuple):
        return list(map(to_json, value))
    return serialize_keras_object(value)


def deserialize(value: Any) -> Any:
    """Returns the layer for a config. A layer or a name stays."""
    return keras.layers.deserialize(value) if isinstance(value, dict) else value


class LinearMap(NamedTuple):
    """An embedding written as `stages(x) @ kernel + bias`, for `fuse`."""

    stages: list[keras.layers.Layer]
    kernel: np.ndarray
    """(features, the stages' width, width)"""
    bias: np.ndarray
    """(features, width)"""
    append_input: bool = False
    """Whether x follows the stages' output."""
    missing: np.ndarray | None = None
    """Each feature's output for a missing value."""


class Piece(NamedTuple):
    """A layer that gives one block of an embedding's (features, width) output."""

    layer: Any
    features: Sequence[int]
    start: int = 0
    """Where its block starts along the width."""
    scale: float = 1.0
    before: Sequence[Any] = ()
    """The layers that turn the embedding's input into this layer's."""
    is_optional: bool = False
    """Whether only half of TabM's members see it."""


class BaseLayer(keras.layers.Layer):
    """A layer that passes masks on, as `Dense` does, and may take regularizers.

    A subclass keeps each argument of its constructor in the attribute of that name. That is all
    that saving needs.
    """

    kernel_regularizer: Any = None
    bias_regularizer: Any = None

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.supports_masking = True

    def _set_regularizers(self, kernel: Any, bias: Any) -> None:
        """Keeps the arguments `kernel_regularizer` and `bias_regularizer`."""
        self.kernel_regularizer, self.bias_regularizer = map(regularizers.get, (kernel, bias))

    def _linear_map(self) -> LinearMap | None:
        """Returns the layer as a linear map of simpler stages, if it ends in one."""
        return None

    def add_loss(self, loss: Tensor) -> None:
        # On TensorFlow, Keras cannot add a half-precision activity loss to the float32 ones.
        super().add_loss(ops.cast(loss, self.variable_dtype))

    def get_config(self) -> dict[str, Any]:
        # A user's subclass adds its own arguments, as it would to any Keras layer's.
        ours = next(
            one for one in type(self).__mro__ if one.__module__.startswith("keras_numembed")
        )
        arguments = list(inspect.signature(ours.__init__).parameters)[1:]  # type: ignore[misc]
        names = [name for name in (*arguments, "activity_regularizer") if name != "kwargs"]
        return super().get_config() | {name: self._argument_as_json(name) for name in names}

    def _argument_as_json(self, name: str) -> Any:
        value = getattr(self, name)
        return keras.activations.serialize(value) if name == "activation" else to_json(value)


class FeatureLayer(BaseLayer):
    """A layer over (..., features) that reads its input in float32 under any dtype policy.

    Half precision would merge neighbouring values before the layer could spread them out.
    Subclasses define `_build_features`, `_transform` and `width`.
    """

    _is_embedding = True
    """False for a layer that only prepares or rescales values."""
    _needs_normalized_input = False
    _initial_sum: float | None = None
    """Of its first trainable weight, when it was built."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**{**kwargs, "autocast": False})

    @property
    def width(self) -> int:
        """The length of each feature's vector."""
        raise NotImplementedError

    @property
    def _bounds_input(self) -> bool:
        """Whether an infinite input gives a finite output."""
        return False

    @property
    def _takes_missing(self) -> bool:
        """Whether NaN gives a finite output."""
        return False

    @property
    def _keeps_order(self) -> bool:
        """Whether no component ever falls as its feature rises, whatever the weights."""
        return False

    def _pieces(self) -> list[Piece]:
        """Returns the simple embeddings that this one is made of."""
        return [Piece(self, range(self.num_features))]

    def _read_frame(self, frame: Any) -> np.ndarray:
        """Returns the input for a DataFrame. Keras itself cannot read `pd.NA`."""
        return read_features(frame)

    def __call__(self, *args: Any, **kwargs: Any) -> Tensor:
        if args and not ops.is_tensor(args[0]) and named_series(args[0]) is not None:
            args = (self._read_frame(args[0]), *args[1:])
        if self._is_embedding and self.trainable and is_in_dataset_map():
            self._refuse_if_untrained(args[0] if args else kwargs["inputs"])
        return super().__call__(*args, **kwargs)

    def _refuse_if_untrained(self, inputs: Tensor) -> None:
        if not self.built:
            with outside_any_graph():
                self.build(tuple(inputs.shape))
        if self._is_untrained:
            raise ValueError(
                f"`{self.name}` has weights to learn, and inside `Dataset.map` they would stay as "
                "they began: `fit` trains only the model's layers. Move it into the model, also "
                "out of a `FeatureSpace` that is mapped. Or give it `trainable=False`."
            )

    @property
    def _is_untrained(self) -> bool:
        """Whether it has weights to learn, which no fit and no file has changed."""
        return self._initial_sum is not None and self._initial_sum == self._sum_of_first_weight()

    def _sum_of_first_weight(self) -> float | None:
        value = read_eagerly(self.trainable_weights[0]) if self.trainable_weights else None
        return None if value is None else float(value.sum(dtype=np.float64))

    def _build_features(self, num_features: int) -> None:
        """Creates the weights."""
        raise NotImplementedError

    def _transform(self, x: Tensor) -> Tensor:
        """Computes the output from float32 input."""
        raise NotImplementedError

    def build(self, input_shape: Shape) -> None:
        if len(input_shape) < 2 or not input_shape[-1]:
            raise ValueError(
                f"`{self.name}` needs input of shape (rows, ..., features), with a known number "
                f"of features. Received: shape {tuple(input_shape)}"
            )
        self.num_features = int(input_shape[-1])
        self.input_spec = keras.layers.InputSpec(min_ndim=2, axes={-1: self.num_features})
        self._build_features(self.num_features)
        self._initial_sum = self._sum_of_first_weight()

    def _check_columns(self, count: int) -> None:
        """Raises if the layer was built for another number of columns."""
        if self.built and count != self.num_features:
            raise ValueError(
                f"`x` must have the {self.num_features} columns that `{self.name}` was built "
                f"for. Received: {count} columns"
            )

    @watchable
    def call(self, inputs: Tensor) -> Tensor:
        return ops.cast(self._transform(ops.cast(inputs, "float32")), self._output_dtype)

    @property
    def _output_dtype(self) -> str:
        """The dtype of the output."""
        return self.dtype_policy.compute_dtype

    @property
    def compute_dtype(self) -> str:
        """A Sequential with no `Input` rounds its input to this. The output follows the policy."""
        return "float32"

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return (*input_shape, self.width)

    def compute_output_spec(self, inputs: Tensor, training: bool = False) -> keras.KerasTensor:
        return keras.KerasTensor(self.compute_output_shape(inputs.shape), self._output_dtype)

    def _add_float32_weight(
        self,
        name: str,
        shape: Shape,
        initializer: Any,
        regularizer: Any = None,
        *,
        trainable: bool = True,
    ) -> keras.Variable:
        """Adds a weight that no dtype policy rounds."""
        return self.add_weight(
            name=name,
            shape=shape,
            initializer=initializer,
            regularizer=regularizer,
            trainable=trainable,
            dtype="float32",
            autocast=False,
        )

    def _missing_stand_in(self) -> Tensor:
        """Returns an input with a finite output, computed where a value is missing."""
        return ops.zeros((self.num_features,), "float32")


def signed(weight: keras.Variable, non_negative: bool) -> Tensor:
    """Returns a weight, or its absolute value. Unlike a constraint, this holds for any weights."""
    value = ops.convert_to_tensor(weight)
    return ops.abs(value) if non_negative else value


def is_rising(activation: Any) -> bool:
    """Tells whether an activation is known never to fall."""
    names = ("linear", "relu", "leaky_relu", "elu", "selu", "softplus", "sigmoid", "tanh")
    return any(activation is getattr(keras.activations, name) for name in names)
