import keras
import numpy as np
import pytest

import keras_numembed as kne
from tests.helpers import table, values

X, Y = table()


def test_an_ensemble_averages_probabilities_and_saves(tmp_path):
    x = {"numerical": X, "categorical": np.ones((200, 1), "int32")}
    arguments = {"task": "multiclass", "output_dim": 3, "cardinalities": [2], "embedding": "Q-L"}
    models = [build(3, **arguments) for build in (kne.build_mlp, kne.build_mlp, kne.build_resnet)]
    ensemble = kne.ensemble(models)
    kne.adapt(ensemble, x)
    ensemble.save(tmp_path / "ensemble.keras")
    expected = np.mean([values(model(x)) for model in models], axis=0)
    for model in (ensemble, keras.saving.load_model(tmp_path / "ensemble.keras")):
        np.testing.assert_allclose(model.predict_on_batch(x), expected, atol=1e-6)


def test_sequential_members_and_a_single_one():
    models = [keras.Sequential([keras.Input((3,)), keras.layers.Dense(1)]) for _ in range(2)]
    for members in (models, models[:1]):
        expected = np.mean([values(model(X)) for model in members], axis=0)
        np.testing.assert_allclose(values(kne.ensemble(members)(X)), expected, atol=1e-6)


@pytest.mark.parametrize("other", [{"num_numerical": 4}, {"output_dim": 2}, {"task": "binary"}])
def test_members_must_agree(other):
    with pytest.raises(ValueError, match="must agree"):
        kne.ensemble([kne.build_mlp(3), kne.build_mlp(**{"num_numerical": 3, **other})])


def test_no_members():
    with pytest.raises(ValueError, match="one or more"):
        kne.ensemble([])
