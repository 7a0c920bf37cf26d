"""After any sequence of ordinary calls, the log, memory and a saved file hold one model."""

import keras
import numpy as np
import pytest
from keras import callbacks

import keras_numembed as kne
from tests.tabular.test_table_features import postcodes

pytestmark = pytest.mark.every_backend

FRAME, EFFECT, NOISE = postcodes(160, 40)
Y = (EFFECT + FRAME["size"] + NOISE / 4).to_numpy("float32")
CALLS = ("fit", "fit", "evaluate", "predict", "set_weights", "save_and_load", "clone")
# Each new model and each new batch size is compiled anew, except on PyTorch.
IS_EAGER = keras.backend.backend() == "torch"
SEEDS = {"torch": range(4), "tensorflow": [3], "jax": [0]}


class Notebook:
    """A model, and what its user has been told of it."""

    def __init__(self, rng, folder, is_wrapped, has_classes):
        self.rng, self.folder = rng, folder
        self.y = (Y > 0).astype("int32") if has_classes else Y
        self.loss = "binary_crossentropy" if has_classes else "mse"
        schema = kne.Schema.infer(FRAME, self.y)
        activation = "sigmoid" if has_classes else None
        model = keras.Sequential([kne.TableFeatures(schema, embedding=None)])
        model.add(kne.TabM(1, activation=activation, num_members=2, hidden_dims=[16]))
        if not has_classes:
            model.add(kne.TargetScaling())
        self.x = FRAME if is_wrapped else schema.transform(FRAME)
        self.model = kne.TableModel.wrap(model) if is_wrapped else model
        if not is_wrapped:
            kne.adapt(model, self.x, self.y)
        self.model.compile(kne.Muon(), self.loss)
        self.score, self.reader, self.earlier = None, None, []

    def fit(self):
        best = self.folder / "best.weights.h5"
        stock = {
            "restore": callbacks.EarlyStopping(patience=1, restore_best_weights=True),
            "stop": callbacks.EarlyStopping(),
            "plateau": callbacks.ReduceLROnPlateau(patience=0, min_delta=1e9, factor=0.9),
            "swap": callbacks.SwapEMAWeights(swap_on_epoch=True),
            "checkpoint": callbacks.ModelCheckpoint(
                best, save_best_only=True, save_weights_only=True
            ),
        }
        names = self.rng.permutation(list(stock))[: self.rng.integers(4)]
        scores = self.model.fit(
            self.x,
            self.y,
            validation_split=0.2,
            epochs=int(self.rng.integers(1, 4)),
            batch_size=self.rng.choice([None, 13, 64, 500]) if IS_EAGER else None,
            callbacks=[stock[name] for name in names],
            verbose=0,
        ).history["val_loss"]
        if "checkpoint" in names and self.rng.random() < 0.5:
            self.model.load_weights(best)
            self.score = min(scores)
        else:
            self.score = min(scores) if "restore" in names else scores[-1]
        self.earlier.append((self.model.get_weights(), self.score))

    def evaluate(self):
        return self.model.evaluate(self.x[128:], self.y[128:], verbose=0)

    def predict(self):
        return self.model.predict(self.x, verbose=0)

    def set_weights(self):
        weights, self.score = self.earlier[self.rng.integers(len(self.earlier))]
        self.model.set_weights(weights)

    def save_and_load(self):
        expected = self.predict()
        self.model.save(self.folder / "model.keras")
        self.model = keras.saving.load_model(self.folder / "model.keras")
        np.testing.assert_allclose(self.predict(), expected, atol=1e-6)

    def clone(self):
        weights, self.model = self.model.get_weights(), keras.models.clone_model(self.model)
        self.model.set_weights(weights)
        self.model.compile(kne.Muon(), self.loss)

    def check(self):
        assert self.evaluate() == pytest.approx(self.score, rel=1e-4)
        self.model.save(self.folder / "check.keras")
        if IS_EAGER or self.reader is None:
            self.reader = keras.saving.load_model(self.folder / "check.keras", compile=False)
        else:
            self.reader.load_weights(self.folder / "check.keras")
        np.testing.assert_allclose(
            self.reader.predict(self.x, verbose=0), self.predict(), atol=1e-6
        )


@pytest.mark.parametrize("seed", SEEDS[keras.backend.backend()])
def test_the_log_memory_and_a_file_agree(seed, tmp_path):
    rng = np.random.default_rng(seed)
    notebook = Notebook(rng, tmp_path, is_wrapped=seed % 2, has_classes=seed % 4 > 1)
    notebook.fit()
    for call in rng.permutation(CALLS):
        getattr(notebook, call)()
        notebook.check()
