"""One compiled call of a layer or a model, on any backend or on a PyTorch module."""

from typing import Any

import keras
import numpy as np
import torch

from benchmarks.speed.timing import Work

TORCH_DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def keras_work(layer: keras.layers.Layer, x: np.ndarray, mode: str) -> Work:
    """Returns a call that ends once its result is ready.

    `mode` is "forward", for the output; "with gradients", of its mean square; or "training step",
    in which Adam applies those.
    """
    optimizer = keras.optimizers.Adam()
    optimizer.build(layer.trainable_weights)
    make = {"tensorflow": _tensorflow, "jax": _jax, "torch": _keras_on_torch}
    return make[keras.backend.backend()](layer, optimizer, keras.ops.convert_to_tensor(x), mode)


def peer_work(module: torch.nn.Module, x: np.ndarray, mode: str) -> Work:
    """The same for a PyTorch module."""
    weights = list(module.to(TORCH_DEVICE).parameters())
    tensor = torch.from_numpy(x).to(TORCH_DEVICE)
    return _torch(module, weights, torch.optim.Adam(weights).step, tensor, mode)


def _keras_on_torch(layer: Any, optimizer: Any, x: Any, mode: str) -> Work:
    weights = [weight.value for weight in layer.trainable_weights]

    def update() -> None:
        with torch.no_grad():
            optimizer.apply([weight.grad for weight in weights])

    return _torch(layer, weights, update, x, mode)


def _torch(module: Any, weights: list[Any], update: Work, x: Any, mode: str) -> Work:
    def work() -> None:
        with torch.set_grad_enabled(mode != "forward"):
            result = module(x)
        if mode != "forward":
            for weight in weights:
                weight.grad = None
            result.square().mean().backward()
        if mode == "training step":
            update()
        if x.is_cuda:
            torch.cuda.synchronize()

    return work


def _jax(layer: Any, optimizer: Any, x: Any, mode: str) -> Work:
    import jax

    def forward(weights: Any, fixed: Any, x: Any) -> Any:
        return layer.stateless_call(weights, fixed, x)[0]

    gradient = jax.grad(lambda *arguments: (forward(*arguments) ** 2).mean())
    weights, fixed, slots = (
        [variable.value.copy() for variable in variables]
        for variables in (layer.trainable_weights, layer.non_trainable_weights, optimizer.variables)
    )
    if mode != "training step":
        function = jax.jit(forward if mode == "forward" else gradient)
        return lambda: jax.block_until_ready(function(weights, fixed, x))

    def update(weights: Any, slots: Any, fixed: Any, x: Any) -> Any:
        return optimizer.stateless_apply(slots, gradient(weights, fixed, x), weights)

    step = jax.jit(update, donate_argnums=(0, 1))

    def work() -> None:
        weights[:], slots[:] = jax.block_until_ready(step(weights, slots, fixed, x))

    return work


def _tensorflow(layer: Any, optimizer: Any, x: Any, mode: str) -> Work:
    import tensorflow as tf

    @tf.function(autograph=False)
    def run(x: Any) -> Any:
        if mode == "forward":
            return layer(x)
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(tf.square(layer(x)))
        gradients = tape.gradient(loss, layer.trainable_weights)
        if mode == "training step":
            return optimizer.apply(gradients)
        return [tf.convert_to_tensor(gradient) for gradient in gradients]

    has_gpu = bool(tf.config.list_logical_devices("GPU"))

    def work() -> None:
        run(x)
        if has_gpu:
            tf.test.experimental.sync_devices()

    return work
