"""Choosing an ensemble of snapshots, on the validation rows."""

from collections.abc import Sequence

import keras
import numpy as np

from keras_numembed.models.wiring import layers_of
from keras_numembed.tabular.heads.weighted_average import WeightedAverage
from keras_numembed.training import calibration
from keras_numembed.training.pack.judge import Judge, Predictions

ENSEMBLE_SIZE = 16
MAX_CANDIDATES = 48
_USUAL_SHARE, _PRIOR = 0.6, 18.0  # A normal prior on the pack's share, of deviation 1/6.


def choose(snapshots: Sequence[Predictions], members: int, judge: Judge, size: int) -> list[int]:
    """Returns positions in `snapshots`: so many members' best, in order, and then their last.

    Few rows mislead a greedy choice, so up to half of the places go to the best quarter of the
    members. Each other goes to whichever snapshot helps most, even if it has a place already.
    Last snapshots have overfitted, each in its own way, and so often average well.

    Reference:
        Caruana, Niculescu-Mizil, Crew and Ksikes (2004).
    """
    outputs = [np.stack(each) for each in zip(*snapshots, strict=True)]
    chosen = list(range(max(min(members // 4, size // 2), 1)))
    while len(chosen) < size:
        means = [(values + values[chosen].sum(axis=0)) / (len(chosen) + 1) for values in outputs]
        chosen.append(int(judge.losses(means).argmin()))
    return chosen


def calibrate(model: keras.Model, judge: Judge) -> None:
    """Fits a pack's temperature and quantiles."""
    plan = judge.plan.with_layers_of(model)
    if with_classes := [i for i, output in enumerate(plan.outputs) if output.task != "regression"]:
        predicted = judge.predict(model)
        for index in with_classes:
            output, rows = plan.outputs[index], judge.rows.for_output(index)
            _, sharpness = calibration.fit_blend(output, predicted[index][:, None], rows)
            output.members.log_sharpness.assign(sharpness)
    calibration.calibrate_quantiles(model, plan, judge.rows)


def set_share(model: keras.Model, share: float) -> None:
    """Sets the pack's share in a mean of the default model and a pack."""
    for layer in layers_of(model, WeightedAverage):
        layer.shares.assign([[1 - share, share]])


def share_of_pack(default: Predictions, pack: Predictions, judge: Judge) -> float:
    """Returns the likeliest share in a mean with the default model that is no worse than that."""
    shares = np.linspace(0, 1, 21, dtype=np.float32)
    factors = shares[:, None, None]
    losses = judge.losses([a + (b - a) * factors for a, b in zip(default, pack, strict=True)])
    is_regression = all(output.task == "regression" for output in judge.plan.outputs)
    unit = calibration.likelihood_unit(losses[0]) if is_regression else 1.0
    costs = len(judge.rows) * losses / unit + _PRIOR * (shares - _USUAL_SHARE) ** 2
    return float(shares[np.where(losses <= losses[0], costs, np.inf).argmin()])
