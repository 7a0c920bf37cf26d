"""What `fuse` puts in place of an embedding and the dense layer after it."""

from collections.abc import Sequence
from typing import Any

from keras import ops

from keras_numembed.layers.base.layer import Shape, Tensor, deserialize, register
from keras_numembed.layers.base.staged import StagedLayer


@register
class FoldedEmbedding(StagedLayer):
    """Maps an embedding's last nonlinear values straight to a dense layer's pre-activations.

    Args:
        units: The dense layer's width.
        stages: The embedding's layers before its closing linear map. With none, x is used.
        append_input: Whether x is appended to each feature's values, for a residual embedding.
        allow_missing: Whether a missing value adds its own fixed vector to the output.
        keep_infinite: Whether infinity goes through the stages and so is not missing.

    Shapes:
        (rows, features) to (rows, units).
    """

    def __init__(
        self,
        units: int,
        *,
        stages: Sequence[Any] = (),
        append_input: bool = False,
        allow_missing: bool = False,
        keep_infinite: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(allow_missing=allow_missing, **kwargs)
        self.units = units
        self.stages = list(map(deserialize, stages))
        self.append_input = append_input
        self.keep_infinite = keep_infinite

    def _build_features(self, num_features: int) -> None:
        shape = self._build_stages(num_features)
        width = (shape[-1] or 0) + self.append_input if self.stages else 1
        self.kernel = self._add_float32_weight("kernel", (num_features, width, self.units), "zeros")
        self.bias = self._add_float32_weight("bias", (self.units,), "zeros")
        if self.allow_missing:
            self.missing = self._add_float32_weight(
                "missing", (num_features, self.units), "zeros", trainable=False
            )

    def _transform(self, x: Tensor) -> Tensor:
        if self.allow_missing:
            x, missing = self._replace_missing(x, keep_infinite=self.keep_infinite)
        parts = [ops.cast(self._run_stages(x), "float32")] if self.stages else []
        if self.append_input or not parts:
            parts.append(ops.expand_dims(x, -1))
        values, offset = ops.concatenate(parts, axis=-1), ops.convert_to_tensor(self.bias)
        if self.allow_missing:
            values = ops.where(ops.expand_dims(missing, -1), 0.0, values)
            offset = offset + ops.matmul(ops.cast(missing, "float32"), self.missing)
        kernel = ops.reshape(self.kernel, (-1, self.units))
        return ops.matmul(ops.reshape(values, (-1, kernel.shape[0])), kernel) + offset

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape[0], self.units
