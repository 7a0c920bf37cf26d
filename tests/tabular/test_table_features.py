"""`TableFeatures` in users' own models, and its statistics of the target."""

import json

import keras
import numpy as np
import pandas as pd
import pytest

import keras_numembed as kne
from keras_numembed.internals import sublayers
from keras_numembed.tabular.statistics.folds import NUM_FOLDS, fit_folds, hash_to_folds
from keras_numembed.tabular.statistics.level_gate import LevelGate
from keras_numembed.tabular.statistics.target_encoding import TargetEncoding
from tests.helpers import values
from tests.shop import FRAME, PRICE

SCHEMA = kne.Schema.infer(FRAME, PRICE)
X = SCHEMA.transform(FRAME)


def postcodes(rows=3000, levels=1000, with_number=True):
    """Returns a frame, and each row's effect of its level and its own noise."""
    rng = np.random.default_rng(0)
    codes = rng.integers(levels, size=rows)
    frame = pd.DataFrame({"postcode": pd.Categorical(codes)})
    if with_number:
        frame["size"] = rng.normal(size=rows)
    return frame, rng.normal(size=levels)[codes], rng.normal(size=rows)


def adapted_encoding(frame, y):
    """Returns a function from `training` to each row's mean target, and the input."""
    layer = kne.TableFeatures(kne.Schema.infer(frame, y))
    layer.adapt(frame, y)
    column = layer.width - 10  # The mean and the count, and then their 2 by 4 embedding.
    x = layer.schema.transform(frame)
    return lambda training, x=x: values(layer(x, training=training))[:, column], x


def correlation(first, second):
    return np.corrcoef(first, second)[0, 1]


@pytest.mark.filterwarnings("ignore:Columns")
@pytest.mark.parametrize("copies", [1, 3])
def test_a_row_sees_its_levels_effect_but_not_its_own_noise(copies):
    frame, effect, noise = postcodes()
    frame, effect, noise = pd.concat([frame] * copies), *np.tile([effect, noise], copies)
    means, x = adapted_encoding(frame, effect + noise)
    assert abs(correlation(means(True), noise)) < 0.06 and correlation(means(True), effect) > 0.55
    np.testing.assert_array_equal(means(False), means(True))
    x[:, 1] += 10  # New rows of the same levels read the means of all rows.
    assert correlation(means(False, x), noise) > 0.2


def test_a_little_noise_on_the_numbers_lets_little_leak():
    frame, effect, noise = postcodes()
    means, x = adapted_encoding(frame, effect + noise)
    x[:, 1] += np.random.default_rng(1).normal(0, 0.03, len(x))
    assert abs(correlation(means(True, x), noise)) < 0.08


def test_rows_that_are_only_a_category_teach_the_trust_that_new_rows_deserve():
    frame, effect, noise = postcodes(12_000, 2000, with_number=False)
    means, _ = adapted_encoding(frame, effect + noise)
    in_training = np.polyfit(means(True), effect + noise, 1)[0]
    on_new_rows = np.polyfit(means(False), effect, 1)[0]
    assert in_training == pytest.approx(on_new_rows, rel=0.05)


def test_levels_that_say_nothing_get_no_mean():
    frame, _, noise = postcodes()
    means, _ = adapted_encoding(frame, noise)
    assert not means(True).any() and not means(False).any()


@pytest.mark.every_backend
def test_the_backend_finds_the_folds_that_numpy_did():
    rng = np.random.default_rng(0)
    x = (rng.normal(size=(4000, 4)) * [1, 1e-20, 1e20, 1]).astype("float32")
    x[:, 0], x[::7, 1], x[::11, 2] = rng.integers(-1, 3, 4000) * 5e6, np.nan, np.inf
    scales, folds = fit_folds(x, [0], rng.normal(size=(4000, 1)))
    tensors = map(keras.ops.convert_to_tensor, (x, scales))
    np.testing.assert_array_equal(values(hash_to_folds(*tensors, keras.ops)), folds.numbers)
    assert np.bincount(folds.numbers).min() > 0.7 * 4000 / NUM_FOLDS


