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
AGES = np.float32(X * [1, 5, 5] + [0, 40, 40])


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
def test_adapt_warns_of_values_in_the_tens_unless_they_are_normalised(options):
    def adapt(*before):
        return warned(
            lambda: kne.adapt(network(*before, kne.NumericalEmbedding(**options)), AGES, Y)
        )

    assert len(adapt()) == len(warned(lambda: kne.NumericalEmbedding(**options).adapt(AGES))) == 1
    assert not adapt(kne.QuantileNormalization()) + adapt(keras.layers.Normalization())


def fit_wrapped(model, x, y):
    (model := kne.TableModel.wrap(model, kne.Schema.infer(x, y))).compile("adam", "mse")
    model.fit(x, y, batch_size=128, verbose=0)


def train(model, x, y):
    kne.train(model, x, y, batch_size=128, epochs=1, verbose=0)


@pytest.mark.parametrize("start", [kne.adapt, fit_wrapped, train])
@pytest.mark.parametrize("options", [{"kind": "PLR"}, {"kind": "Q-L", "residual": True}], ids=str)
def test_values_in_the_thousands_are_refused_before_any_step(start, options):
    model = network(kne.NumericalEmbedding(**options))
    before = model.get_weights()
    for _ in range(2):
        with pytest.raises(ValueError, match=r"features \[2\]. Put `QuantileNormalization"):
            start(model, RAW, Y)
    np.testing.assert_equal(model.get_weights(), before)
    mended = network(kne.QuantileNormalization(), kne.NumericalEmbedding(**options))
    assert not warned(lambda: start(mended, RAW, Y))


def test_a_model_that_has_learned_from_raw_values_can_learn_on(tmp_path):
    model = network(kne.NumericalEmbedding("LR"))
    assert warned(lambda: model.fit(RAW, Y, batch_size=128, verbose=0))
    model.save(tmp_path / "raw.keras")
    assert warned(lambda: train(keras.models.load_model(tmp_path / "raw.keras"), RAW, Y))


def test_a_builder_takes_raw_values_if_told_not_to_normalise():
    assert warned(lambda: kne.adapt(kne.build_mlp(3, normalization=None), RAW, Y))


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


def bins_found_before_a_normalisation():
    (layer := kne.NumericalEmbedding("T-L", num_bins=4)).adapt(AGES, Y)
    scaling = keras.layers.Normalization(mean=[0, 40, 40], variance=[1, 25, 25])
    return layer, network(scaling, layer)


@pytest.mark.every_backend
def test_plain_fit_names_the_features_that_miss_their_bins():
    def fitted(model):
        return warned(lambda: model.fit(AGES, Y, batch_size=128, verbose=0), "outside their bins")

    assert not fitted(network(bins_found_before_a_normalisation()[0]))
    (message,) = fitted(bins_found_before_a_normalisation()[1])
    assert "features [1, 2]" in message


@pytest.mark.parametrize("fit", [fit_wrapped, pytest.param(train, marks=pytest.mark.every_backend)])
def test_our_fits_find_missed_bins_again(fit):
    layer, model = bins_found_before_a_normalisation()
    assert not warned(lambda: fit(model, AGES, Y), "outside their bins")
    for edges, column in zip(layer.get_bin_edges(), X.T, strict=True):
        assert column.min() - 1e-5 <= edges[0] < 0 < edges[-1] <= column.max() + 1e-5


def test_a_trained_layer_keeps_its_bins_when_the_values_drift(tmp_path):
    model = network(kne.NumericalEmbedding("Q-L", num_bins=4))
    train(model, X, Y)
    model.save(tmp_path / "model.keras")
    loaded = keras.models.load_model(tmp_path / "model.keras")
    assert warned(lambda: train(loaded, AGES, Y), "outside their bins")
    np.testing.assert_equal(loaded.layers[0].get_bin_edges(), model.layers[0].get_bin_edges())


@pytest.mark.every_backend
@pytest.mark.parametrize("options", [{}, {"center": False, "scale": False}], ids=str)
def test_adapt_sees_a_new_batch_normalisation_as_fit_will(options):
    layer = kne.NumericalEmbedding("Q-L", num_bins=4, residual=True)
    model = network(norm := keras.layers.BatchNormalization(**options), layer)
    assert not warned(lambda: kne.adapt(model, RAW, Y))
    scores = (RAW - RAW.mean(axis=0)) / np.sqrt(RAW.var(axis=0) + norm.epsilon)
    ends = [edges[[0, -1]] for edges in layer.get_bin_edges()]
    np.testing.assert_allclose(ends, np.c_[scores.min(axis=0), scores.max(axis=0)], atol=1e-3)
    assert not values(norm.moving_mean).any()


def test_a_gap_that_a_batch_normalisation_would_spread_over_its_column_is_refused():
    x = np.where(np.arange(256)[:, None] % 7, X, [0, np.nan, 0])
    with pytest.raises(ValueError, match=r"Columns \[1\] .* no `BatchNormalization`"):
        train(network(keras.layers.BatchNormalization(), kne.NumericalEmbedding("LR")), x, Y)
    model = network(kne.NumericalEmbedding("LR"), keras.layers.BatchNormalization())
    train(model, x, Y)
    assert np.isfinite(model.predict(x, verbose=0)).all()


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
