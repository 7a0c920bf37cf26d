"""What is fitted to the validation rows after the last step: members' shares, and quantiles."""

from typing import Any

import keras
import numpy as np
from scipy.optimize import minimize

from keras_numembed.data.rows import Rows
from keras_numembed.layers.tracing import values_reaching
from keras_numembed.models.outputs import call_of
from keras_numembed.models.table_model import TableModel
from keras_numembed.training.objective import Objective

_MAX_VALUES = 2_000_000
_SHARE_PRIOR, _SHARPNESS_PRIOR = (
    0.5,
    8.0,
)  # Normal priors on the logarithms, of deviation 1 and 1/4.


def bound_members(objective: Objective, training: Rows) -> None:
    """Gives each regression output's `MemberBlend` the range of its target."""
    for name, goal in objective.goals.items():
        if goal.end.blend is not None and goal.task == "regression" and goal.form == "plain":
            goal.end.blend.set_range(goal.encode(training.for_output(name).y, "y"))


def blend_members(model: keras.Model, objective: Objective, validation: Rows) -> None:
    """Fits each output's `MemberBlend` to its loss."""
    blends = {n: goal for n, goal in objective.goals.items() if goal.end.blend is not None}
    for name, goal in blends.items():
        layer, own = goal.end.blend, validation.for_output(name)
        count = layer.log_shares.shape[0]
        own = own.take(slice(None, None, len(own) * count * goal.units // _MAX_VALUES + 1))
        y = goal.encode(own.y, "validation y")
        loss = goal.make_loss(y if goal.kind else None, own.weight, is_alone=False)
        members = keras.ops.convert_to_numpy(layer.bound(_run_up_to(model, layer, own)))
        shares, sharpness = _fit(layer, members, y, own.weight, loss)
        layer.log_shares.assign(shares)
        layer.log_sharpness.assign(sharpness)


def calibrate_quantiles(model: keras.Model, objective: Objective, validation: Rows) -> None:
    """Makes each quantile cover its share of the validation rows."""
    for name, goal in objective.goals.items():
        if goal.end.has_quantiles and (readout := goal.end.readout):
            own = validation.for_output(name)
            outputs = keras.ops.convert_to_numpy(readout(_run_up_to(model, readout, own)))
            readout.calibrate(outputs, readout.encode(own.y), own.weight)


def _run_up_to(model: keras.Model, layer: Any, rows: Rows) -> np.ndarray:
    if layer not in model.layers or keras.backend.backend() != "jax":
        return values_reaching(model, rows.x, layer)
    part = TableModel(model.input, call_of(model, layer)[0])  # JAX compiles one graph sooner.
    return part.run_rows(rows)


def _fit(
    layer: Any, members: np.ndarray, y: np.ndarray, weight: Any, loss: Any
) -> list[np.ndarray]:
    """Returns the weights of greatest posterior probability. Few rows move them little."""
    weight = None if weight is None else (weight / weight.mean()).astype(np.float32)
    loss = keras.losses.get(loss)

    def mean_loss(values: np.ndarray) -> float:
        predictions = layer.blend(members, *np.split(values.astype(np.float32), [-1]))
        if isinstance(loss, keras.losses.Loss):
            return float(loss(y, predictions, weight))
        losses = keras.ops.convert_to_numpy(
            loss(*map(keras.ops.convert_to_tensor, (y, predictions)))
        )
        return float(np.average(losses.reshape(len(y), -1).mean(axis=1), weights=weight))

    start = np.zeros(members.shape[1] + 1)
    # A regression loss over twice its mean is about the negative log likelihood.
    unit = 2 * abs(mean_loss(start)) + 1e-12 if layer.task == "regression" else 1.0
    prior = np.append(np.full(len(start) - 1, _SHARE_PRIOR), _SHARPNESS_PRIOR)
    found = minimize(
        lambda values: len(y) * mean_loss(values) / unit + prior @ values**2,
        start,
        method="L-BFGS-B",
        bounds=[(-6, 6)] * (len(start) - 1) + [(-1, 1)],
        options={"eps": 0.01, "maxiter": 15, "maxfun": 15 * len(start)},  # The loss is float32.
    )
    return np.split(found.x if np.isfinite(found.fun) else start, [-1])
