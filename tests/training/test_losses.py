"""Each loss against scikit-learn's metric, on every backend."""

import numpy as np
import pytest
from sklearn import metrics

from keras_numembed.models.losses import LOSSES, TargetLoss
from keras_numembed.tabular.heads.readout import LEVELS

pytestmark = pytest.mark.every_backend

ORACLES = {
    "squared_error": metrics.mean_squared_error,
    "absolute_error": metrics.mean_absolute_error,
    "poisson": metrics.mean_poisson_deviance,
    "gamma": metrics.mean_gamma_deviance,
    "tweedie": lambda *pair, **weight: metrics.mean_tweedie_deviance(*pair, **weight, power=1.3),
    "quantile": lambda y, quantiles, **weight: np.mean(
        [
            metrics.mean_pinball_loss(y, column, alpha=level, **weight)
            for level, column in zip(LEVELS, quantiles.T, strict=True)
        ]
    ),
}


@pytest.mark.parametrize("name", LOSSES)
def test_it_matches_with_weights(name):
    rng = np.random.default_rng(0)
    y, weight = rng.gamma(2, 300, 200), rng.uniform(0, 2, 200)
    y[: 0 if name == "gamma" else 50] = 0
    predicted = rng.gamma(2, 300, (200, len(LEVELS) if name == "quantile" else 1))
    found = TargetLoss(name, units=[450], tweedie_power=1.3)(y, predicted, weight / weight.mean())
    expected = ORACLES[name](y, predicted, sample_weight=weight)
    assert float(found) == pytest.approx(expected, rel=1e-5)