class Subclassed(keras.Model):
    def __init__(self, schema):
        super().__init__()
        self.inner = keras.Sequential([kne.TableFeatures(schema, embedding=None)])
        self.head = keras.layers.Dense(1, kernel_initializer="zeros")

    def call(self, x, training=None):
        return self.head(self.inner(x))


class WithoutTraining(Subclassed):
    def call(self, x):
        return super().call(x)


@pytest.mark.parametrize("route", ["fit", "fit without a training mode", "train"])
def test_no_target_leaks_from_start_to_end(route):
    """With its own target in its level's mean, a row's error would be far below the noise."""
    frame, effect, noise = postcodes()
    y = (effect + noise).astype("float32")
    schema = kne.Schema.infer(frame, y)
    if route != "train":
        model, x = (
            (Subclassed if route == "fit" else WithoutTraining)(schema),
            schema.transform(frame),
        )
        kne.adapt(model, x, y)
    else:
        model, x = (
            kne.build_mlp(schema, embedding=None, hidden_dims=[], target_encoding=True),
            frame,
        )
    for layer in sublayers(model):
        if layer.name == "category_vectors":  # They would memorise the rows too.
            layer.trainable = False
    options = {"epochs": 4, "batch_size": 250, "verbose": 0}
    if route != "train":
        model.compile(keras.optimizers.Adam(0.03), "mse")
        error = model.fit(x, y, **options).history["loss"][-1]
    else:
        error = kne.train(model, x, y, learning_rate=0.03, **options).history["rmse"][-1] ** 2
    assert 1.25 < error < 1.7  # 2 with no statistics, and 0.9 with a leak.


def test_it_gives_the_vector_that_the_recipe_does():
    layer, model = kne.TableFeatures(SCHEMA), kne.Recipe().build(SCHEMA)
    layer.adapt(FRAME, PRICE)
    for inner in layer.graph.layers:
        if inner.weights:
            model.get_layer(inner.name).set_weights(inner.get_weights())
    features = keras.Model(model.input, model.get_layer("features").output)
    expected = features(X)
    np.testing.assert_allclose(values(layer(X)), values(expected), atol=1e-5)


def test_its_config_is_plain_json_and_keeps_every_argument():
    given = kne.NumericalEmbedding("T-L", embedding_dim=3)
    options = {"num_bins": 5, "sigma": None, "fine_sigma": 2.0, "linear_term": False}
    layer = kne.TableFeatures(
        SCHEMA, embedding={"área m2": given, 4: given}, monotonic_cst={"listed on": 1}, **options
    )
    copy = kne.TableFeatures.from_config(json.loads(json.dumps(layer.get_config())))
    assert copy.get_config() == layer.get_config() and copy.layout == layer.layout
    assert [w.shape for w in copy.weights] == [w.shape for w in layer.weights]


def test_mistakes_name_their_cure():
    layer = kne.TableFeatures(SCHEMA)
    with pytest.raises(ValueError, match="schema.transform"):
        keras.Sequential([keras.Input((2,)), layer])
    with pytest.raises(ValueError, match="needs the target `y`"):
        layer.adapt(X)
    with pytest.raises(ValueError, match="not adapted"):
        layer(X)
    with pytest.raises(ValueError, match="`TableFeatures` takes `schema.transform"):
        kne.adapt(keras.Sequential([keras.Input(X.shape[1:]), layer]), FRAME, PRICE)


@pytest.mark.parametrize("is_weighted", [False, True])
def test_a_useless_column_of_many_levels_changes_no_entry(is_weighted):
    frame, effect, noise = postcodes()
    weight = np.random.default_rng(2).lognormal(size=len(frame)) if is_weighted else None
    changes = []
    for y in (noise, effect + noise):
        layer = kne.TableFeatures(kne.Schema.infer(frame, y))
        layer.adapt(frame, y, sample_weight=weight)
        x = layer.schema.transform(frame.assign(size=0.0))
        changes.append(np.ptp(values(layer(x, training=True)), axis=0).max())
    assert changes[0] < 1e-6 < changes[1]


