import keras
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import accuracy_score, root_mean_squared_error

import keras_numembed as kne
from keras_numembed.models.outputs import describe_outputs
from keras_numembed.training.optimization import make_optimizer
from keras_numembed.training.settings import Settings
from keras_numembed.training.targets import settle_output
from tests.helpers import table, values

X, Y = table(512)
VAL_X, VAL_Y = table(128, seed=1)
QUICK = {"learning_rate": 0.02, "epochs": 12, "verbose": 0}


def small(**options):
    embedding = kne.NumericalEmbedding("T-L", num_bins=8, embedding_dim=4)
    return kne.build_mlp(3, **{"embedding": embedding, "hidden_dims": [16], **options})


@pytest.mark.every_backend
def test_it_stops_after_the_patience_and_restores_the_best_epoch(capsys):
    model, noise = small(), np.random.default_rng(0).normal(size=512)
    history = kne.train(
        model, X, Y + noise, validation_data=(VAL_X, VAL_Y), learning_rate=0.05, patience=3
    )
    scores = history.history["val_rmse"]
    assert len(scores) == np.argmin(scores) + 1 + 3
    rmse = root_mean_squared_error(VAL_Y, values(model(VAL_X)))
    assert rmse == pytest.approx(min(scores), rel=1e-5) and rmse < 0.6 * VAL_Y.std()
    assert f"{len(scores)}/{len(scores)}" in capsys.readouterr().out


def test_the_targets_unit_does_not_change_training():
    def scores(unit):
        keras.utils.set_random_seed(0)
        data = {"validation_data": (VAL_X, VAL_Y * unit), **QUICK, "epochs": 2}
        return np.array(kne.train(small(), X, Y * unit, **data).history["val_rmse"]) / unit

    np.testing.assert_allclose(scores(2.0**-30), scores(2.0**30), rtol=1e-3)


@pytest.mark.parametrize("task", ["binary", "multiclass"])
@pytest.mark.parametrize("is_own", [False, True])
def test_classes_from_probabilities_or_logits(task, is_own):
    cuts, units = ([0.5], 1) if task == "binary" else ([0, 1], 3)
    y, val_y = np.digitize(Y, cuts), np.digitize(VAL_Y, cuts)
    model = small(task=task, output_dim=units)
    if is_own:
        encoding = kne.PiecewiseLinearEncoding(8, flatten=True)
        model = keras.Sequential([encoding, keras.layers.Dense(units)])
    validation = (VAL_X, val_y if task == "binary" else np.eye(3)[val_y])
    options = QUICK | {"learning_rate": 0.1, "monitor": "val_accuracy"}
    history = kne.train(model, X, y, validation_data=validation, **options)
    outputs = values(model(VAL_X))
    labels = outputs.argmax(1) if units > 1 else outputs[:, 0] > (0 if is_own else 0.5)
    assert max(history.history["val_accuracy"]) == pytest.approx(accuracy_score(val_y, labels))
    assert accuracy_score(val_y, labels) > 0.75


def test_weights_and_missing_values():
    def spoil(x, y):
        is_junk = np.arange(len(y)) % 4 == 0
        x = np.where(x[:, -1:] > 0, [1, np.nan, 1], 1) * x
        return x, np.where(is_junk, 100, y), 5.0 * ~is_junk

    (x, y, weight), validation, model = spoil(X, Y), spoil(VAL_X, VAL_Y), small()
    history = kne.train(model, x, y, sample_weight=weight, validation_data=validation, **QUICK)
    rmse = root_mean_squared_error(
        validation[1], values(model(validation[0])), sample_weight=validation[2]
    )
    assert rmse == pytest.approx(min(history.history["val_rmse"]), rel=1e-4) and rmse < 0.3


@pytest.mark.filterwarnings("ignore:The validation")
def test_it_adapts_only_what_is_unadapted_and_only_on_training_rows():
    model = small(normalization=keras.layers.Normalization(name="normalization"))
    model.get_layer("normalization").adapt(X + 7)
    kne.train(model, X, Y, validation_data=(VAL_X * 100, VAL_Y + 100), epochs=1, verbose=0)
    expected = (X.min(0) - X.mean(0) - 7) / X.std(0)
    np.testing.assert_allclose([e[0] for e in model.layers[2].get_bin_edges()], expected, 1e-4)
    assert values(model.get_layer("target_scaling").mean) == pytest.approx(Y.mean())


