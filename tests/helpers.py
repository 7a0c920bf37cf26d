"""Oracles and small tools that several test files use."""

import os
import subprocess
import sys
from pathlib import Path

import keras
import numpy as np
import pytest

ROOT = Path(__file__).parents[1]
TABLES = ROOT.parent / "shared" / "data"
needs_tables = pytest.mark.skipif(not TABLES.is_dir(), reason="the real tables are not here")


def values(tensor):
    return np.asarray(keras.ops.convert_to_numpy(keras.ops.cast(tensor, "float32")))


def table(rows=200, features=3, seed=0):
    x = np.random.default_rng(seed).normal(size=(rows, features)).astype(np.float32)
    return x, np.sin(2 * x[:, 0]) + (x[:, -1] > 0)


def equation_1(x, edges, width, clip=False):
    """The piecewise linear encoding as a plain loop in float64."""
    result = np.zeros((*x.shape, width))
    for row, feature in np.ndindex(x.shape):
        value, b = float(x[row, feature]), [float(edge) for edge in edges[feature]]
        for t in range(1, len(b)):
            if value < b[t - 1] and (t > 1 or clip):
                result[row, feature, t - 1] = 0
            elif value >= b[t] and (t < len(b) - 1 or clip):
                result[row, feature, t - 1] = 1
            else:
                result[row, feature, t - 1] = (value - b[t - 1]) / (b[t] - b[t - 1])
    return result


def gradients(layer, x, cotangent):
    """Returns the gradients of sum(layer(x) * cotangent): x's, then each trainable weight's."""
    x, cotangent = keras.ops.convert_to_tensor(x), keras.ops.convert_to_tensor(cotangent)
    weights = [weight.value for weight in layer.trainable_weights]
    if keras.backend.backend() == "jax":
        import jax

        fixed = [weight.value for weight in layer.non_trainable_weights]
        x_gradient, rest = jax.jit(
            jax.grad(lambda x, w: (layer.stateless_call(w, fixed, x)[0] * cotangent).sum(), (0, 1))
        )(x, weights)
        found = [x_gradient, *rest]
    elif keras.backend.backend() == "torch":
        import torch

        x = x.clone().requires_grad_()
        found = torch.autograd.grad((layer(x) * cotangent).sum(), [x, *weights])
    else:
        import tensorflow as tf

        with tf.GradientTape() as tape:
            tape.watch(x)
            total = tf.reduce_sum(layer(x) * cotangent)
        found = map(tf.convert_to_tensor, tape.gradient(total, [x, *weights]))
    return [values(gradient) for gradient in found]


def count_trainable(model):
    return sum(int(np.prod(weight.shape)) for weight in model.trainable_weights)


def start_python(*arguments, **environment):
    environment = {**os.environ, "PYTHONPATH": str(ROOT), **environment}
    return subprocess.Popen(
        [sys.executable, *map(str, arguments)],
        env=environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )


def finish(process):
    try:
        output = process.communicate(timeout=600)[0]
    finally:
        process.kill()
    assert process.returncode == 0, output[-5000:]
    return output


def run_python(*arguments, **environment):
    return finish(start_python(*arguments, **environment))
