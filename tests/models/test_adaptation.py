import tracemalloc

import keras
import numpy as np
import pandas as pd
import pytest

import keras_numembed as kne
from tests.helpers import table, values

X, Y = table()
RAW = 50 + 10 * X


def assert_edges(layer, x, y=None, **options):
    expected = kne.compute_bin_edges(x, y, num_bins=layer.num_bins, **options)
    for found, wanted in zip(layer.get_bin_edges(), expected, strict=True):
        np.testing.assert_allclose(found, wanted, atol=1e-4)


def test_each_layer_adapts_on_what_reaches_it_in_nested_models_too():
    encoding = kne.PiecewiseLinearEncoding(5, strategy="tree", flatten=True)
    inner = keras.Sequential([keras.layers.Rescaling(2.0), encoding])
    model = keras.Sequential([keras.Input((3,)), keras.layers.Normalization(), inner])
    model.add(keras.layers.Dense(1))
    model.add(kne.TargetScaling())
    kne.adapt(model, RAW, Y)
    assert_edges(encoding, 2 * (X - X.mean(0)) / X.std(0), Y, strategy="tree")
    np.testing.assert_allclose(np.ravel(model.layers[-1].get_weights()), [Y.mean(), Y.std()], 1e-5)


def test_a_model_with_no_input_layer():
    model = keras.Sequential([kne.PiecewiseLinearEncoding(5), kne.NLinear(2)])
    kne.adapt(model, X)
    assert_edges(model.layers[0], X)


def test_a_shared_layer_sees_every_call():
    inputs, layer = [keras.Input((3,)), keras.Input((3,))], kne.PiecewiseLinearEncoding(5)
    kne.adapt(keras.Model(inputs, [layer(part) for part in inputs]), [X, RAW])
    assert_edges(layer, np.vstack([X, RAW]))


def test_keras_normalization_skips_missing_values_and_does_not_go_stale():
    model = keras.Sequential([keras.Input((3,)), keras.layers.Normalization()])
    kne.adapt(model, X)
    model.predict_on_batch(X)
    x = np.where(X > 1, np.nan, RAW)
    with pytest.warns(UserWarning, match="the model gives NaN"):
        kne.adapt(model, x)
    expected = (x - np.nanmean(x, 0)) / np.nanstd(x, 0)
    np.testing.assert_allclose(model.predict_on_batch(x), expected, atol=1e-4)


def test_given_edges_and_frozen_layers_are_left_alone():
    given = kne.NumericalEmbedding("Q", bin_edges=[[0, 1]] * 3)
    model = kne.build_mlp(3, embedding=given, normalization=kne.QuantileNormalization(name="own"))
    kne.adapt(model, X, Y)
    normalization = model.get_layer("own")
    normalization.trainable = False
    before = values(normalization.landmarks)
    kne.adapt(model, RAW, Y + 5)
    np.testing.assert_array_equal(values(normalization.landmarks), before)
    assert [edges.tolist() for edges in given.get_bin_edges()] == [[0, 1]] * 3
    assert values(model.get_layer("target_scaling").mean) == pytest.approx(Y.mean() + 5)


def test_a_regression_model_takes_small_integers_as_numbers():
    y = np.digitize(Y, [0, 0.5, 1])
    model = kne.build_mlp(3, embedding=kne.NumericalEmbedding("T", num_bins=5), normalization=None)
    weight = np.linspace(0.5, 2, 200)
    kne.adapt(model, X, y, sample_weight=weight)
    assert_edges(model.layers[1], X, y, strategy="tree", task="regression", sample_weight=weight)


def test_a_stream_gives_the_same_state():
    x = {"numerical": X, "categorical": np.zeros((200, 1), "int32")}
    models = [kne.build_mlp(3, cardinalities=[2], embedding="T") for _ in range(2)]
    models[1].set_weights(models[0].get_weights())
    kne.adapt(models[0], x, Y)
    parts = np.split(np.arange(200), 4)
    kne.adapt(models[1], (({k: v[rows] for k, v in x.items()}, Y[rows]) for rows in parts))
    np.testing.assert_array_equal(values(models[0](x)), values(models[1](x)))


def test_one_warning_names_the_columns_and_missing_values_need_none():
    frame = pd.DataFrame({"a": np.where(Y > 1, np.nan, Y), "b": 1.0, "c": np.nan})
    model = kne.build_mlp(3, embedding="Q-LR")
    with pytest.warns(UserWarning) as caught:
        kne.adapt(model, frame, Y)
    (message,) = [
        str(warning.message) for warning in caught if warning.category is kne.ColumnWarning
    ]
    assert message.startswith("Columns ['b', 'c'] are constant")


def test_a_refusal_changes_no_layer():
    model = kne.build_mlp(3, embedding="T-LR")
    with pytest.raises(ValueError, match="need the target"):
        kne.adapt(model, X)
    assert not model.get_layer("normalization").is_adapted
    kne.adapt(model, X, Y)
    before = values(model(X))
    for x, y, message in ((RAW, Y[:5], "200 rows"), (RAW[:, :1], Y, "3 columns.*1 columns")):
        with pytest.raises(ValueError, match=message):
            kne.adapt(model, x, y)
        np.testing.assert_array_equal(values(model(X)), before)


def test_an_inverted_normalization_is_left_alone():
    output = keras.layers.Normalization(invert=True)
    output.adapt(RAW)
    kne.adapt(keras.Sequential([keras.Input((3,)), kne.QuantileNormalization(), output]), X)
    np.testing.assert_allclose(output.get_weights()[0], RAW.mean(0), rtol=1e-5)


@pytest.mark.filterwarnings("ignore::keras_numembed.ColumnWarning")
def test_a_wide_tables_embeddings_are_never_held_for_all_rows():
    x, y = table(4000, 80)
    features = kne.TableFeatures(kne.Schema.infer(x, y))
    tracemalloc.start()
    features.adapt(x, y)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < len(x) * features.width * 4


@pytest.mark.filterwarnings("error::keras_numembed.NumEmbedWarning")
def test_edges_from_raw_values_are_found_again_behind_a_normalisation_or_refused():
    x, y = table(200)
    x, options = 1000 + 50 * x, {"epochs": 1, "verbose": 0}
    embedding = kne.NumericalEmbedding("Q-L", num_bins=4)
    embedding.adapt(x)
    kne.train(kne.build_mlp(3, embedding=embedding), x, y, **options)
    assert abs(np.concatenate(embedding.get_bin_edges())).max() < 6
    fixed = kne.NumericalEmbedding("Q-L", bin_edges=kne.compute_bin_edges(x, num_bins=4))
    with pytest.raises(ValueError, match="`bin_edges`.*`normalization=None`"):
        kne.train(kne.build_mlp(3, embedding=fixed), x, y, **options)
    with pytest.raises(ValueError, match="`bin_edges`.*`normalization=None`"):
        kne.NumEmbedRegressor(embedding=fixed).fit(x, y)
    assert kne.train(kne.build_mlp(3, embedding=fixed, normalization=None), x, y, **options).epoch
