"""An embedding on raw values, or where `fit` cannot train it."""

import warnings

import keras
import numpy as np
import pytest

import keras_numembed as kne
from tests.helpers import table, values

X, Y = table(256)
GAINS = np.where(np.arange(256) % 12, 0, 5e3 + np.arange(256))
RAW = np.float32(np.c_[X[:, 0], 40 + 13 * X[:, 1], GAINS])  # A score, an age and a rare amount.


def network(*first):
    model = keras.Sequential([keras.Input((3,)), *first, keras.layers.Flatten()])
    model.add(keras.layers.Dense(1))
    model.compile("adam", "mse")
    return model


def warned(action, words="normalised input"):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        action()
    return [str(one.message) for one in caught if words in str(one.message)]


@pytest.mark.every_backend
def test_plain_fit_names_the_raw_features_once():
    model = network(kne.NumericalEmbedding("PLR", embedding_dim=2, num_frequencies=2))
    assert not warned(lambda: model.fit(X, Y, batch_size=128, verbose=0))
    (message,) = warned(lambda: model.fit(RAW, Y, batch_size=128, shuffle=False, verbose=0))
    assert "features [1, 2]" in message and "QuantileNormalization" in message


@pytest.mark.parametrize(
    "options",
    [{"kind": kind} for kind in ("LR", "PLR", "PBLD", "AutoDis", "Fourier")]
    + [{"kind": "Q-L", "residual": True}, {"kind": "Q", "encoding": "one-blob"}],
    ids=str,
)
def test_adapt_warns_unless_the_values_are_normalised(options):
    def adapt(*before):
        return warned(
            lambda: kne.adapt(network(*before, kne.NumericalEmbedding(**options)), RAW, Y)
        )

    assert len(adapt()) == len(warned(lambda: kne.NumericalEmbedding(**options).adapt(RAW))) == 1
    assert not adapt(kne.QuantileNormalization()) + adapt(keras.layers.Normalization())


@pytest.mark.tensorflow
@pytest.mark.skipif(keras.backend.backend() != "tensorflow", reason="its XLA cannot call Python")
@pytest.mark.parametrize(("x", "count"), [(X, 0), (RAW, 1)])
def test_under_xla_the_warning_comes_with_the_first_validation(x, count):
    model = network(kne.Periodic(2))
    model.compile("adam", "mse", jit_compile=True)
    options = {"batch_size": 128, "validation_data": (x, Y), "epochs": 2, "verbose": 0}
    assert len(warned(lambda: model.fit(x, Y, **options))) == count


def test_padding_is_not_taken_for_raw_values():
    padded = np.where(np.arange(256)[:, None] % 4, -9999, X)
    assert not warned(lambda: kne.NumericalEmbedding("PLR").adapt(padded))


@pytest.mark.every_backend
@pytest.mark.parametrize("fit", [keras.Model.fit, kne.train])
def test_bins_that_were_found_before_a_normalisation_are_named(fit):
    x = np.float32(X * [1, 5, 5] + [0, 40, 40])

    def fitted(*before):
        (layer := kne.NumericalEmbedding("Q-L", num_bins=4)).adapt(x)
        model, options = network(*before, layer), {"batch_size": 128, "epochs": 1, "verbose": 0}
        return warned(lambda: fit(model, x, Y, **options), "outside their bins")

    (message,) = fitted(keras.layers.Normalization(mean=[0, 40, 40], variance=[1, 25, 25]))
    assert "features [1, 2]" in message
    assert not fitted()


def test_bins_need_no_normalisation():
    assert not warned(lambda: kne.adapt(network(kne.NumericalEmbedding("Q-LR")), RAW, Y))


@pytest.mark.tensorflow
@pytest.mark.skipif(keras.backend.backend() != "tensorflow", reason="it needs `tf.data`")
def test_only_a_trained_or_frozen_embedding_runs_in_dataset_map():
    import tensorflow as tf

    rows = tf.data.Dataset.from_tensors({"a": X[:, 0]})
    layer = kne.NumericalEmbedding("Q-LR", num_bins=4, flatten=True)
    feature = keras.utils.FeatureSpace.feature("float32", layer, "float")
    (space := keras.utils.FeatureSpace({"a": feature})).adapt(rows)
    with pytest.raises(ValueError, match="Move it into the model"):
        rows.map(space)

    rows, layer = tf.data.Dataset.from_tensors(X), kne.Periodic(2)
    with pytest.raises(ValueError, match="Move it into the model"):
        rows.map(layer)
    network(layer).fit(X, Y, verbose=0, batch_size=256)
    for usable in (layer, kne.Periodic(2, trainable=False)):
        np.testing.assert_allclose(next(iter(rows.map(usable))), values(usable(X)), atol=1e-6)
