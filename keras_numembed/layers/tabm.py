"""An ensemble of MLPs in one layer."""

from collections.abc import Sequence
from typing import Any

import keras
from keras import ops

from keras_numembed.arguments import check_int, check_rate
from keras_numembed.layers import backbone
from keras_numembed.layers.base import Shape, Tensor, default_dtype_policy, register
from keras_numembed.layers.blocks.member_mean import draw_members
from keras_numembed.layers.blocks.monotone_dense import MonotoneDense
from keras_numembed.layers.blocks.pooled_dropout import PooledDropout
from keras_numembed.layers.flat_features import Layout
from keras_numembed.layers.nlinear import NLinear
from keras_numembed.layers.output import Output, OutputLayer, link_of

# TabM's members start from one random scale for each feature. Without a `layout`, neighbouring
# entries are taken to be one feature's, in runs as long as a number's embedding.
_RUN = 24


def default_label_smoothing(rows: int) -> float:
    """Returns as much as 16 rows with random labels would add.

    Without any, a network that can separate its few training rows grows certain without bound, and
    its rare errors then make up most of the log loss.
    """
    return min(16 / rows, 0.02)


@register
class TabM(OutputLayer):
    """Several small MLPs that share their matrices, and their mean prediction.

    Each member multiplies the input by its own vector, runs the shared (dense, ReLU) blocks and
    has its own head. In training it gives each row one member's output, at random, so any loss
    works, and passes every member the gradient of its own loss. Otherwise it gives their mean.

    Args:
        units: The length of the output.
        activation: Applied to each member's output, before the mean.
        num_members: The number of members.
        hidden_dims: The width of each block.
        dropout: The dropout rate, or the least and the greatest, over which the members spread.
        dropout_blocks: How many of the last blocks have dropout. None means all.
        layout: The `layout` of the `TableFeatures` right before it. It is needed for that layer's
            `monotonic_cst`, and it hides the finest frequencies from half of the members.
        label_smoothing: With a sigmoid or a softmax, how far training pulls each prediction towards
            the batch's mean. By default `adapt` sets it to 16 over the rows, up to 0.02.

    Shapes:
        (..., width) to (..., units). The output is float32 under any dtype policy.

    Example:
        >>> tuple(TabM(3, activation="softmax")(np.ones((5, 20))).shape)
        (5, 3)

    Reference:
        Gorishniy, Kotelnikov and Babenko (2025), TabM: Advancing Tabular Deep Learning with
        Parameter-Efficient Ensembling.
    """

    def __init__(
        self,
        units: int,
        *,
        activation: Any = None,
        num_members: int = 8,
        hidden_dims: Sequence[int] = (128, 128, 128),
        dropout: float | Sequence[float] = (0.0, 0.3),
        dropout_blocks: int | None = 1,
        layout: Sequence[Any] | None = None,
        label_smoothing: float | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.units = check_int("units", units)
        self.activation = keras.activations.get(activation)
        self.num_members = check_int("num_members", num_members, high=backbone.MAX_MEMBERS)
        self.hidden_dims = tuple(backbone.check_hidden_dims(hidden_dims))
        backbone.dropout_rates(dropout, self.num_members)
        self.dropout = tuple(map(float, dropout)) if isinstance(dropout, Sequence) else dropout
        if dropout_blocks is not None:
            dropout_blocks = check_int("dropout_blocks", dropout_blocks, low=0)
        self.dropout_blocks = dropout_blocks
        self.layout = None if layout is None else Layout(*layout)
        if label_smoothing is not None:
            label_smoothing = check_rate("label_smoothing", label_smoothing)
        self.label_smoothing = label_smoothing
        self.seed_generator = keras.random.SeedGenerator()
        self.input_spec = keras.layers.InputSpec(min_ndim=2)

    def build(self, input_shape: tuple[int, ...]) -> None:
        width = input_shape[-1]
        run = min(_RUN, max(width // 8, 1))
        layout = self.layout or Layout([min(run, width - at) for at in range(0, width, run)])
        if sum(layout.feature_widths) != width:
            raise ValueError(
                f"`layout` describes {sum(layout.feature_widths)} entries, so it must be that of "
                f"the layer right before `{self.name}`. Received: input of width {width}"
            )
        self.input_spec = keras.layers.InputSpec(min_ndim=2, axes={-1: width})
        with default_dtype_policy(self.dtype_policy):
            layers, signs = backbone.member_layers(
                layout,
                num_members=self.num_members,
                hidden_dims=self.hidden_dims,
                dropout=self.dropout,
                dropout_blocks=self.dropout_blocks,
            )
        options: dict[str, Any] = {"name": "head", "dtype": "float32"}
        if signs is None:
            head = NLinear(self.units, **options)
        else:
            head = MonotoneDense(
                self.units, signs=signs, constrained_units=self.units, is_head=True, **options
            )
        self.member_scaling = layers[0]
        self.blocks = [*layers[1:], head]
        shape: Shape = (None, width)
        for layer in (self.member_scaling, *self.blocks):
            layer.build(shape)
            layer.trainable = self.trainable
            shape = layer.compute_output_shape(shape)

    def call(self, inputs: Tensor, training: bool = False) -> Tensor:
        x = self.member_scaling(ops.reshape(inputs, (-1, inputs.shape[-1])))
        for layer in self.blocks:
            x = layer(x, training=training) if isinstance(layer, PooledDropout) else layer(x)
        if training:
            is_chosen = draw_members(x, self.seed_generator)
            predictions = ops.stop_gradient(self.activation(x))
            pull = self._smoothing_pull(predictions)
            outputs = self.activation(_score_one_train_all(x, is_chosen, predictions, pull))
        else:
            outputs = ops.mean(self.activation(x), axis=1)
        if len(inputs.shape) == 2:
            return outputs  # Untouched, so that a cross-entropy finds the logits behind it.
        return ops.reshape(outputs, (*ops.shape(inputs)[:-1], self.units))

    def _smoothing_pull(self, predictions: Tensor) -> Tensor:
        if not self.label_smoothing or link_of(self.activation) not in ("sigmoid", "softmax"):
            return ops.zeros_like(predictions)
        return (predictions - ops.mean(predictions, axis=(0, 1))) * self.label_smoothing

    def describe_output(self, before: Output) -> Output:
        return before.after(link_of(self.activation))

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return (*input_shape[:-1], self.units)

    def compute_output_spec(self, inputs: Tensor, training: bool = False) -> keras.KerasTensor:
        return keras.KerasTensor(self.compute_output_shape(inputs.shape), "float32")

    def get_config(self) -> dict[str, Any]:
        layout = self.layout and [part and list(part) for part in self.layout]
        return {
            **super().get_config(),
            "units": self.units,
            "activation": keras.activations.serialize(self.activation),
            "num_members": self.num_members,
            "hidden_dims": list(self.hidden_dims),
            "dropout": list(self.dropout) if isinstance(self.dropout, Sequence) else self.dropout,
            "dropout_blocks": self.dropout_blocks,
            "layout": layout,
            "label_smoothing": self.label_smoothing,
        }


@ops.custom_gradient
def _score_one_train_all(
    members: Tensor, is_chosen: Tensor, predictions: Tensor, pull: Tensor
) -> Tensor:
    """Returns each row's chosen member, and works out the others' gradients from that one's.

    Under squared error, cross-entropy and the Poisson loss, the gradient before the activation is
    `slope * (prediction - y)`. So two members' gradients differ by `slope` times the difference of
    their predictions, whatever y is. The choice is random, so a regression of the chosen members'
    gradients on their distances from the mean finds that slope without bias. Under any other loss
    it finds the mean slope over the rows.

    Args:
        members: (rows, members, units), before the activation.
        is_chosen: (rows, members, 1), with one 1 in each row.
        predictions: `members` after the activation.
        pull: What label smoothing adds to each `prediction - y`.
    """

    def gradient(*args: Tensor, upstream: Tensor = None) -> tuple[Tensor, ...]:
        upstream = args[0] if upstream is None else upstream  # PyTorch passes it by name.
        count = predictions.shape[1]
        distances = predictions - ops.mean(predictions, axis=1, keepdims=True)
        chosen = ops.sum(distances * is_chosen, axis=1, keepdims=True)
        upstream = ops.expand_dims(upstream, 1)
        slope = ops.sum(upstream * chosen) / (ops.sum(ops.square(distances)) / count + 1e-30)
        # Under a cross-entropy, the gradient's sign gives the label away, and so a row's weight.
        errors = ops.sum(predictions * is_chosen, axis=1, keepdims=True)
        errors = (errors - ops.cast(upstream < 0, errors.dtype)) * ops.sign(upstream)
        weight = ops.sum(ops.abs(upstream)) / ops.maximum(ops.sum(errors), 1e-6)
        each = (upstream + slope * (distances - chosen) + weight * pull) / count
        return each, ops.zeros_like(is_chosen), ops.zeros_like(predictions), ops.zeros_like(pull)

    return ops.sum(members * is_chosen, axis=1), gradient
