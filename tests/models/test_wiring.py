"""What `adapt` and `wrap` find out about a user's model, and what they refuse."""

import copy

import keras
import numpy as np
import pytest
from keras import layers
from sklearn.metrics import r2_score

import keras_numembed as kne
from tests.helpers import values
from tests.stack import (
    FRAME,
    LABELS,
    ROWS,
    Subclassed,
    X,
    Y,
    features,
    head,
    infer,
    sequential,
)

GRID = np.stack([np.linspace(-3, 3, 64), np.ones(64)], axis=1).astype("float32")
WAVE = (X[:, 0] + 2 * np.sin(3 * X[:, 0]) + X[:, 1]).astype("float32")


def ruled():
    return features(monotonic_cst={"size": 1})


def assert_rises(model):
    curve = values(model(GRID))[:, 0]
    assert np.diff(curve).min() > -1e-4 and curve[-1] > curve[0] + 0.01


@pytest.mark.every_backend
def test_a_monotone_rule_needs_no_layout_and_survives_every_copy(tmp_path):
    def build():
        return sequential(ruled(), layers.Dropout(0.1), head(), kne.TargetScaling())

    model = build()
    kne.adapt(model, X, WAVE)
    model.compile(kne.Muon(), "mse")
    model.fit(X, WAVE, epochs=20, **ROWS)
    assert_rises(model)
    assert r2_score(WAVE, values(model(X))) > 0.5  # A straight line gives 0.45.

    model.save(tmp_path / "model.keras")
    model.save_weights(tmp_path / "model.weights.h5")
    whole, from_file, from_list = (
        keras.saving.load_model(tmp_path / "model.keras"),
        build(),
        build(),
    )
    from_file.load_weights(tmp_path / "model.weights.h5")
    from_list.set_weights(model.get_weights())
    for one in (whole, from_file, from_list):
        np.testing.assert_allclose(values(one(GRID)), values(model(GRID)), atol=1e-5)
    for one in (whole, from_file):
        for weight in one.trainable_weights:
            weight.assign(np.random.default_rng(0).normal(size=weight.shape).astype("float32"))
        assert_rises(one)


def test_a_rule_passes_a_concatenation_a_subclass_and_a_wrapper():
    table = keras.Input((2,))
    joined = layers.concatenate([table[:, 1:], ruled()(table)])
    for model in (keras.Model(table, head()(joined)), Subclassed(ruled(), head())):
        wrapped = kne.TableModel.wrap(model)
        wrapped.compile(kne.Muon(), "mse")
        wrapped.fit(FRAME, WAVE, epochs=10, **ROWS)
        assert_rises(model)


@pytest.mark.parametrize(
    "behind",
    [
        lambda: [layers.Dense(8, "relu"), layers.Dense(1)],
        lambda: [layers.Dense(8), head()],
        lambda: [layers.LayerNormalization(), head()],
        lambda: [head(), layers.Dense(1)],
        lambda: [head(), layers.Rescaling(-1)],
    ],
)
def test_a_rule_that_later_layers_cannot_keep_is_refused(behind):
    model = sequential(ruled(), *behind())
    before = model.get_weights()
    with pytest.raises(ValueError, match="cannot keep its `monotonic_cst`"):
        kne.adapt(model, X, WAVE)
    for found, expected in zip(model.get_weights(), before, strict=True):
        np.testing.assert_array_equal(found, expected)


def test_half_of_the_members_never_see_the_finest_frequencies():
    model = kne.TableModel.wrap(sequential(layer := kne.TableFeatures(infer()), tabm := head()))
    model.compile(kne.Muon(), "mse")
    model.fit(FRAME, Y, **ROWS)
    members, entries = np.nonzero(values(tabm.member_scaling.scale) == 0)
    assert set(members) == {0, 2} and set(entries) == set(layer.layout.optional) == {20, 21, 22, 23}


@pytest.mark.every_backend
def test_a_rule_is_not_lost_by_adapting_the_layer_alone():
    model = sequential(ruled(), head())
    model.layers[0].adapt(FRAME, WAVE)
    with pytest.raises(ValueError, match=r"monotonic_cst.*keras_numembed.adapt"):
        model(X)
    kne.adapt(model, X, WAVE)
    assert model.layers[1].signs is not None


