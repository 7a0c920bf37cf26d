"""What is fitted to the validation rows after the last step: members' shares, and quantiles."""

from collections.abc import Iterator

import keras
import numpy as np
from scipy.optimize import minimize

from keras_numembed.backends import copy_to_numpy
from keras_numembed.data.rows import Rows
from keras_numembed.models.batches import Batches
from keras_numembed.models.encoding import encode_target
from keras_numembed.tabular.heads.member_blend import MemberBlend
from keras_numembed.tabular.heads.output import Output
from keras_numembed.tabular.heads.readout import Readout, shares_below
from keras_numembed.tabular.tracing import values_reaching
from keras_numembed.training.callbacks import EarlyStopping
from keras_numembed.training.compile_plan import CompilePlan, make_loss
from keras_numembed.training.row_losses import mean_losses
from keras_numembed.training.splitting import MAX_VALIDATED_ROWS

_MAX_VALUES = 2_000_000
# Normal priors on the logarithms, of deviation 1 and 1/4. Softening is safe, and gets the wider.
_WIDE_PRIOR, _SHARPENING_PRIOR = 0.5, 8.0
_NUDGE = 0.01  # The loss is float32.


class Calibration:
    """What a refit keeps of a validated model's calibration: all but the members' shares.

    A refit's quantiles are off in their own way, and no rows are left to validate them. So they
    are moved to cover the first fit's training rows as its calibrated quantiles did.
    """

    def __init__(self, model: keras.Model, plan: CompilePlan, training: Rows) -> None:
        self.model, self.plan = model, plan
        self.blends = [one.members for one in plan.outputs if isinstance(one.members, MemberBlend)]
        self.sharpness = [copy_to_numpy(blend.log_sharpness) for blend in self.blends]
        self.sample = training.take(slice(None, None, len(training) // MAX_VALIDATED_ROWS + 1))
        self.coverages = [found for _, found in _coverages(model, plan, self.sample)]

    def restore(self) -> None:
        """Calibrates the model, now that it has been trained again."""
        for blend, value in zip(self.blends, self.sharpness, strict=True):
            blend.log_sharpness.assign(value)
        now = _coverages(self.model, self.plan, self.sample)
        for (readout, found), wanted in zip(now, self.coverages, strict=True):
            readout.calibrate(found, wanted)


def bound_members(plan: CompilePlan, training: Rows) -> None:
    """Gives each regression output's `MemberBlend` the range of its target."""
    for output, y in zip(plan.outputs, training.y, strict=True):
        is_plain = output.task == "regression" and output.target_form == "plain"
        if is_plain and isinstance(output.members, MemberBlend):
            output.members.cover_range(encode_target(output, y))


def blend_if_better(
    model: keras.Model, plan: CompilePlan, rows: Rows, batches: Batches, stopping: EarlyStopping
) -> dict[str, float]:
    """Fits the members' shares, if that betters the score. Returns the scores that changed."""
    blends = [one.members for one in plan.outputs if isinstance(one.members, MemberBlend)]
    if not blends or stopping.diverged_at is not None:
        return {}
    before = [layer.get_weights() for layer in blends]
    blend_members(model, plan, rows)
    scores = model.evaluate(batches.for_model(model), return_dict=True, verbose=0)
    logs = {f"val_{name}": score for name, score in scores.items()}
    stopping.add_alias(logs)
    if stopping.is_new_best(logs):
        return logs
    for layer, weights in zip(blends, before, strict=True):
        layer.set_weights(weights)
    return {}


def blend_members(model: keras.Model, plan: CompilePlan, validation: Rows) -> None:
    """Fits each output's `MemberBlend` to its loss."""
    for index, output in enumerate(plan.outputs):
        if not isinstance(layer := output.members, MemberBlend):
            continue
        values = len(validation) * layer.log_shares.shape[0] * output.units
        rows = validation.for_output(index).take(slice(None, None, values // _MAX_VALUES + 1))
        members = keras.ops.convert_to_numpy(layer.bound(values_reaching(model, rows.x, layer)))
        shares, sharpness = fit_blend(output, members, rows)
        layer.log_shares.assign(shares)
        layer.log_sharpness.assign(sharpness)


def calibrate_quantiles(model: keras.Model, plan: CompilePlan, validation: Rows) -> None:
    """Makes each quantile cover its share of the validation rows."""
    for readout, found in _coverages(model, plan, validation):
        readout.calibrate(found)


def _coverages(
    model: keras.Model, plan: CompilePlan, rows: Rows
) -> Iterator[tuple[Readout, np.ndarray]]:
    for index, output in enumerate(plan.outputs):
        if output.has_quantiles and (readout := output.readout):
            own = rows.for_output(index)
            quantiles = keras.ops.convert_to_numpy(readout(values_reaching(model, own.x, readout)))
            yield readout, shares_below(quantiles, readout.encode(own.y), own.weight)


def likelihood_unit(mean_loss: float) -> float:
    """A regression loss over twice its mean is about the negative log likelihood."""
    return 2 * abs(mean_loss) + 1e-12


def fit_blend(output: Output, members: np.ndarray, rows: Rows) -> list[np.ndarray]:
    """Returns a `MemberBlend`'s likeliest weights, under a prior: few rows move them little."""
    layer, y = output.members, encode_target(output, rows.y)
    score = mean_losses(make_loss(output, rows, is_alone=False), y, rows.weight)
    start = np.zeros(members.shape[1] + 1)
    nudges = np.vstack([start, np.eye(len(start)) * _NUDGE])

    def losses_around(values: np.ndarray) -> np.ndarray:
        trials = (values + nudges).astype(np.float32)
        return score(np.stack([layer.blend(members, *np.split(one, [-1])) for one in trials]))

    unit = likelihood_unit(losses_around(start)[0]) if layer.task == "regression" else 1.0

    def cost_and_slope(values: np.ndarray) -> tuple[float, np.ndarray]:
        trials = values + nudges
        prior = _WIDE_PRIOR * np.square(trials).sum(axis=1)
        prior += (_SHARPENING_PRIOR - _WIDE_PRIOR) * np.maximum(trials[:, -1], 0) ** 2
        costs = len(y) * losses_around(values) / unit + prior
        return costs[0], (costs[1:] - costs[0]) / _NUDGE

    found = minimize(
        cost_and_slope,
        start,
        jac=True,
        method="L-BFGS-B",
        bounds=[(-6, 6)] * (len(start) - 1) + [(-3, 1)],
        options={"maxiter": 15, "maxfun": 20},
    )
    return np.split(found.x if np.isfinite(found.fun) else start, [-1])
