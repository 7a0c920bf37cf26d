"""What the package's layers share: float32 input, a fixed feature count and configs."""

import inspect
import random
from typing import Any, TypeAlias

import keras
import numpy as np
from keras import ops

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


def per_feature_matmul(inputs: Tensor, kernel: Tensor) -> Tensor:
    """Multiplies (..., features, width) by one (width, units) matrix a feature."""
    # `einsum` with an ellipsis is 60 times slower on TensorFlow.
    features, width, units = kernel.shape
    by_feature = ops.transpose(ops.reshape(inputs, (-1, features, width)), (1, 0, 2))
    outputs = ops.transpose(ops.matmul(by_feature, kernel), (1, 0, 2))
    return ops.reshape(outputs, (*ops.shape(inputs)[:-1], units))


class ConfiguredLayer(keras.layers.Layer):
    """A layer that keeps each named argument of its `__init__` as an attribute."""

    def get_config(self) -> dict[str, Any]:
        config = super().get_config()
        for kind in type(self).__mro__:
            if issubclass(kind, ConfiguredLayer) and "__init__" in vars(kind):
                names = inspect.signature(vars(kind)["__init__"]).parameters
                config |= {n: _serialize(n, getattr(self, n)) for n in names if hasattr(self, n)}
        return config


class FeatureLayer(ConfiguredLayer):
    """A layer over (..., features) that reads its input in float32 under any dtype policy.

    Half precision would merge neighbouring values before the layer could spread them out.
    Subclasses define `build_features`, `transform` and `width`.
    """

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**{**kwargs, "autocast": False})

    @property
    def width(self) -> int:
        """The length of each feature's vector."""
        raise NotImplementedError

    @property
    def bounds_input(self) -> bool:
        """Whether an infinite input gives a finite output."""
        return False

    def build_features(self, num_features: int) -> None:
        """Creates the weights."""
        raise NotImplementedError

    def transform(self, x: Tensor) -> Tensor:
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
        self.build_features(self.num_features)

    def check_columns(self, count: int) -> None:
        """Raises if the layer was built for another number of columns."""
        if self.built and count != self.num_features:
            raise ValueError(
                f"`x` must have the {self.num_features} columns that `{self.name}` was built "
                f"for. Received: {count} columns"
            )

    def call(self, inputs: Tensor) -> Tensor:
        return ops.cast(self.transform(ops.cast(inputs, "float32")), self.output_dtype)

    @property
    def output_dtype(self) -> str:
        """The dtype of the output."""
        return self.compute_dtype

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return (*input_shape, self.width)

    def compute_output_spec(self, inputs: Tensor) -> keras.KerasTensor:
        return keras.KerasTensor(self.compute_output_shape(inputs.shape), self.output_dtype)

    def add_float32_weight(
        self, name: str, shape: Shape, initializer: Any, *, trainable: bool = True
    ) -> keras.Variable:
        """Adds a weight that no dtype policy rounds."""
        return self.add_weight(
            name=name,
            shape=shape,
            initializer=initializer,
            trainable=trainable,
            dtype="float32",
            autocast=False,
        )

    def missing_stand_in(self) -> Tensor:
        """Returns an input with a finite output, computed where a value is missing."""
        return ops.zeros((self.num_features,), "float32")


def _serialize(name: str, value: Any) -> Any:
    if name == "activation":
        return keras.activations.serialize(value)
    if hasattr(value, "get_config"):
        return keras.saving.serialize_keras_object(value)
    if isinstance(value, list | tuple):
        return [_serialize(name, item) for item in value]
    return value.tolist() if hasattr(value, "tolist") else value
