"""A user's own model behind a schema, and the mistakes made without one."""

import keras
import numpy as np
import pytest
from sklearn.metrics import log_loss, r2_score

import keras_numembed as kne
from tests.shop import FRAME, NEW, NEW_PRICE, NEW_SOLD, PRICE, QUICK, SOLD

SCHEMA = kne.Schema.infer(FRAME, SOLD)
EXTRA = np.random.default_rng(0).normal(size=(512, 2)).astype("float32")


def features(schema=SCHEMA):
    return kne.TableEmbedding(schema, embedding_dim=4, embedding="L", flatten=True)


class Subclassed(keras.Model):
    def __init__(self, activation="softmax", **kwargs):
        super().__init__(**kwargs)
        self.features, self.head = features(), keras.layers.Dense(2, activation=activation)

    def call(self, x, training=None):
        return self.head(self.features(x))


def test_raw_tables_and_labels_go_through_fit_and_one_file(tmp_path):
    own = keras.Sequential([keras.Input((SCHEMA.num_features,)), features()])
    own.add(keras.layers.Dense(1, activation="sigmoid"))
    own.compile(keras.optimizers.Adam(0.05), "binary_crossentropy", metrics=["accuracy"])
    model = kne.TableModel.wrap(own, SCHEMA)
    kne.adapt(model, FRAME, SOLD)
    model.fit(FRAME, SOLD, epochs=4, validation_data=(NEW, NEW_SOLD), verbose=0)
    assert model.evaluate(NEW[NEW.columns[::-1]], NEW_SOLD, verbose=0)[1] > 0.95
    expected = own.predict(SCHEMA.transform(NEW), verbose=0)
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    np.testing.assert_allclose(loaded.predict(NEW.to_dict("records"), verbose=0), expected, 1e-4)


def test_a_subclassed_model_trains_and_saves(tmp_path):
    model = kne.TableModel.wrap(Subclassed(), SCHEMA)
    kne.train(model, FRAME, SOLD, from_logits=False, **QUICK)
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras", {"Subclassed": Subclassed})
    assert np.mean(loaded.predict(NEW, verbose=0).argmax(axis=1) == (NEW_SOLD == "sold")) > 0.95


@pytest.mark.parametrize("loss", ["crossentropy", "focal_crossentropy", "hinge"])
def test_labels_become_one_hot_for_each_loss_that_takes_them_so(loss):
    model = kne.TableModel.wrap(Subclassed(), SCHEMA)
    model.compile("sgd", f"categorical_{loss}")
    expected = np.column_stack([label == SOLD for label in SCHEMA.classes])
    np.testing.assert_array_equal(model._encode(FRAME, SOLD)[1], expected)


def with_another_input(schema):
    table, extra = (
        keras.Input((schema.num_features,), name="table"),
        keras.Input((2,), name="extra"),
    )
    x = keras.layers.Concatenate()([features(schema)(table), extra])
    return keras.Model([table, extra], kne.TargetScaling()(keras.layers.Dense(1)(x)))


def test_other_inputs_pass_through():
    y = PRICE + 3000 * EXTRA[:, 0]
    schema = kne.Schema.infer(FRAME, y)
    model = kne.TableModel.wrap(with_another_input(schema), schema, table_input="table")
    new = {"table": NEW, "extra": EXTRA[:200]}, NEW_PRICE + 3000 * EXTRA[:200, 0]
    kne.train(model, {"table": FRAME, "extra": EXTRA}, y, validation_data=new, **QUICK)
    assert r2_score(new[1], kne.ensemble([model, model]).predict(new[0], verbose=0)) > 0.9
    with pytest.raises(ValueError, match=r"dict with the model's inputs, \['table', 'extra'\]"):
        model.predict(NEW)
    found = kne.explain(model, new[0], background=new[0], num_paths=4)
    assert found.feature_names[abs(found.values).mean(axis=0).argmax()] == "extra"