@pytest.mark.parametrize("kind", ["PLR", "LR"])
def test_only_kernels_decay(kind):
    model = kne.build_transformer(3, cardinalities=[2], embedding=kind, embedding_dim=8)
    model.compile(make_optimizer(model, Settings(learning_rate=0.1, weight_decay=1.0)))
    weights = model.trainable_weights
    for weight in weights:
        weight.assign(np.ones(weight.shape))
    model.optimizer.apply([keras.ops.zeros(weight.shape) for weight in weights], weights)
    kept = {weight.name for weight in weights if (values(weight) == 1).all()}
    first = "frequencies" if kind == "PLR" else "slope"
    assert kept == {first, "missing", "bias", "gamma", "beta", "embeddings", "token"}
    assert all(np.allclose(values(w), 0.9) for w in weights if w.name == "kernel")


class Poison(keras.callbacks.Callback):
    def __init__(self, epoch):
        super().__init__()
        self.epoch = epoch

    def on_epoch_begin(self, epoch, logs=None):
        if epoch == self.epoch:
            self.model.get_layer("head").bias.assign([np.nan])


def test_divergence_is_reported():
    model, options = small(), {"validation_data": (VAL_X, VAL_Y), **QUICK}
    with pytest.warns(UserWarning, match="diverged.*epoch 3"):
        assert len(kne.train(model, X, Y, callbacks=[Poison(2)], **options).epoch) == 3
    assert np.isfinite(values(model(X))).all()
    with pytest.raises(FloatingPointError, match="epoch 1"):
        kne.train(model, X, Y, callbacks=[Poison(0)], **options)


FRAME = pd.DataFrame(X, columns=["a", "b", "c"])


@pytest.mark.parametrize(
    ("model_options", "arguments", "message"),
    [
        ({}, {"validation_data": None}, "needs `validation_data`"),
        ({}, {"validation_data": X}, r"must be \(x, y\)"),
        ({}, {"validation_data": (X[:, :2], Y)}, "`validation x`.*3 columns.*2 columns"),
        ({}, {"x": FRAME, "validation_data": (FRAME[["b", "a", "c"]], Y)}, "in that order"),
        ({}, {"y": Y[:5]}, "each of the 512 rows"),
        ({}, {"y": np.where(Y > 1, np.nan, Y)}, "`y` must have no missing"),
        ({}, {"y": np.stack([Y, Y], 1)}, "must hold 1 number"),
        ({}, {"sample_weight": np.zeros(512)}, "all weights are zero"),
        ({}, {"task": "binary"}, "built for regression"),
        ({}, {"learning_rate": -1}, "`learning_rate`"),
        ({}, {"monitor": "val_gain", "metrics": ["mae"]}, "`mode` must say"),
        ({}, {"monitor": "val_mae"}, "`monitor` must be one of"),
        ({}, {"x": iter([(X, Y)]), "y": None}, "read again in each epoch"),
        ({}, {"x": [X, X], "y": None}, "Received: x alone"),
        ({}, {"x": [(X, Y)], "y": None, "batch_size": 8}, "its own batches"),
        ({}, {"validation_data": iter([(X, Y)])}, "ends and can be read again"),
        ({}, {"y": None}, "needs the target"),
        ({"task": "binary"}, {"y": 1 + (Y > 0)}, "codes from 0 to 1.*Received: 2"),
        ({"cardinalities": [2]}, {}, "the model's inputs"),
        ({"cardinalities": [2]}, {"x": {"numerical": X, "categorical": X[:, :1]}}, "integer codes"),
        ({"embedding": None}, {"x": FRAME.assign(b=FRAME.b.where(Y > 0))}, r"\['b'\] have missing"),
    ],
)
def test_a_refusal_changes_nothing(model_options, arguments, message):
    model = small(**model_options)
    with pytest.raises(ValueError, match=message):
        kne.train(model, **{"x": X, "y": Y, "validation_data": (X, Y), **arguments})
    assert not model.compiled and not model.get_layer("normalization").is_adapted