def test_three_columns_that_act_only_together_are_crossed():
    rng = np.random.default_rng(0)
    codes = rng.integers(12, size=(12_000, 5))
    effect = rng.normal(size=(12, 12, 12))[tuple(codes[:, [0, 2, 3]].T)]
    y = effect + rng.normal(0, 0.5, len(codes))
    layer = TargetEncoding(
        range(5), cardinalities=[12] * 5, num_targets=1, num_pairs=2, capacity=2000
    )
    layer.adapt(codes[:10_000], y[:10_000])

    frame = pd.DataFrame({"cell": codes[:, [0, 2, 3]] @ [144, 12, 1], "y": y})
    by_pandas = frame.cell[10_000:].map(frame[:10_000].groupby("cell").y.mean()).fillna(y.mean())
    first_cross = values(layer(codes[10_000:].astype("float32")))[:, 10]
    assert correlation(first_cross, by_pandas) > 0.99


def test_a_cross_is_never_too_large_to_look_up_exactly():
    rng = np.random.default_rng(0)
    few = rng.integers(6, size=(4000, 3))
    y = rng.normal(size=(6, 6, 6))[tuple(few.T)]
    codes = (few + 90_000).astype("float32")
    layer = TargetEncoding(
        range(3), cardinalities=[100_000] * 3, num_targets=1, num_pairs=1, capacity=500
    )
    layer.adapt(codes, y)
    pair = np.flatnonzero(values(layer.columns).any(axis=(0, 2)))
    by_pandas = pd.Series(y).groupby(list(few[:, pair].T)).transform("mean")
    assert len(pair) == 2 and correlation(values(layer(codes))[:, 6], by_pandas) > 0.99


def test_on_a_wide_table_each_number_counts_by_what_it_says_of_the_target():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(512, 60))).add_prefix("x")
    y = 2 * frame.x3 + np.abs(frame.x40) * 2 + rng.normal(size=512)
    layer = kne.TableFeatures(kne.Schema.infer(frame, y))
    layer.adapt(frame, y)
    scaling = layer.graph.get_layer("relevance")
    factors = values(scaling.factors)
    embedded, linear = factors[:-60].reshape(60, -1), factors[-60:]
    np.testing.assert_array_equal(embedded, np.broadcast_to(linear[:, None], embedded.shape))

    def beyond_chance(column):
        means = y.groupby(pd.qcut(column, 8), observed=True).transform("mean")
        return max(((means - y.mean()) ** 2).sum() / y.var(ddof=0) - 7, 0)

    strengths = (frame.apply(beyond_chance) + 3).clip(upper=30 * 7)
    np.testing.assert_allclose(linear, np.sqrt(strengths / strengths.mean()), atol=1e-3)
    assert list(np.argsort(-linear)[:2]) == [3, 40]


def test_a_wide_recipe_fuses_and_takes_weights_that_were_stored_without_relevance(tmp_path):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(200, 50))).add_prefix("x")
    y = np.exp(2 * frame.x0.to_numpy())
    schema, small = kne.Schema.infer(frame, y), {"block_dim": 8, "num_members": 2}
    earlier = small | {"relevance": False, "target_link": "identity"}
    old, new = (kne.Recipe(backbone_options=one).build(schema) for one in (earlier, small))
    for model in (old, new):
        kne.adapt(model, frame, y)
    fused = kne.fuse(new).predict_on_batch(frame)
    np.testing.assert_allclose(fused, new.predict_on_batch(frame), rtol=2e-3)

    old.save_weights(tmp_path / "old.weights.h5")
    new.load_weights(tmp_path / "old.weights.h5")
    np.testing.assert_allclose(new.predict_on_batch(frame), old.predict_on_batch(frame), rtol=1e-4)


@pytest.mark.parametrize(("deviation", "is_open"), [(0.0, False), (0.25, False), (1.0, True)])
def test_rare_levels_get_vectors_only_if_their_means_are_mostly_signal(deviation, is_open):
    # With 16 rows a level and noise of 1, the ratio of signal to noise is 16 * deviation**2.
    rng, codes = np.random.default_rng(0), np.arange(200).repeat(16)
    y = rng.normal(0, deviation, 200)[codes] + rng.normal(size=len(codes))
    gate = LevelGate()
    gate.adapt(codes[:, None], y)
    assert values(gate(np.array([[7.0]]))).item() == (7 if is_open else -1)
