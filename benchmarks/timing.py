"""Timing two sides fairly, and compiling a layer's forward and backward pass on any backend."""

import statistics
import time
from collections.abc import Callable
from typing import Any

import keras
import numpy as np

Work = Callable[[], Any]


def alternate(sides: list[Work], rounds: int, calls: int = 1) -> list[float]:
    """Runs the sides in turn, and returns each one's median seconds a call."""
    times: list[list[float]] = [[] for _ in sides]
    for _ in range(rounds):
        for side, record in zip(sides, times, strict=True):
            for _ in range(calls):
                start = time.perf_counter()
                side()
                record.append(time.perf_counter() - start)
    return [statistics.median(record) for record in times]


def compile_layer(layer: keras.layers.Layer, x: np.ndarray, with_gradients: bool) -> Work:
    """Returns a call that gives the layer's output, or the gradients of its sum of squares."""
    tensor, backend = keras.ops.convert_to_tensor(x), keras.backend.backend()
    weights = [weight.value for weight in layer.trainable_weights]
    if backend == "torch":
        return torch_work(layer, weights, tensor, with_gradients)
    if backend == "jax":
        import jax

        def forward(weights: Any, fixed: Any, x: Any) -> Any:
            return layer.stateless_call(weights, fixed, x)[0]

        gradient = jax.grad(lambda *arguments: (forward(*arguments) ** 2).sum())
        function = jax.jit(gradient if with_gradients else forward)
        fixed = [weight.value for weight in layer.non_trainable_weights]
        return lambda: jax.block_until_ready(function(weights, fixed, tensor))

    import tensorflow as tf

    @tf.function
    def run(x: Any) -> Any:
        if not with_gradients:
            return layer(x)
        with tf.GradientTape() as tape:
            total = tf.reduce_sum(tf.square(layer(x)))
        return [tf.convert_to_tensor(gradient) for gradient in tape.gradient(total, weights)]

    def work() -> Any:
        result = run(tensor)
        if tf.config.list_logical_devices("GPU"):
            tf.test.experimental.sync_devices()
        return result

    return work


def torch_work(module: Any, weights: list[Any], x: Any, with_gradients: bool) -> Work:
    """The same for a PyTorch module."""
    import torch

    def work() -> Any:
        with torch.set_grad_enabled(with_gradients):
            result = module(x)
            if with_gradients:
                result = torch.autograd.grad(result.square().sum(), weights)
        if x.is_cuda:
            torch.cuda.synchronize()
        return result

    return work
