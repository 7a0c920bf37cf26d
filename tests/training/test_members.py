import keras
import numpy as np
import pytest
from sklearn.metrics import log_loss

import keras_numembed as kne
from keras_numembed.tabular.backbones.pooled_dropout import PooledDropout
from tests.helpers import table, values

pytestmark = pytest.mark.every_backend

X, Y = table(128)


@pytest.mark.parametrize(("variant", "task"), [("mini", "regression"), ("full", "multiclass")])
def test_the_loss_is_the_mean_of_the_members_losses(variant, task, tmp_path):
    y, units = (Y, 1) if task == "regression" else (np.digitize(Y, [0, 1]), 3)
    sizes = {"num_members": 4, "num_blocks": 1, "block_dim": 8, "dropout": 0}
    model = kne.build_tabm(3, task=task, output_dim=units, embedding="L", variant=variant, **sizes)
    weight = np.linspace(0.1, 3, len(y))
    rows = {"sample_weight": weight, "validation_data": (X, y, weight)}
    logs = kne.train(model, X, y, **rows, learning_rate=1e-12, epochs=1, verbose=0).history

    def loss(outputs):
        if task == "multiclass":
            return log_loss(y, outputs, sample_weight=weight)
        variance = np.cov(y, aweights=weight, ddof=0)
        return np.average((outputs[:, 0] - y) ** 2, weights=weight) / variance

    members = values(keras.Model(model.input, model.get_layer("mean").input)(X))
    each = np.mean([loss(members[:, member]) for member in range(4)])
    assert logs["loss"][0] == pytest.approx(each, rel=1e-4)
    assert logs["val_loss"][0] == pytest.approx(loss(members.mean(axis=1)), rel=1e-4)
    assert logs["val_loss"][0] < 0.998 * each
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    np.testing.assert_allclose(values(loaded(X)), members.mean(axis=1), atol=1e-6)


def test_pooled_dropout_drops_each_value_at_its_rate():
    layer, ones = PooledDropout(0.25), np.ones((50, 4, 40), "float32")
    draws = np.stack([values(layer(ones, training=True)) for _ in range(60)])
    assert set(np.unique(draws).round(4).tolist()) == {0, np.float32(1.3333).item()}
    np.testing.assert_allclose(draws.mean(axis=(0, 1, 2)), 1, atol=0.05)
    assert (draws[:, :, 0] != draws[:, :, 1]).any(axis=-1).mean() > 0.95
    np.testing.assert_array_equal(values(layer(ones)), ones)
