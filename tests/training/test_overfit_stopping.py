"""Ending a fit with weak signal early."""

from types import SimpleNamespace

import pytest

from keras_numembed.training.callbacks import OverfitStopping


@pytest.mark.parametrize(
    ("losses", "epochs"),
    [
        ([0.22, 0.21, 0.22, 0.23, 0.24, 0.25], 4),
        ([0.22, 0.21, 0.23, 0.22, 0.20, 0.21], 6),
        ([0.22, 0.21, 0.211, 0.212, 0.213, 0.2], 6),
        ([0.20, 0.01, 0.02, 0.03, 0.04, 0.005], 6),
    ],
    ids=["overfitted", "uneven", "flat", "strong signal"],
)
def test_only_a_clear_rise_with_weak_signal_stops_the_fit(losses, epochs):
    callback, model = OverfitStopping(), SimpleNamespace(stop_training=False)
    callback.set_model(model)
    callback.on_train_begin()
    for epoch, loss in enumerate(losses):
        if not model.stop_training:
            callback.on_epoch_end(epoch, {"val_loss": loss})
    assert len(callback.losses) == epochs
