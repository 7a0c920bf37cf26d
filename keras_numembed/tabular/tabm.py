"""An ensemble of MLPs in one layer."""

from collections.abc import Mapping, Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_numembed.arguments import check_int, check_rate
from keras_numembed.layers.base.interception import watchable
from keras_numembed.layers.base.layer import Shape, Tensor, default_dtype_policy, register, to_json
from keras_numembed.layers.nlinear import NLinear
from keras_numembed.migrations.configs import upgrade_tabm
from keras_numembed.tabular.backbones import backbone, kernel_signs, members
from keras_numembed.tabular.backbones.feature_dropout import FeatureDropout
from keras_numembed.tabular.backbones.monotone_dense import MonotoneDense
from keras_numembed.tabular.backbones.pooled_dropout import PooledDropout
from keras_numembed.tabular.features.flat_features import Layout
from keras_numembed.tabular.heads.output import Output, OutputLayer, link_of

# TabM's members start from one random scale for each feature. Without a `layout`, neighbouring
# entries are taken to be one feature's, in runs as long as a number's embedding.
_RUN = 24


@register
class TabM(OutputLayer):
    """Several small MLPs that share their matrices, and their mean prediction.

    Each member multiplies the input by its own vector, runs the shared (dense, ReLU) blocks and
    has its own head. It gives their mean. In training, every member learns from its own loss on
    every row. In a `TableModel` that is exact, for any loss. Any other model scores one random
    member in each row, and the other members' gradients are estimates from that one's: close under
    squared error and cross-entropy, and rough under absolute error.

    Args:
        units: The length of the output.
        activation: Applied to each member's output, before the mean.
        num_members: The number of members.
        hidden_dims: The width of each block.
        dropout: The dropout rate, or the least and the greatest, over which the members spread.
            Behind `TableFeatures` it also hides whole features, as far as `adapt` finds the target
            to be noisy.
        dropout_blocks: How many of the last blocks have dropout. None means all.
        layout: The `layout` of the `TableFeatures` right before it. None leaves it to `adapt` to
            find that layer's `monotonic_cst`, and its finest frequencies, which half of the
            members do not see.
        label_smoothing: With a sigmoid or a softmax, how far training pulls each prediction towards
            the batch's mean. By default `adapt` sets it to 4 over the rows, up to 0.005.

    Attributes:
        signs: The direction in which each entry of the input must move the output, if `adapt` has
            found a `monotonic_cst` in front of the layer.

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
        self.signs: tuple[int, ...] | None = None
        self._stored_policies: dict[str, str] = {}
        self._stored_feature_dropout: dict[str, Any] | None = None
        self.seed_generator = keras.random.SeedGenerator()
        self.input_spec = keras.layers.InputSpec(min_ndim=2)

    @property
    def _is_linear(self) -> bool:
        """Whether it has no activation."""
        return link_of(self.activation) == "linear"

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
                feature_dropout=True,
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
            if layer.name in self._stored_policies:
                layer.dtype_policy = self._stored_policies[layer.name]  # This quantizes it.
        if self.signs is not None:
            self._keep_order(self.signs)
        if self._feature_dropout and (stored := self._stored_feature_dropout):
            self._feature_dropout.strength = stored["strength"]
            self._feature_dropout.feature_widths = tuple(stored["feature_widths"])

    @property
    def _feature_dropout(self) -> FeatureDropout | None:
        first = self.blocks[0] if hasattr(self, "blocks") else None
        return first if isinstance(first, FeatureDropout) else None

    def _keep_order(self, signs: Any) -> None:
        """Makes the output rise with the entries of sign 1, and fall with those of -1."""
        self.signs = None if signs is None else tuple(map(int, signs))
        dense = [layer for layer in self.blocks if not isinstance(layer, PooledDropout)]
        scaling = self.member_scaling
        scaling.non_negative = np.flatnonzero(self.signs or ()).tolist()
        if self.signs is None:
            for weight in (scaling.scale, *(layer.kernel for layer in dense)):
                weight.constraint = None
            return
        directions = np.array(self.signs)
        is_constrained = directions != 0
        kernel_signs.constrain(scaling.scale, kernel_signs.KeepsSigns(is_constrained, np.ones(1)))
        for layer in dense:
            directions = kernel_signs.constrain_kernel(layer.kernel, directions, layer is dense[-1])

    @watchable
    def call(self, inputs: Tensor, training: bool = False) -> Tensor:
        x = self.member_scaling(ops.reshape(inputs, (-1, inputs.shape[-1])))
        for layer in self.blocks:
            if isinstance(layer, PooledDropout):
                x = layer(x, training=training)
            elif self.signs is None or layer.quantization_mode:
                x = layer(x)
            else:
                x = kernel_signs.call_constrained(layer, x)
        is_table = len(inputs.shape) == 2
        if training:
            options = self.label_smoothing, self.seed_generator
            outputs = members.for_training(x, self.activation, *options, may_be_rows=is_table)
        else:
            outputs = ops.mean(self.activation(x), axis=1)
        if is_table:
            return outputs  # Untouched, so that a cross-entropy finds the logits behind it.
        return ops.reshape(outputs, (*ops.shape(inputs)[:-1], self.units))

    def _describe_output(self, before: Output) -> Output:
        return before.after(link_of(self.activation))

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return (*input_shape[:-1], self.units)

    def compute_output_spec(self, inputs: Tensor, training: bool = False) -> keras.KerasTensor:
        return keras.KerasTensor(self.compute_output_shape(inputs.shape), "float32")

    def get_config(self) -> dict[str, Any]:
        quantized = [layer for layer in getattr(self, "blocks", ()) if layer.quantization_mode]
        hiding = self._feature_dropout
        return super().get_config() | {
            "feature_dropout": hiding
            and {"strength": hiding.strength, "feature_widths": list(hiding.feature_widths)},
            "signs": to_json(self.signs),
            "quantized_blocks": {layer.name: layer.dtype_policy.name for layer in quantized},
        }

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> "TabM":
        arguments = upgrade_tabm(config)
        signs, policies = arguments.pop("signs"), arguments.pop("quantized_blocks")
        feature_dropout = arguments.pop("feature_dropout")
        layer = cls(**arguments)
        layer._stored_feature_dropout = feature_dropout
        layer.signs, layer._stored_policies = signs and tuple(signs), policies
        return layer

    def save_own_variables(self, store: Any) -> None:
        # So that a model that loads these weights trains on by the rule.
        if self.signs is not None:
            store["signs"] = np.array(self.signs)

    def load_own_variables(self, store: Any) -> None:
        signs = np.array(store["signs"]) if "signs" in list(store.keys()) else None
        if self.built and (signs is not None or self.signs is not None):
            self._keep_order(signs)