def test_a_model_that_does_not_fit_the_schema_is_refused():
    def dense(width, units):
        return keras.Sequential([keras.Input((width,)), keras.layers.Dense(units)])

    other = kne.Schema.infer(FRAME[:100], PRICE[:100])
    for model, message in [
        (dense(3, 1), f"{SCHEMA.num_features} floats a row"),
        (dense(SCHEMA.num_features, 5), "took y for 2 classes"),
        (with_another_input(SCHEMA), r"`table_input` must name.*\['table', 'extra'\]"),
        (keras.Sequential([features(other)]), "that the model's layers were made with"),
        (kne.build_mlp(SCHEMA), "a model with a schema"),
    ]:
        with pytest.raises(ValueError, match=message):
            kne.TableModel.wrap(model, SCHEMA)


@pytest.mark.parametrize("make", [features, lambda: kne.TableFeatures(SCHEMA)])
def test_raw_columns_given_to_a_layer_name_the_cure(make):
    columns = {name: np.ones(4, "float32") for name in FRAME}
    inputs = {name: keras.Input((1,)) for name in FRAME}
    for mistake in (
        lambda: make()(inputs),
        lambda: make()(list(inputs.values())),
        lambda: keras.Sequential([make()]).predict(columns, verbose=0),
        lambda: kne.adapt(keras.Sequential([make()]), columns),
        lambda: kne.adapt(keras.Sequential([make()]), FRAME),
        lambda: kne.adapt(keras.Sequential([keras.Input((SCHEMA.num_features,)), make()]), columns),
    ):
        with pytest.raises(ValueError, match=r"schema.transform.*TableModel.wrap"):
            mistake()


def test_other_mistakes_name_their_cure():
    with pytest.raises(ValueError, match=r"Give a layer that `embedding_dim` too.*\(5,\)"):
        kne.TableEmbedding(SCHEMA, embedding_dim=4, embedding=kne.LinearEmbedding(5))
    full, short = FRAME[:1].to_dict("records"), FRAME[:1].drop(columns="plan").to_dict("records")
    with pytest.raises(ValueError, match=r"give None.*\['plan'\]"):
        SCHEMA.transform(short)
    with pytest.warns(kne.AlignmentWarning, match=r"lack the keys \['plan'\].*Give None"):
        SCHEMA.transform(full + short)
    tf = pytest.importorskip("tensorflow")
    dataset = tf.data.Dataset.from_tensor_slices({"a": [1.0, 2.0]}).batch(2)
    with pytest.raises(ValueError, match="before making a dataset"):
        dataset.map(kne.Schema.infer({"a": [1, 2]}).transform)


def test_labels_follow_the_compiled_loss_and_weights_may_cover_one_output():
    y = {"sold": SOLD, "price": PRICE}
    table = keras.Input((SCHEMA.num_features,))
    x = features()(table)
    outputs = {"sold": keras.layers.Dense(2, "softmax")(x), "price": keras.layers.Dense(1)(x)}
    model = kne.TableModel.wrap(keras.Model({"t": table}, outputs), kne.Schema.infer(FRAME, y))
    kne.adapt(model, FRAME, y)
    model.compile("sgd", {"sold": "categorical_crossentropy", "price": "mse"})
    found = model.test_on_batch({"t": FRAME}, y, {"price": np.full(512, 2)}, return_dict=True)
    predicted = model.predict(FRAME, verbose=0)
    assert found["sold_loss"] == pytest.approx(log_loss(SOLD, predicted["sold"]), rel=1e-3)
    assert found["price_loss"] == pytest.approx(
        2 * np.mean((predicted["price"].T - PRICE) ** 2), 1e-3
    )


def test_logits_of_a_subclassed_model_are_explained_only_if_its_loss_says_so():
    own = Subclassed(activation=None)
    model = kne.TableModel.wrap(own, SCHEMA)
    kne.adapt(model, FRAME, SOLD)
    with pytest.raises(ValueError, match="from_logits=True"):
        kne.explain(model, NEW[:3])
    model.compile("sgd", keras.losses.SparseCategoricalCrossentropy(from_logits=True))
    found, expected = kne.explain(model, NEW[:3]), np.diff(model.predict(NEW[:3], verbose=0))
    np.testing.assert_allclose(found.values.sum(1) + found.base_values, expected[:, 0], atol=1e-4)
