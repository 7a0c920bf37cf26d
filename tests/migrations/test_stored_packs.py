"""Stored packs open and predict as they did."""

import shutil

import numpy as np
import pytest

import keras_numembed as kne
from tests.saved import make


@pytest.mark.parametrize(
    "path", sorted(make.HERE.glob("*/pack.kne")), ids=lambda one: one.parent.name
)
def test_the_estimator_opens_and_the_search_goes_on(path, tmp_path):
    expected = np.load(path.with_name("pack_predictions.npz"))
    regressor = kne.NumEmbedRegressor.load(path)
    np.testing.assert_allclose(regressor.predict(make.X[:4, :1]), expected["preset"], atol=1e-5)
    assert regressor.best_params_["backbone_options"]["num_blocks"] in (1, 2, 3)

    shutil.copytree(path.with_name("packs"), tmp_path / "packs")
    found = make.search_packs(make.make_pack_tuner(tmp_path, 2))
    np.testing.assert_allclose(found, expected["packs"], atol=1e-5)
    make.search_packs(tuner := make.make_pack_tuner(tmp_path, 3))
    assert list(kne.tuning.results_table(tuner).status) == ["COMPLETED"] * 3
