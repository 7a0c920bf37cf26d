"""The Fourier features baseline."""

from typing import Any

import keras
from keras import ops

from keras_numembed.arguments import check_float, check_int
from keras_numembed.layers.base.input_checks import InputCheckingLayer
from keras_numembed.layers.base.layer import Shape, Tensor, register
from keras_numembed.layers.base.waves import sine_and_cosine


@register
class FourierFeatures(InputCheckingLayer):
    """Maps a whole row to cosines and sines of fixed random projections.

    `f(x) = [cos(v), sin(v)]`, with `v = 2 * pi * x @ B`. It mixes the features, so it gives one
    vector a row, and one NaN spoils all of it. It needs normalised input.

    Args:
        num_frequencies: The number of columns of `B`.
        frequency_std: The standard deviation of `B`, which is not trained.

    Shapes:
        (..., features) to (..., 2 * num_frequencies).

    Example:
        >>> tuple(FourierFeatures(8)(np.zeros((5, 3))).shape)
        (5, 16)

    Reference:
        Tancik et al. (2020); Gorishniy, Rubachev and Babenko (2022), appendix D.2.
    """

    def __init__(
        self, num_frequencies: int = 128, *, frequency_std: float = 0.05, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.num_frequencies = check_int("num_frequencies", num_frequencies)
        self.frequency_std = check_float("frequency_std", frequency_std)

    @property
    def width(self) -> int:
        return 2 * self.num_frequencies

    def _build_features(self, num_features: int) -> None:
        self.frequencies = self._add_float32_weight(
            "frequencies",
            (num_features, self.num_frequencies),
            keras.initializers.RandomNormal(stddev=self.frequency_std),
            trainable=False,
        )

    def _transform(self, x: Tensor) -> Tensor:
        sine, cosine = sine_and_cosine(ops.matmul(x, self.frequencies), 1.0)
        return ops.concatenate([cosine, sine], axis=-1)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return (*input_shape[:-1], self.width)
