"""The estimators on every backend. tests/estimators has their whole contract."""

import concurrent.futures

import numpy as np
import pytest

import keras_numembed as kne
from tests.estimators.tables import SMALL
from tests.shop import FRAME, NEW, NEW_PRICE, NEW_SOLD, PRICE, SOLD


@pytest.mark.every_backend
def test_a_regressor_learns_and_saves(tmp_path):
    regressor = kne.NumEmbedRegressor(**SMALL | {"embedding": "auto"}).fit(FRAME, PRICE)
    assert regressor.score(NEW, NEW_PRICE) > 0.8
    regressor.save(tmp_path / "file")
    loaded = kne.NumEmbedRegressor.load(tmp_path / "file")
    np.testing.assert_array_equal(loaded.predict(NEW), regressor.predict(NEW))


@pytest.mark.slow
@pytest.mark.every_backend
def test_a_classifier_serves_several_threads():
    classifier = kne.NumEmbedClassifier(
        **SMALL | {"embedding": "auto"}, scoring="neg_log_loss"
    ).fit(FRAME, SOLD)
    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        found = list(pool.map(lambda row: classifier.predict(NEW[row : row + 1])[0], range(100)))
    assert found == NEW_SOLD[:100].tolist()
