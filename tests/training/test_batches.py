"""Training from datasets, and the order of the batches."""

import itertools

import keras
import numpy as np
import pytest
from sklearn.metrics import root_mean_squared_error

import keras_numembed as kne
from keras_numembed.data.rows import Rows
from keras_numembed.models.batches import Batches, array_reader
from tests.helpers import table, values

X, Y = table(300)
BATCHES = [(X[start : start + 64], Y[start : start + 64]) for start in range(0, 300, 64)]
QUICK = {"learning_rate": 0.03, "epochs": 8, "verbose": 0}


class Indexed(keras.utils.PyDataset):
    def __len__(self):
        return len(BATCHES)

    def __getitem__(self, index):
        return BATCHES[index]


def dataset(kind):
    if kind == "tf.data":
        return pytest.importorskip("tensorflow").data.Dataset.from_tensor_slices((X, Y)).batch(64)
    if kind == "DataLoader":
        return pytest.importorskip("torch").utils.data.DataLoader(list(zip(X, Y, strict=True)), 64)
    return Indexed() if kind == "PyDataset" else BATCHES


def small():
    keras.utils.set_random_seed(0)
    embedding = kne.NumericalEmbedding("T-L", num_bins=8, embedding_dim=4, name="embedding")
    return kne.build_mlp(3, embedding=embedding, hidden_dims=[16], dropout=0)


@pytest.fixture(scope="module")
def from_fit():
    """Keras's own `fit` on the same batches in the same order."""
    model = small()
    kne.adapt(model, X, Y)
    loss = lambda y, predicted: ((y - predicted) / Y.std()) ** 2  # noqa: E731
    model.compile(keras.optimizers.Adam(0.03, epsilon=1e-8), loss)
    model.fit(X, Y[:, None], batch_size=64, epochs=2, shuffle=False, verbose=0)
    return values(model(X))


@pytest.mark.slow
@pytest.mark.every_backend
@pytest.mark.parametrize("kind", ["list", "PyDataset", "tf.data", "DataLoader"])
def test_every_kind_of_dataset_trains_as_its_arrays_would(kind, from_fit):
    model = small()
    options = {**QUICK, "epochs": 2, "validation_data": dataset(kind)}
    history = kne.train(model, dataset(kind), **options).history
    np.testing.assert_allclose(values(model(X)), from_fit, atol=1e-3)
    assert history["val_rmse"][-1] == pytest.approx(root_mean_squared_error(Y, from_fit), rel=1e-3)


def test_an_endless_generator_with_a_moving_average():
    model, stream = small(), (batch for batch in itertools.cycle(BATCHES))
    options = {"steps_per_epoch": 5, "ema_momentum": 0.7, "validation_data": (X, Y)}
    scores = kne.train(model, stream, **options, **QUICK).history["val_rmse"]
    assert root_mean_squared_error(Y, values(model(X))) == pytest.approx(min(scores), rel=1e-4)
    assert min(scores) < 0.4 * Y.std()


@pytest.mark.parametrize("steps", [None, 3])
def test_each_pass_has_every_row_once_in_a_new_order(steps):
    read = array_reader(Rows(X, np.arange(300)), 64, 64 * steps if steps else 300, shuffle=True)
    rows = [row for epoch in range(4) for i in range(steps or 5) for row in read(epoch, i).y]
    assert sorted(rows[:300]) == sorted(rows[300:600]) == list(range(300))
    assert rows[:300] != rows[300:600]


@pytest.mark.tensorflow
@pytest.mark.skipif(keras.backend.backend() != "tensorflow", reason="only it uses tf.data")
def test_tensorflow_gets_the_same_batches_without_autotuning():
    given = Batches(lambda epoch, index: BATCHES[index], len(BATCHES)).for_backend()
    assert given.options().autotune.enabled is False
    assert len(given) == len(BATCHES)
    for batch, expected in zip(given.as_numpy_iterator(), BATCHES, strict=True):
        np.testing.assert_allclose(batch[0], expected[0])
