"""The paper's Equation 2."""

from typing import Any

import keras
from keras import ops

from keras_numembed.arguments import check_float, check_int
from keras_numembed.layers.base.input_checks import InputCheckingLayer
from keras_numembed.layers.base.layer import Tensor, by_feature, register
from keras_numembed.layers.base.waves import waves


@register
class Periodic(InputCheckingLayer):
    """Embeds each feature as sines and cosines of trainable frequencies.

    `f(x) = [sin(v), cos(v)]`, with `v = 2 * pi * c * x`. It needs normalised input.

    Args:
        num_frequencies: The number of frequencies `c` of each feature.
        sigma: The standard deviation of the initial frequencies, and the option most worth
            tuning. Too small is safe; too large hurts.
        kernel_regularizer, bias_regularizer: As in `Dense`. The kernel is `c`; there is no bias.

    Shapes:
        (..., features) to (..., features, 2 * num_frequencies).

    Example:
        >>> tuple(Periodic(8, sigma=0.1)(np.zeros((5, 3))).shape)
        (5, 3, 16)

    Reference:
        Gorishniy, Rubachev and Babenko (2022), section 3.3.
    """

    def __init__(
        self,
        num_frequencies: int = 48,
        *,
        sigma: float = 0.01,
        kernel_regularizer: Any = None,
        bias_regularizer: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self._set_regularizers(kernel_regularizer, bias_regularizer)
        self.num_frequencies = check_int("num_frequencies", num_frequencies)
        self.sigma = check_float("sigma", sigma)

    @property
    def width(self) -> int:
        return 2 * self.num_frequencies

    def _build_features(self, num_features: int) -> None:
        self.frequencies = self._add_float32_weight(
            "frequencies",
            (num_features, self.num_frequencies),
            keras.initializers.RandomNormal(stddev=self.sigma),
            self.kernel_regularizer,
        )

    def _transform(self, x: Tensor) -> Tensor:
        frequencies = ops.expand_dims(self.frequencies, 1)
        return by_feature(lambda values: waves(values, frequencies), ops.expand_dims(x, -1))
