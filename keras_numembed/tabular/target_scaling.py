"""Bringing a network's output to the target's units."""

import weakref
from collections.abc import Mapping
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_numembed.arguments import check_choice
from keras_numembed.data.arrays import read_target
from keras_numembed.data.rows import Rows
from keras_numembed.data.streams import is_stream
from keras_numembed.internals import is_symbolic, source_of, sublayers
from keras_numembed.layers.base.adaptive import read_arguments
from keras_numembed.layers.base.layer import Tensor, register
from keras_numembed.layers.base.rescaling import MomentLayer
from keras_numembed.migrations.configs import upgrade_target_scaling
from keras_numembed.tabular.heads.output import SAME_VALUES, Output
from keras_numembed.tabular.heads.target_layer import TargetLayer
from keras_numembed.tabular.tabm import TabM

_MIN_VARIATION = 1.5  # The deviation over the mean.
_MIN_SKEWNESS = 3


@register
class TargetScaling(MomentLayer, TargetLayer):
    """Maps a standardised prediction to the target's units: `x * deviation + mean`.

    As a model's last layer, it lets the network learn a standardised target while `fit` and
    `predict` use the raw one. A constant target is predicted exactly. Under Keras's squared,
    absolute and Huber losses, each column of the target then counts alike, whatever its units.

    Args:
        link: With `"auto"`, a long-tailed target that is never negative, such as a count or an
            amount, gets `mean * exp(x)` instead. Squared error then trains the network as the
            Poisson loss would: it still predicts the mean, and a few rows no longer rule the fit.
            The default is `"auto"` for the output of a `TabM` with no activation, and else
            `"identity"`.

    Attributes:
        error_finders: For each model that the layer ends, a function of that model. It gives the
            error that it is compiled for: "squared", "absolute", "huber", or None for any other.
        common_deviation: In training, each column has the gradient that it would have with this
            deviation. `adapt` sets both.

    Shapes:
        (..., outputs), unchanged. The output is float32 under any dtype policy.

    Example:
        >>> layer = TargetScaling()
        >>> layer.adapt([10.0, 30.0])
        >>> keras.ops.convert_to_numpy(layer(np.array([[0.0], [1.0]]))).tolist()
        [[20.0], [30.0]]
    """

    def __init__(self, *, link: str | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.link = check_choice("link", link, ("identity", "auto", None))
        self.error_finders: weakref.WeakKeyDictionary[Any, Any] = weakref.WeakKeyDictionary()
        self.common_deviation: float | None = None
        self._stored_error: str | None = None

    def __call__(self, inputs: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        if self.link is None and not self.built and is_symbolic(inputs):
            self.link = _link_in_graph(inputs)
        return super().__call__(inputs, *args, **kwargs)

    def _build_features(self, num_features: int) -> None:
        super()._build_features(num_features)
        if self.link != "identity":  # It is 0 for a target that keeps the identity.
            self.max_exponent = self._add_state("max_exponent", (num_features,), 0)

    def _compute_state(self, rows: Rows, task: str | None) -> list[np.ndarray]:
        mean, deviation = super()._compute_state(rows, task)
        if self.link == "identity":
            return [mean, deviation]
        with np.errstate(all="ignore"):
            skewness = np.average(((rows.x - mean) / deviation) ** 3, axis=0, weights=rows.weight)
            is_long = (deviation > _MIN_VARIATION * mean) & (skewness > _MIN_SKEWNESS)
            is_long &= (rows.x.min(axis=0) >= 0) & (self.link == "auto")
            return [mean, deviation, np.where(is_long, np.log(rows.x.max(axis=0) / mean), 0)]

    def adapt(
        self,
        x: Any,
        y: Any = None,
        *,
        sample_weight: Any = None,
        steps: int | None = None,
        verbose: int = 1,
    ) -> None:
        """Sets the mean and standard deviation from the training target.

        Args:
            x: The target, of shape (rows,) or (..., outputs), or a dataset of (x, y) or
                (x, y, weight) batches.
            y: The target, if `x` holds the features, as for the other layers.
            sample_weight: One weight a row.
            steps: The most batches to read from a dataset.
            verbose: Whether a dataset gets a progress bar.
        """
        if y is None and not is_stream(x):
            x = read_target(x)
            x = x[:, None] if x.ndim == 1 else x
        rows = read_arguments(x, y, sample_weight, steps, verbose)
        if self.link is None and not self.built:
            self.link = "identity"
        self._adapt_rows(rows if rows.y is None else self._target_rows(rows))

    def _describe_output(self, before: Output) -> Output:
        return before.as_regression("squared_error")

    def call(self, inputs: Tensor, training: bool = False) -> Tensor:
        outputs = super().call(inputs)
        error = self._find_error() if training else None
        if error is None or self.common_deviation is None:
            return outputs
        # The value stays. The slope changes as the error's would, if the deviation were the common.
        common, deviation = self.common_deviation, ops.convert_to_tensor(self.deviation)
        deviation = ops.where(deviation > 0, deviation, common)
        fixed = ops.stop_gradient(outputs)
        change = (outputs - fixed) * (common / deviation)
        if error == "squared":
            change = change * (common / deviation)
        elif error == "huber":  # It is squared below 1.
            change = change / ops.minimum(deviation, 1.0)
        return fixed + change

    def _transform(self, x: Tensor) -> Tensor:
        linear = x * self.deviation + self.mean
        if self.link == "identity":
            return linear
        top, fixed = ops.convert_to_tensor(self.max_exponent), ops.stop_gradient(x)
        # The value is the exponential's, and the slope the line's: that is Poisson's gradient.
        curved = ops.exp(ops.minimum(fixed, top)) * self.mean + (x - fixed) * self.deviation
        return ops.where(top > 0, curved, linear)

    def get_config(self) -> dict[str, Any]:
        own = {"error": self._find_error(), "common": self.common_deviation}
        return super().get_config() | own

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> "TargetScaling":
        arguments = upgrade_target_scaling(config)
        error, common = arguments.pop("error"), arguments.pop("common")
        layer = cls(**arguments)
        layer._stored_error, layer.common_deviation = error, common
        return layer

    def _find_error(self) -> str | None:
        compiled = [model for model in self.error_finders if model.compiled]
        return self.error_finders[compiled[-1]](compiled[-1]) if compiled else self._stored_error


def _link_in_graph(tensor: Tensor) -> str | None:
    """Returns the default link, or None if the graph hides it and `adapt` must find it."""
    source, inputs, _ = source_of(tensor)
    if isinstance(source, SAME_VALUES):
        return _link_in_graph(inputs[0])
    if isinstance(source, TabM):
        return "auto" if source._is_linear else "identity"
    inside = sublayers(source) if isinstance(source, keras.layers.Layer) else []
    return None if any(isinstance(layer, TabM) for layer in inside) else "identity"