@pytest.mark.every_backend
@pytest.mark.parametrize("flat", [features, lambda: kne.TableEmbedding(infer(), embedding_dim=2)])
def test_raw_numbers_in_place_of_codes_are_refused_or_give_nan(flat):
    model = sequential(flat(), layers.Flatten(), head())
    with pytest.raises(ValueError, match=r"schema.transform.*'store'.*wrap.*Received: \d0\d"):
        kne.adapt(model, FRAME.to_numpy(), Y)
    kne.adapt(model, X, Y)
    assert np.isnan(model.predict(FRAME[:64], **ROWS)).all()
    codes = np.array([[0, -1], [0, np.nan], [0, 2], [0, 3], [0, 0.5], [0, -2]], "float32")
    assert np.isnan(model.predict(np.resize(codes, (64, 2)), **ROWS))[:6, 0].tolist() == (
        [False] * 3 + [True] * 3
    )


@pytest.mark.every_backend
@pytest.mark.parametrize(
    "make", [layers.Normalization, lambda: layers.GaussianNoise(0.1), lambda: layers.Dropout(0.5)]
)
def test_a_layer_that_spoils_the_codes_is_refused(make):
    model = sequential(make(), features(), head())
    with pytest.raises(ValueError, match="`TableFeatures`.* noise or dropout after it"):
        kne.adapt(model, X, Y)
    assert not model.layers[1].is_adapted


def test_noise_may_come_first_where_there_are_only_numbers():
    layer = kne.TableFeatures(kne.Schema.infer(X, Y), embedding="L")
    kne.adapt(sequential(layers.GaussianNoise(0.1), layer, head()), X, Y)
    assert layer.is_adapted


@pytest.mark.every_backend
def test_the_log_link_does_not_depend_on_how_the_model_is_written():
    counts, x = np.exp(2 * X[:, 0]), np.array([[1.0]], "float32")
    for make, between in [
        (sequential, []),
        (sequential, [layers.Identity()]),
        (Subclassed, []),
        (lambda *parts: sequential(keras.Sequential(parts[:-1]), parts[-1]), []),
    ]:
        scaling = kne.TargetScaling()
        kne.adapt(make(head(), *between, scaling), X, counts)
        assert values(scaling(x)).item() == pytest.approx(counts.mean() * np.e, rel=1e-4)
    scaling = kne.TargetScaling()
    kne.adapt(Subclassed(head(), layers.Dense(1), scaling), X, counts)
    assert values(scaling(x)).item() == pytest.approx(counts.mean() + counts.std(), rel=1e-4)


@pytest.mark.every_backend
def test_a_mixed_policy_keeps_prices_apart_or_is_refused():
    keras.config.set_dtype_policy("mixed_float16")
    prices = (40_000 + np.arange(300, dtype="float32"))[:, None]  # float16 has ten of them.
    schema = kne.Schema.infer(prices)

    def layer():
        return kne.TableFeatures(schema, embedding="L")

    with pytest.raises(ValueError, match="autocast=False"):
        kne.adapt(Subclassed(layer()), prices)
    for model in (
        Subclassed(layer(), autocast=False),
        keras.Sequential([layer()]),
        kne.TableModel.wrap(keras.Sequential([layer()])),
    ):
        kne.adapt(model, prices)
        assert len(np.unique(values(model(prices)), axis=0)) == 300


@pytest.mark.parametrize("make", [sequential, Subclassed])
@pytest.mark.parametrize(
    ("units", "activation", "y", "rule"),
    [(1, "sigmoid", np.sign(Y - 1), "0 and 1"), (3, "softmax", X[:, 1] + 1, "codes from 0 to 2")],
)
def test_labels_that_a_head_cannot_give_are_refused(make, units, activation, y, rule):
    model = make(features(None), head(units, activation))
    with pytest.raises(ValueError, match=rule):
        kne.adapt(model, X, y)
    wrapped = kne.TableModel.wrap(model)
    wrapped.compile(
        kne.Muon(), "binary_crossentropy" if units == 1 else "sparse_categorical_crossentropy"
    )
    with pytest.raises(ValueError, match=rule):
        wrapped.fit(FRAME, y, **ROWS)


@pytest.mark.parametrize("trained", ["leaves", "stays"])
def test_a_wrapped_model_speaks_of_the_class_that_was_trained(trained, tmp_path):
    schema = infer(LABELS)
    model = sequential(kne.TableFeatures(schema, embedding="L"), head(1, "sigmoid"))
    earlier = kne.TableModel.wrap(model)
    some = np.random.default_rng(0).permutation(512)[:384]
    kne.train(model, X[some], LABELS[some] == trained, epochs=8, learning_rate=0.02, verbose=0)
    model.save(tmp_path / "model.keras")
    for wrapped in (
        earlier,
        kne.TableModel.wrap(model, schema),
        kne.TableModel.wrap(keras.saving.load_model(tmp_path / "model.keras")),
    ):
        assert wrapped.schema.classes[1] == trained
        wrapped.compile(loss="binary_crossentropy", metrics=["accuracy"])
        assert wrapped.evaluate(FRAME, LABELS, verbose=0)[1] > 0.9
        assert trained in kne.explain(wrapped, FRAME[:2]).output_names


