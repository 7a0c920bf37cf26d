"""Trains one small model on one or several devices, in a process of its own."""

import contextlib
import os
import sys

os.environ["XLA_FLAGS"] += " --xla_force_host_platform_device_count=2"

import keras
import numpy as np

import keras_numembed as kne
from tests.helpers import table

X, Y = table(203)  # Batches of 64, 64, 64 and 11.


def train(scope):
    keras.utils.set_random_seed(0)
    with scope:
        embedding = kne.NumericalEmbedding("T-L", num_bins=8, embedding_dim=4, name="embedding")
        model = kne.build_tabm(3, embedding=embedding, num_members=2, block_dim=8, dropout=0)
    options = {"learning_rate": 0.01, "batch_size": 64, "epochs": 3, "verbose": 0}
    history = kne.train(model, X, Y, validation_data=(X[:51], Y[:51]), **options).history
    return np.concatenate([*(w.ravel() for w in model.get_weights()), history["val_rmse"]])


def on_two_devices():
    if keras.backend.backend() == "jax":
        alone = train(contextlib.nullcontext())
        distribution = keras.distribution.DataParallel()
        assert distribution.device_mesh.devices.size == 2
        keras.distribution.set_distribution(distribution)
        return alone, train(contextlib.nullcontext())
    import tensorflow as tf

    (cpu,) = tf.config.list_physical_devices("CPU")
    tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
    strategy = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])
    return train(contextlib.nullcontext()), train(strategy.scope())


def as_a_worker():
    import tensorflow as tf

    strategy = tf.distribute.MultiWorkerMirroredStrategy()
    if sys.argv[3] == "ours":
        return train(strategy.scope())
    with strategy.scope():
        model = keras.Sequential([keras.Input((3,)), keras.layers.Dense(1)])
        model.compile("sgd", "mse")
    model.fit(tf.data.Dataset.from_tensor_slices((X, Y)).batch(64), verbose=0)
    return model.get_weights()[0]


if __name__ == "__main__":
    np.save(sys.argv[2], {"devices": on_two_devices, "worker": as_a_worker}[sys.argv[1]]())
