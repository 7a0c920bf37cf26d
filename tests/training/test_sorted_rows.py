"""Rows that were saved in some order train as well as shuffled ones."""

import keras
import numpy as np
import pandas as pd
import pytest

import keras_numembed as kne
from keras_numembed.data.rows import Rows
from keras_numembed.models import row_order
from tests.helpers import table

X, Y = table(2048)
LABELS = np.where(X[:, 0] + np.random.default_rng(1).logistic(size=2048) > 0.5, "yes", "no")
ORDER = np.argsort(LABELS, kind="stable")
FRAME = pd.DataFrame(X, columns=["a", "b", "c"])


def sorted_file():
    for rows in np.split(ORDER, 16):
        yield FRAME.iloc[rows], LABELS[rows]


def linear():
    layers = [keras.Input((3,)), keras.layers.Dense(1, "sigmoid", kernel_initializer="zeros")]
    model = kne.TableModel.wrap(keras.Sequential(layers), kne.Schema.infer(FRAME, LABELS))
    model.compile(keras.optimizers.SGD(1.0), "binary_crossentropy")
    return model


@pytest.mark.tensorflow
@pytest.mark.parametrize("fit", [kne.train, kne.TableModel.fit])
def test_a_stream_that_is_sorted_by_label_is_mixed(fit):
    def error(shuffle):
        fit(model := linear(), sorted_file, epochs=2, shuffle=shuffle, verbose=0)
        return abs(model.predict_on_batch(FRAME).mean() - np.mean(LABELS == "yes"))

    assert error(True) < 0.05 and error(False) > 0.1


@pytest.mark.parametrize("fit", [kne.train, kne.TableModel.fit])
def test_validation_split_takes_from_each_class_of_a_table_sorted_by_it(fit):
    model, rows = linear(), (FRAME.iloc[ORDER], LABELS[ORDER])
    history = fit(model, *rows, validation_split=0.4, epochs=2, batch_size=64, verbose=0).history
    assert history["val_loss"][-1] < 0.63  # The last rows alone would give over 1.


@pytest.mark.parametrize("size", [1, 64, 1024])
def test_only_an_order_beyond_chance_is_taken_for_one(size):
    def batches(x, y):
        return [Rows(x[at : at + size], y[at : at + size]) for at in range(0, 2048, size)]

    awkward = np.c_[X, np.full(2048, 1.7e9), np.where(Y > 1, np.nan, np.exp(9 * Y))]
    assert not row_order.is_in_order(batches(awkward, Y))
    assert row_order.is_in_order(batches(X, np.arange(2048) >= 1900))
    assert row_order.is_in_order(batches(X[np.argsort(X[:, 1])], Y))


def test_spilled_rows_are_the_streams():
    x = {"numbers": X, "text": LABELS.astype(object)}
    whole = Rows(x, [Y, None], None)
    found = row_order.spill_to_disk(whole.take(rows) for rows in np.split(np.arange(2048), 4))
    np.testing.assert_equal(found.parts, whole.parts)
