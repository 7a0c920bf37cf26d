"""A price and whether it sold, from one model with members."""

import keras
import numpy as np
import pytest
from sklearn.metrics import log_loss, mean_gamma_deviance, r2_score

import keras_numembed as kne
from tests.shop import FRAME, NEW, NEW_PRICE, NEW_SOLD, PRICE, SOLD


def test_each_output_has_its_own_scaling_and_loss(tmp_path):
    y, new_y = {"price": PRICE, "is sold": SOLD}, {"price": NEW_PRICE, "is sold": NEW_SOLD}
    sizes = {"num_members": 2, "num_blocks": 1, "block_dim": 32}
    recipe = kne.Recipe(backbone_options=sizes, max_steps=96, learning_rate=0.02)
    model = recipe.build(kne.Schema.infer(FRAME, y), loss={"price": "gamma"})
    history = recipe.train(model, FRAME, y, validation_data=(NEW, new_y), verbose=0)
    found = model.predict(NEW, verbose=0)
    assert r2_score(NEW_PRICE, found["price"]) > 0.7
    losses = mean_gamma_deviance(NEW_PRICE, found["price"]), log_loss(NEW_SOLD, found["is sold"])
    assert (
        min(history.history["val_loss"]) == pytest.approx(sum(losses), rel=1e-3) and losses[1] < 0.1
    )
    model.save(tmp_path / "model.keras")
    assert model.evaluate(NEW, new_y, batch_size=200, verbose=0)[0] == pytest.approx(
        sum(losses), 1e-3
    )
    both = kne.ensemble([model, keras.saving.load_model(tmp_path / "model.keras")])
    for name, output in both.predict(NEW, verbose=0).items():
        np.testing.assert_allclose(output, found[name], rtol=1e-4, atol=1e-6)
