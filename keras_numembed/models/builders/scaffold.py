"""The two ends that every builder shares: raw features in, predictions out."""

import math
from collections.abc import Sequence
from typing import Any, TypeAlias

import keras

from keras_numembed.arguments import TASKS, check_choice, check_int, check_rate
from keras_numembed.data.diagnostics import warn
from keras_numembed.layers.adaptive import AdaptiveLayer
from keras_numembed.layers.base import Tensor, dense
from keras_numembed.layers.blocks.categorical import check_cardinalities
from keras_numembed.layers.blocks.categorical_encoding import CategoricalEncoding
from keras_numembed.layers.blocks.member_mean import MemberMean
from keras_numembed.layers.blocks.standardization import Standardization
from keras_numembed.layers.kinds import KINDS
from keras_numembed.layers.nlinear import NLinear
from keras_numembed.layers.numerical_embedding import NumericalEmbedding
from keras_numembed.layers.quantile_normalization import QuantileNormalization
from keras_numembed.layers.target_scaling import TargetScaling

NORMALIZATIONS = {"quantile": QuantileNormalization, "standard": Standardization}

LayerChoice: TypeAlias = str | keras.layers.Layer | None


class Scaffold:
    """Checks a builder's common arguments, and makes the layers around its backbone."""

    def __init__(
        self, num_numerical: int, task: str, output_dim: int, cardinalities: Sequence[int]
    ) -> None:
        self.task = check_choice("task", task, TASKS)
        self.output_dim = check_int("output_dim", output_dim)
        if task != "regression" and (self.output_dim == 1) != (task == "binary"):
            rule = "1" if task == "binary" else "the number of classes"
            raise ValueError(
                f"For task={task!r}, `output_dim` must be {rule}. Received: output_dim={output_dim}"
            )
        self.cardinalities = check_cardinalities(cardinalities)
        parts = {
            "numerical": (check_int("num_numerical", num_numerical, low=0), "float32"),
            "categorical": (len(self.cardinalities), "int32"),
        }
        self.inputs = {
            name: keras.Input((count,), dtype=dtype, name=name)
            for name, (count, dtype) in parts.items()
            if count
        }
        if not self.inputs:
            raise ValueError(
                "A model needs a feature. Received: num_numerical=0 and no `cardinalities`"
            )

    def embed(self, embedding: LayerChoice, normalization: LayerChoice) -> Tensor | None:
        """Returns the normalised and embedded numerical features, if there are any."""
        if isinstance(normalization, str) and _has_edges(embedding):
            warn(
                f"`embedding` already has bin edges, but normalization={normalization!r} changes "
                "the values that reach it. If the edges are in the features' own units, pass "
                "`normalization=None`, or else a layer that is not yet adapted."
            )
        if not isinstance(normalization, keras.layers.Layer):
            layer = NORMALIZATIONS.get(
                check_choice("normalization", normalization, (*NORMALIZATIONS, None))
            )
            normalization = layer and layer(name="normalization")
        if not isinstance(embedding, keras.layers.Layer):
            kind = check_choice("embedding", embedding, (*KINDS, None))
            embedding = kind and NumericalEmbedding(kind, name="embedding")
        x = self.inputs.get("numerical")
        for layer in (normalization, embedding):
            if x is not None and layer is not None:
                x = layer(x)
        return x

    def flat_features(self, embedding: LayerChoice, normalization: LayerChoice) -> Tensor:
        """Returns one vector a row: the flattened embeddings, then the one-hot categories.

        It also sets `feature_widths`: the length of each feature's part of that vector.
        """
        parts, self.feature_widths = [], list(self.cardinalities)
        if (x := self.embed(embedding, normalization)) is not None:
            self.feature_widths[:0] = [math.prod(x.shape[2:])] * x.shape[1]
            parts.append(keras.layers.Flatten(name="flatten")(x) if len(x.shape) > 2 else x)
        if self.cardinalities:
            one_hot = CategoricalEncoding(self.cardinalities, name="one_hot")
            parts.append(one_hot(self.inputs["categorical"]))
        return parts[0] if len(parts) == 1 else keras.layers.Concatenate(name="features")(parts)

    def finish(self, x: Tensor, name: str) -> keras.Model:
        """Adds the output layers to a backbone's last vector, or each member's."""
        has_members = len(x.shape) == 3
        if has_members:
            x = NLinear(self.output_dim, name="head", dtype="float32")(x)
        else:
            x = linear(x, self.output_dim, name="head", dtype="float32")
        if self.task == "regression":
            x = TargetScaling(name="target_scaling")(x)
        else:
            activation = "sigmoid" if self.task == "binary" else "softmax"
            x = keras.layers.Activation(activation, name="probabilities", dtype="float32")(x)
        if has_members:
            x = MemberMean(name="mean", dtype="float32")(x)
        inputs = self.inputs if len(self.inputs) > 1 else next(iter(self.inputs.values()))
        return keras.Model(inputs, x, name=name)


def _has_edges(embedding: Any) -> bool:
    head = embedding.stages[0] if isinstance(embedding, NumericalEmbedding) else embedding
    return isinstance(head, AdaptiveLayer) and head.is_adapted


def linear(x: Tensor, units: int, **kwargs: Any) -> Tensor:
    """Applies a new dense layer, initialised as in the paper."""
    return dense(units, x.shape[-1], **kwargs)(x)


def drop(x: Tensor, rate: float, name: str) -> Tensor:
    """Applies dropout, adding no layer for a rate of zero."""
    return keras.layers.Dropout(rate, name=name)(x) if rate else x


def check_rates(**rates: float) -> list[float]:
    """Returns the dropout rates, in order, if each is valid."""
    return [check_rate(name, rate) for name, rate in rates.items()]


def check_depth(num_blocks: int) -> int:
    """Returns the number of blocks, if it can be meant."""
    return check_int("num_blocks", num_blocks, high=256)
