"""What `adapt` takes from the target for the start of training."""

import keras
import numpy as np
import pandas as pd
import pytest

import keras_numembed as kne
from keras_numembed.data.rows import Rows
from keras_numembed.tabular.backbones.feature_dropout import FeatureDropout
from keras_numembed.tabular.statistics.noise import feature_dropout_strength, noise_share

RNG = np.random.default_rng(0)
X = RNG.normal(size=(800, 6)).astype("float32")
NOISE = RNG.normal(size=len(X))
FRAME = pd.DataFrame(X).add_prefix("x").assign(kind=RNG.choice(list("abc"), len(X)))


def stack(y, *head):
    schema = kne.Schema.infer(FRAME, y)
    return keras.Sequential([kne.TableFeatures(schema), *head]), schema.transform(FRAME)


def hiding(model):
    return next(one for one in model.layers[-1].blocks if isinstance(one, FeatureDropout))


@pytest.mark.parametrize("share", [0.0, 0.5, 0.9])
def test_the_noise_share_is_near_the_true_one(share):
    y = (1 - share) ** 0.5 * X[:, 0] + share**0.5 * NOISE
    assert share <= noise_share(Rows(X, y), "regression") <= share + 0.15


def test_rows_without_weight_do_not_count_as_noise():
    weight = np.arange(len(X)) % 2 * 1.0
    y = np.where(weight, X[:, 0], NOISE * 100)
    assert feature_dropout_strength(Rows(X, y, weight), "regression") == 0
    assert feature_dropout_strength(Rows(X, y), "regression") == 1


def test_gaps_and_labels_as_text_are_read():
    x = np.where(RNG.random(X.shape) < 0.05, np.nan, X)
    assert feature_dropout_strength(Rows(x, np.where(x[:, 0] > 0, "up", "down")), "binary") == 0


def test_features_are_hidden_whole_and_at_each_members_rate():
    layer = FeatureDropout([0.0, 0.8], feature_widths=[3, 1] * 50, strength=0.5)
    ones = np.ones((400, 2, 200), "float32")
    dropped = keras.ops.convert_to_numpy(layer(ones, training=True))
    np.testing.assert_array_equal(dropped[:, 0], 1)
    np.testing.assert_array_equal(dropped[..., 0::4], dropped[..., 2::4])
    assert np.mean(dropped[:, 1, 0::4] != dropped[:, 1, 3::4]) > 0.3
    assert np.mean(dropped[:, 1] == 0) == pytest.approx(0.4, abs=0.04)
    assert dropped.mean() == pytest.approx(1, abs=0.04)
    np.testing.assert_array_equal(keras.ops.convert_to_numpy(layer(ones)), 1)


def test_tabm_hides_the_features_of_a_noisy_target_and_saves_that(tmp_path):
    model, x = stack(NOISE, kne.TabM(1))
    kne.adapt(model, x, NOISE)
    model.save(tmp_path / "model.keras")
    for one in (model, keras.saving.load_model(tmp_path / "model.keras")):
        assert hiding(one).strength == 1
        assert list(hiding(one).feature_widths) == list(model.layers[0].layout.feature_widths)


@pytest.mark.parametrize(("y", "units"), [(X[:, 0] + X[:, 1], []), (NOISE, [8])])
def test_tabm_hides_nothing_of_an_exact_target_or_of_mixed_features(y, units):
    model, x = stack(y, *map(keras.layers.Dense, units), kne.TabM(1))
    kne.adapt(model, x, y)
    assert hiding(model).strength == 0


def test_only_the_recipe_adds_feature_dropout_to_the_builder():
    schema = kne.Schema.infer(FRAME, NOISE)
    model = kne.Recipe().build(schema)
    kne.adapt(model, FRAME, NOISE)
    assert model.get_layer("feature_dropout").strength == 1
    assert not any(isinstance(one, FeatureDropout) for one in kne.build_tabm(schema).layers)


@pytest.mark.parametrize("rates", [[0.95, 0.05], [0.8, 0.15, 0.05]])
@pytest.mark.parametrize("road", ["recipe", "model.add"])
def test_a_classifier_starts_at_the_base_rates(rates, road):
    keras.utils.set_random_seed(0)
    y = np.repeat(range(len(rates)), np.multiply(rates, len(X)).round().astype(int))
    if road == "recipe":
        model, x = kne.Recipe().build(kne.Schema.infer(FRAME, y)), FRAME
    else:
        head = kne.TabM(3, activation="softmax") if rates[2:] else kne.TabM(1, activation="sigmoid")
        model, x = stack(y, head)
    kne.adapt(model, x, y)
    predicted = model.predict(x, batch_size=len(X), verbose=0).mean(axis=0)
    np.testing.assert_allclose(predicted, rates[-len(predicted) :], rtol=0.15)


def test_a_second_adapt_keeps_the_head():
    model, x = stack(NOISE > 1, kne.TabM(1, activation="sigmoid"))
    kne.adapt(model, x, NOISE > 1)
    before = model.layers[-1].get_weights()
    kne.adapt(model, x, NOISE > -1)
    for old, new in zip(before, model.layers[-1].get_weights(), strict=True):
        np.testing.assert_array_equal(old, new)


def test_balanced_classes_start_level():
    classifier = kne.NumEmbedClassifier(class_weight="balanced", max_steps=1, learning_rate=1e-6)
    classifier.set_params(validation_fraction=None, random_state=0).fit(FRAME, NOISE > 1.5)
    assert classifier.predict_proba(FRAME).mean(axis=0) == pytest.approx([0.5, 0.5], abs=0.05)
