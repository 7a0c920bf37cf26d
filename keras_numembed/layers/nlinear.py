"""The paper's L on a vector."""

from typing import Any

import keras
import numpy as np
from keras import constraints, initializers

from keras_numembed.arguments import check_int
from keras_numembed.layers.base.layer import (
    BaseLayer,
    FanUniform,
    LinearMap,
    Shape,
    Tensor,
    is_rising,
    per_feature_matmul,
    register,
    signed,
    to_float64,
)


@register
class NLinear(BaseLayer):
    """One dense layer for each feature, sharing nothing between features.

    `y[f] = activation(x[f] @ kernel[f] + bias[f])`. Initializers and constraints see one
    feature's weights at a time, so they mean what they do in `Dense`.

    Args:
        units: The length of each feature's output.
        activation: Applied to the result.
        use_bias: Whether to add a bias.
        kernel_initializer: By default the paper's, uniform in ±1 / sqrt(width).
        bias_initializer: Likewise.
        kernel_regularizer, bias_regularizer, activity_regularizer: As in `Dense`.
        kernel_constraint, bias_constraint: As in `Dense`.
        non_negative: Whether to use the weights' absolute values, which makes the layer rise.

    Shapes:
        (..., features, width) to (..., features, units).

    Example:
        >>> tuple(NLinear(4, activation="relu")(np.zeros((5, 3, 16))).shape)
        (5, 3, 4)

    Reference:
        Gorishniy, Rubachev and Babenko (2022), section 3.4.
    """

    def __init__(
        self,
        units: int,
        *,
        activation: Any = None,
        use_bias: bool = True,
        kernel_initializer: Any = None,
        bias_initializer: Any = None,
        kernel_regularizer: Any = None,
        bias_regularizer: Any = None,
        activity_regularizer: Any = None,
        kernel_constraint: Any = None,
        bias_constraint: Any = None,
        non_negative: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(activity_regularizer=activity_regularizer, **kwargs)
        self.units = check_int("units", units)
        self.activation = keras.activations.get(activation)
        self.non_negative = bool(non_negative)
        self.use_bias = bool(use_bias)
        self.kernel_initializer = initializers.get(kernel_initializer)
        self.bias_initializer = initializers.get(bias_initializer)
        self._set_regularizers(kernel_regularizer, bias_regularizer)
        self.kernel_constraint = constraints.get(kernel_constraint)
        self.bias_constraint = constraints.get(bias_constraint)

    def build(self, input_shape: Shape) -> None:
        if len(input_shape) < 3 or not input_shape[-2] or not input_shape[-1]:
            raise ValueError(
                f"`{self.name}` needs input of shape (rows, ..., features, width), such as an "
                f"encoding with `flatten=False`. Received: shape {tuple(input_shape)}"
            )
        features, width = input_shape[-2], input_shape[-1]
        self.input_spec = keras.layers.InputSpec(min_ndim=3, axes={-2: features, -1: width})

        def add(name: str, shape: Shape) -> keras.Variable:
            initializer = getattr(self, f"{name}_initializer")
            constraint = getattr(self, f"{name}_constraint")
            return self.add_weight(
                name=name,
                shape=shape,
                initializer=_each_feature(initializer) if initializer else FanUniform(width),
                regularizer=getattr(self, f"{name}_regularizer"),
                constraint=constraint and _EachFeature(constraint),
            )

        self.kernel = add("kernel", (features, width, self.units))
        self.bias = add("bias", (features, self.units)) if self.use_bias else None

    def call(self, inputs: Tensor) -> Tensor:
        kernel = signed(self.kernel, self.non_negative)
        outputs = per_feature_matmul(keras.ops.cast(inputs, self.compute_dtype), kernel)
        return self.activation(outputs if self.bias is None else outputs + self.bias)

    @property
    def _keeps_order(self) -> bool:
        """Whether no output ever falls as an input rises, whatever the weights."""
        return self.non_negative and is_rising(self.activation)

    def _linear_map(self) -> LinearMap | None:
        if self.activation is not keras.activations.linear:
            return None
        kernel = to_float64(signed(self.kernel, self.non_negative))
        bias = np.zeros(kernel.shape[::2]) if self.bias is None else to_float64(self.bias)
        return LinearMap([], kernel, bias)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return (*input_shape[:-1], self.units)


def _each_feature(initializer: Any) -> Any:
    """On a 3-D kernel, Keras would count the features as fan-in and start far too small."""
    config = initializer.get_config() if hasattr(initializer, "get_config") else {}
    if "seed" not in config and not isinstance(initializer, initializers.Identity):
        return initializer

    def for_feature(index: int) -> Any:
        if "seed" not in config:
            return initializer
        seed = config["seed"] + index if isinstance(config["seed"], int) else None
        return type(initializer).from_config({**config, "seed": seed})

    return lambda shape, dtype=None: keras.ops.stack(
        [for_feature(index)(shape[1:], dtype=dtype) for index in range(shape[0])]
    )


class _EachFeature(constraints.Constraint):
    """Applies a constraint to each feature's weights, so that `axis=0` is the input's."""

    def __init__(self, constraint: Any) -> None:
        self.constraint = constraint

    def __call__(self, weight: Tensor) -> Tensor:
        parts = keras.ops.unstack(keras.ops.convert_to_tensor(weight))
        return keras.ops.stack([self.constraint(part) for part in parts])