def test_classes_that_were_coded_in_another_order_keep_their_names():
    labels = np.array(["c", "a", "b"])[X[:, 1].astype(int)]
    model = sequential(features(labels), head(3, "softmax"))
    kne.adapt(model, X, X[:, 1])
    assert kne.TableModel.wrap(model).schema.classes == ("c", "a", "b")
    model = sequential(features(Y > 1), head(1, "sigmoid"))
    kne.adapt(model, X, Y <= 1)
    assert kne.TableModel.wrap(model).schema.classes == (False, True)


def test_an_ignored_class_is_no_wrong_label():
    model = kne.TableModel.wrap(sequential(features(None), head(2, "softmax")))
    model.compile(kne.Muon(), keras.losses.SparseCategoricalCrossentropy(ignore_class=-1))
    model.fit(FRAME, X[:, 1] - 1, epochs=6, **ROWS)
    assert (values(model(X)).argmax(axis=1) == X[:, 1] - 1)[X[:, 1] > 0].all()


def test_a_models_own_loss_is_not_dropped():
    class Penalized(Subclassed):
        def compute_loss(self, *args, **kwargs):
            return super().compute_loss(*args, **kwargs) + 100

    model = Penalized(features(), head())
    with pytest.raises(ValueError, match=r"its own \['compute_loss'\]"):
        kne.TableModel.wrap(model)
    kne.adapt(model, X, Y)
    found = kne.TableModel.wrap(keras.Sequential([model])).predict(FRAME, verbose=0)
    np.testing.assert_allclose(found, values(model(X)), atol=1e-5)


def test_copies_of_a_wrapped_model_keep_its_schema():
    model = kne.TableModel.wrap(keras.Sequential([features(), head()]))
    kne.adapt(model, FRAME, Y)
    for one in (
        keras.models.clone_model(model),
        copy.deepcopy(model),
        keras.models.clone_model(model, clone_function=lambda layer: layer),
        type(model).from_config(model.get_config()),
    ):
        one.set_weights(model.get_weights())
        np.testing.assert_allclose(one.predict(FRAME, verbose=0), values(model(X)), atol=1e-5)
    assert keras.models.clone_model(kne.build_mlp(infer())).schema == infer()


@pytest.mark.every_backend
def test_two_table_layers_have_their_own_paths():
    table = keras.Input((2,))
    model = keras.Model(table, head()(layers.concatenate([features()(table), features()(table)])))
    kne.adapt(model, X, Y)
    model.compile(kne.Muon(), "mse")
    state, expected = model.get_state_tree("numpy_array"), values(model(X))
    model.set_weights([one * 0 for one in model.get_weights()])
    model.set_state_tree(state)
    np.testing.assert_array_equal(values(model(X)), expected)


@pytest.mark.every_backend
def test_a_quantized_model_saves(tmp_path):
    model = sequential(features(), head(), kne.TargetScaling())
    kne.adapt(model, X, Y)
    exact = values(model(X))
    with pytest.warns(UserWarning):
        model.quantize("int8")
    model.save(tmp_path / "model.keras")
    found = values(keras.saving.load_model(tmp_path / "model.keras")(X))
    np.testing.assert_array_equal(found, values(model(X)))
    assert 0 < abs(found - exact).max() < 0.05


@pytest.mark.every_backend
def test_a_forgotten_adapt_names_the_layer_and_the_way_on():
    model = sequential(features(), head())
    model.compile(kne.Muon(), "mse")
    for call in (model.predict, lambda x: model.fit(x, Y)):
        with pytest.raises(ValueError, match="`TableFeatures` is not adapted.*TableModel.wrap"):
            call(X)
    with pytest.raises(ValueError, match="`TableFeatures` takes.*TableModel.wrap"):
        kne.adapt(model, FRAME.astype({"store": str}), Y)


@pytest.mark.every_backend
def test_a_second_adapt_replaces_the_first():
    model = sequential(kne.QuantileNormalization())
    for shift in (100, 0):
        kne.adapt(model, X + shift)
    assert abs(values(model(X))[:, 0].mean()) < 0.1
