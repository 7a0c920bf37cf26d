"""The layers behave as Keras's own do."""

import tracemalloc

import keras
import numpy as np
import pandas as pd
import pytest

import keras_numembed as kne
from keras_numembed.layers.kinds import KINDS
from tests.helpers import table, values

pytestmark = pytest.mark.every_backend

X, Y = table()


def test_padded_sequences_under_masking_and_a_gru():
    embedding = kne.NumericalEmbedding("Q-LR", embedding_dim=4, num_bins=4, flatten=True)
    layers = [keras.Input((None, 3)), keras.layers.Masking(), embedding, keras.layers.GRU(2)]
    model, sequences = keras.Sequential(layers), X.reshape(40, 5, 3) + 9
    padded = np.pad(sequences, [(0, 0), (0, 3), (0, 0)])
    kne.adapt(model, padded)
    np.testing.assert_allclose(embedding.get_bin_edges(), kne.compute_bin_edges(X + 9, num_bins=4))
    np.testing.assert_allclose(values(model(padded)), values(model(sequences)), atol=1e-6)


@pytest.mark.parametrize("kind", sorted(set(KINDS) - {"Q", "T", "DICE", "Fourier"}))
def test_every_trainable_embedding_takes_regularizers(kind):
    def penalty(factor):
        keras.utils.set_random_seed(0)
        layer = kne.NumericalEmbedding(kind, kernel_regularizer=keras.regularizers.L2(factor))
        layer.build((None, 3))
        return sum(values(loss) for loss in layer.losses)

    assert penalty(3) == pytest.approx(3 * penalty(1)) and penalty(1) > 0


def test_a_series_and_a_frame_with_pd_na():
    frame = pd.DataFrame({"a": pd.array([1, None, 3, 7], "Int64")})
    layer = kne.NumericalEmbedding("Q-L", num_bins=2)
    layer.adapt(frame.a)
    np.testing.assert_array_equal(
        values(layer(frame)), values(layer(np.array([[1], [np.nan], [3], [7]])))
    )


@pytest.mark.skipif(keras.backend.backend() != "tensorflow", reason="it needs TensorFlow's graphs")
def test_feature_space_keeps_given_edges_and_a_dataset_may_hold_text():
    import tensorflow as tf

    (edges,) = kne.compute_bin_edges(X[:, :1], Y, num_bins=4, strategy="tree")
    layer = kne.PiecewiseLinearEncoding(bin_edges=[edges], flatten=True)
    space = keras.utils.FeatureSpace(
        {"a": keras.utils.FeatureSpace.feature("float32", layer, "float")}
    )
    space.adapt(tf.data.Dataset.from_tensor_slices({"a": X[:, 0]}).batch(50))
    np.testing.assert_allclose(values(space({"a": X[:, 0]})), values(layer(X[:, :1])))

    inputs = {"size": keras.Input((3,)), "city": keras.Input((1,), dtype="string")}
    city = keras.layers.StringLookup(vocabulary=["a"], output_mode="one_hot")(inputs["city"])
    size = kne.PiecewiseLinearEncoding(4, flatten=True)(inputs["size"])
    model = keras.Model(inputs, keras.layers.Dense(1)(keras.layers.concatenate([size, city])))
    rows = {"size": X, "city": np.where(Y > 0.5, "a", "b")}, Y
    dataset = tf.data.Dataset.from_tensor_slices(rows).batch(50)
    losses = kne.train(model, dataset, learning_rate=0.05, epochs=8, verbose=0).history["loss"]
    assert losses[-1] < losses[0] / 2


@pytest.mark.parametrize("labels", [np.arange(50_000) % 1000, ["x" * 20_000, *"ab" * 1000]])
def test_tree_bins_take_memory_in_proportion_to_the_input(labels):
    x = table(len(labels), 1)[0]
    tracemalloc.start()
    kne.compute_bin_edges(x, labels, strategy="tree", task="multiclass")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 600 * len(labels)


def test_a_sequential_with_no_input_does_not_round_under_a_mixed_policy():
    keras.config.set_dtype_policy("mixed_float16")
    x = np.float32([[5000], [5001], [5002]])
    model = keras.Sequential([kne.PiecewiseLinearEncoding(bin_edges=[[5000, 5002]])])
    model.build((None, 1))  # As `fit` and `adapt` do.
    np.testing.assert_array_equal(model.predict(x, verbose=0).ravel(), [0, 0.5, 1])