def test_each_output_is_standardised_on_its_own():
    def first_output(unit):
        keras.utils.set_random_seed(0)
        model = small(output_dim=2, embedding=None, normalization=None)
        kne.train(model, X, np.stack([Y, X[:, 1] * unit], axis=1), **QUICK | {"epochs": 2})
        return values(model(X))[:, 0]

    np.testing.assert_allclose(first_output(2.0**14), first_output(1), atol=1e-4)


def test_probabilities_are_recognised_or_asked_about():
    def from_logits(end, given=None):
        inputs = keras.Input((3,))
        model = keras.Model(inputs, end(keras.layers.Dense(1)(inputs)))
        return settle_output(describe_outputs(model)[0], Y > 0, from_logits=given).gives_logits

    assert from_logits(keras.layers.Flatten())
    assert not from_logits(keras.ops.sigmoid)
    assert not from_logits(lambda x: keras.layers.Flatten()(keras.layers.Activation("sigmoid")(x)))
    assert not from_logits(keras.layers.Lambda(keras.ops.sigmoid), given=False)
    with pytest.raises(ValueError, match="Pass `from_logits"):
        from_logits(keras.layers.Lambda(keras.ops.sigmoid))


@pytest.mark.tensorflow
@pytest.mark.skipif(keras.backend.backend() != "tensorflow", reason="only TensorFlow has text")
def test_a_model_with_a_text_input():
    inputs = {
        "size": keras.Input((3,), name="size"),
        "city": keras.Input((1,), dtype="string", name="city"),
    }
    city = keras.layers.StringLookup(vocabulary=["a", "b"], output_mode="one_hot")(inputs["city"])
    size = kne.PiecewiseLinearEncoding(4, flatten=True)(inputs["size"])
    model = keras.Model(inputs, keras.layers.Dense(1)(keras.layers.concatenate([size, city])))
    x = {"size": X, "city": np.where(Y > 0.5, "a", "b")[:, None]}
    losses = kne.train(model, x, Y, **QUICK).history["loss"]
    assert losses[-1] < losses[0] / 2


def test_an_interrupt_leaves_the_best_weights():
    class Spoil(keras.callbacks.Callback):
        def on_epoch_end(self, epoch, logs=None):
            scores.append(logs["val_rmse"])
            self.model.optimizer.learning_rate = 0.02 if epoch < 2 else 3.0

        def on_train_batch_end(self, batch, logs=None):
            assert np.isfinite(values(self.model.get_layer("head").bias)).all()
            if len(scores) == 5 and batch == 1:
                raise KeyboardInterrupt

    model, scores = kne.build_tabm(3, embedding="L", num_members=2, block_dim=8), []
    with pytest.raises(KeyboardInterrupt):
        kne.train(model, X, Y, validation_data=(VAL_X, VAL_Y), callbacks=[Spoil()], **QUICK)
    rmse = root_mean_squared_error(VAL_Y, model.predict(VAL_X, verbose=0))
    assert rmse == pytest.approx(min(scores), rel=1e-4) and rmse < scores[-1]


def test_an_unbuilt_subclassed_model():
    class Mine(keras.Model):
        def __init__(self):
            super().__init__()
            self.encoding = kne.PiecewiseLinearEncoding(8, flatten=True)
            self.head = keras.layers.Dense(1)

        def call(self, x):
            return self.head(self.encoding(x))

    kne.adapt(adapted := Mine(), X)
    assert adapted.encoding.is_adapted
    scores = kne.train(Mine(), X, Y, **QUICK | {"learning_rate": 0.1}).history["rmse"]
    assert scores[-1] < scores[0] / 2


def test_a_repeated_category_moves_its_vector_by_at_most_the_rate():
    model = kne.build_transformer(0, cardinalities=[2], embedding_dim=8, num_blocks=1, ffn_dim=2)
    table = model.get_layer("categories").embeddings
    before = values(table).copy()
    kne.train(model, np.zeros((128, 1), int), Y[:128], learning_rate=0.01, epochs=1, verbose=0)
    assert 0.005 < abs(values(table) - before).max() <= 0.01001
