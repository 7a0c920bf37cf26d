"""The ResNet's normalisation, in few operations."""

import keras
from keras import ops

from keras_numembed.layers.base.layer import Tensor, register


@register
class BatchNormalization(keras.layers.BatchNormalization):
    """Keras's layer, with a quicker training step on TensorFlow and PyTorch.

    There, each of the broadcasts that Keras spells out is a slow pass over memory. XLA fuses them.
    The class keeps Keras's name, by which a file of weights finds it.
    """

    def call(self, inputs: Tensor, training: bool | None = None, mask: Tensor = None) -> Tensor:
        kernel = {"tensorflow": _on_tensorflow, "torch": _on_torch}.get(keras.backend.backend())
        is_plain = len(inputs.shape) == 2 and self.compute_dtype == "float32" and mask is None
        is_plain = is_plain and self.scale and self.center and not self.synchronized
        if not (kernel and is_plain and training and self.trainable):
            return super().call(inputs, training, mask)
        scale, offset = map(ops.convert_to_tensor, (self.gamma, self.beta))
        outputs, *moments = kernel(inputs, scale, offset, self.epsilon)
        for moving, moment in zip((self.moving_mean, self.moving_variance), moments, strict=True):
            moving.assign(moving.value * self.momentum + moment * (1 - self.momentum))
        return outputs


def _on_tensorflow(x: Tensor, scale: Tensor, offset: Tensor, epsilon: float) -> tuple[Tensor, ...]:
    """Its fused kernel is made for images and gains nothing here, but products are quick."""
    import tensorflow as tf

    rows = tf.shape(x)[0]
    shares = tf.fill((1, rows), 1 / tf.cast(rows, x.dtype))
    mean = tf.reshape(shares @ x, (-1,))
    centred = tf.nn.bias_add(x, -mean)
    variance = tf.reshape(shares @ (centred * centred), (-1,))
    factor = scale * tf.math.rsqrt(variance + epsilon)
    return tf.nn.bias_add(centred * factor, offset), mean, variance


def _on_torch(x: Tensor, scale: Tensor, offset: Tensor, epsilon: float) -> tuple[Tensor, ...]:
    import torch

    outputs, mean, inverse = torch.native_batch_norm(x, scale, offset, None, None, True, 0, epsilon)
    return outputs, mean, (inverse**-2 - epsilon).relu()
