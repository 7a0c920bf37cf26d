import itertools

import keras
import numpy as np
import pytest

import keras_numembed as kne
from tests.helpers import table

X, Y = table(100)
WEIGHT = np.arange(100, dtype="f") % 3
BATCHES = [(X[i : i + 32], Y[i : i + 32], WEIGHT[i : i + 32]) for i in range(0, 100, 32)]


class Batches(keras.utils.PyDataset):
    def __init__(self, count):
        super().__init__()
        self.count = count

    @property
    def num_batches(self):
        return self.count

    def __getitem__(self, index):
        return BATCHES[index % len(BATCHES)]


def tf_dataset():
    tf = pytest.importorskip("tensorflow")
    return tf.data.Dataset.from_tensor_slices((X, Y, WEIGHT)).batch(32)


def data_loader():
    torch = pytest.importorskip("torch")
    rows = torch.utils.data.TensorDataset(*map(torch.tensor, (X, Y, WEIGHT)))
    return torch.utils.data.DataLoader(rows, batch_size=32)


def adapted(*arguments, **keywords):
    layer = kne.PiecewiseLinearEncoding(8, strategy="tree")
    layer.adapt(*arguments, **keywords)
    return np.concatenate(layer.get_bin_edges())


@pytest.mark.parametrize(
    "make", [lambda: BATCHES, lambda: iter(BATCHES), lambda: Batches(4), tf_dataset, data_loader]
)
def test_a_stream_gives_the_arrays_edges(make):
    np.testing.assert_array_equal(adapted(make()), adapted(X, Y, sample_weight=WEIGHT))


@pytest.mark.parametrize(
    "make", [lambda: itertools.cycle(BATCHES), lambda: Batches(None), lambda: tf_dataset().repeat()]
)
def test_an_endless_stream_needs_steps(make):
    with pytest.raises(ValueError, match="`steps` must be given"):
        adapted(make())
    np.testing.assert_array_equal(adapted(make(), steps=4), adapted(BATCHES))


def test_a_sample_of_sorted_rows_is_uniform_seeded_and_has_the_extremes():
    x = np.arange(200_000, dtype="f")[:, None]
    layer = kne.PiecewiseLinearEncoding(10, max_samples=10_000)
    layer.adapt(iter(np.split(x, 100)))
    from_array = kne.compute_bin_edges(x, num_bins=10, max_samples=10_000)[0]
    for edges in (layer.get_bin_edges()[0], from_array):
        assert (edges[0], edges[-1]) == (0, 199_999)
        np.testing.assert_allclose(edges / len(x), np.linspace(0, 1, 11), atol=0.02)
    again = kne.compute_bin_edges(x, num_bins=10, max_samples=10_000)[0]
    np.testing.assert_array_equal(again, from_array)


@pytest.mark.parametrize(
    ("arguments", "keywords", "message"),
    [
        ((iter([]),), {}, "at least one row"),
        ((iter([(X, Y), (X[:, :2], Y)]),), {}, "3 columns and y, then 2 columns"),
        ((iter(BATCHES), Y), {}, "must come in its batches"),
        ((X, Y), {"steps": 2}, "applies to datasets"),
    ],
)
def test_refusals(arguments, keywords, message):
    with pytest.raises(ValueError, match=message):
        adapted(*arguments, **keywords)
