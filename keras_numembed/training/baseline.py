"""Whether a trained model predicts any better than a constant."""

import math

import keras
import numpy as np

from keras_numembed.backends import as_one_graph
from keras_numembed.binning.scaling import quantiles
from keras_numembed.data.rows import Rows
from keras_numembed.models.outputs import unpack
from keras_numembed.tabular.heads.output import Output
from keras_numembed.tabular.heads.readout import LEVELS
from keras_numembed.tabular.tracing import to_tensors
from keras_numembed.training.compile_plan import CompilePlan
from keras_numembed.training.targets import class_codes

_BATCH = 512
_MAX_ROWS = 32 * _BATCH
_CLEAR_GAIN = 4  # In standard errors. With it, no more rows need be looked at.
_MIN_SHARE, _SURE_SHARE = 0.01, 0.1  # Of the constant's loss.


def outputs_that_learned_nothing(
    model: keras.Model, plan: CompilePlan, training: Rows, judged: Rows
) -> list[Output]:
    """Compares each output with the best constant on the `judged` rows. Both sets are encoded."""
    losses = plan.losses()
    constants = {
        index: _best_constant(output, training.for_output(index))
        for index, output in enumerate(plan.outputs)
        if output.target_form != "unchecked" and np.ptp(training.y[index], axis=0).any()
    }
    order = np.random.default_rng(0).permutation(len(judged))[:_MAX_ROWS]
    forward = as_one_graph(lambda x: model(x, training=False))
    found: dict[int, list[np.ndarray]] = {index: [] for index in constants}
    for start in range(0, max(len(order) - _BATCH + 1, 1), _BATCH):
        if not found:
            break
        batch = judged.take(order[start : start + _BATCH])
        predicted = unpack(plan.outputs, forward(to_tensors(batch.x)))
        for index in list(found):
            output, rows = plan.outputs[index], batch.for_output(index)
            pair = _losses_by_row(output, losses[index], rows, predicted[index], constants[index])
            found[index].append(pair)
            share, errors = _gain(np.hstack(found[index]))
            if pair.shape[1] != len(batch) or (errors > _CLEAR_GAIN and share > 2 * _MIN_SHARE):
                del found[index]
    gains = {index: _gain(np.hstack(pairs)) for index, pairs in found.items()}
    return [
        plan.outputs[index]
        for index, (share, errors) in gains.items()
        if share < _MIN_SHARE or (share < _SURE_SHARE and errors < 1)
    ]


def _best_constant(output: Output, rows: Rows) -> np.ndarray:
    y = rows.y
    if output.task == "multiclass":
        y = np.eye(output.units)[class_codes(y)]
    if output.has_quantiles:
        return quantiles(y[:, 0], rows.weight, LEVELS)
    if output.loss == "absolute_error":
        return np.concatenate([quantiles(column, rows.weight, [0.5]) for column in y.T])
    mean = np.average(y.astype(np.float64), axis=0, weights=rows.weight)
    if not output.gives_logits:
        return mean
    mean = mean.clip(1e-7, 1 - 1e-7)
    return np.log(mean if output.task == "multiclass" else mean / (1 - mean))


def _losses_by_row(
    output: Output, loss: object, rows: Rows, predicted: object, constant: np.ndarray
) -> np.ndarray:
    """Returns (2, rows): the model's weighted losses and the constant's, above a perfect one's."""
    function = loss.call if isinstance(loss, keras.losses.Loss) else keras.losses.get(loss)
    y = keras.ops.convert_to_tensor(rows.y.astype(np.float32))

    def score(values: object) -> np.ndarray:
        values = keras.ops.cast(keras.ops.convert_to_tensor(values), "float32")
        found = np.atleast_1d(keras.ops.convert_to_numpy(function(y, values))).astype(np.float64)
        return found.reshape(len(found), -1).mean(axis=1)

    pair = np.stack([score(predicted), score(np.tile(np.float32(constant), (len(rows), 1)))])
    if output.task == "regression" and not output.has_quantiles:
        pair -= score(rows.y)  # Keras's Poisson loss, for one, is not 0 at best.
    is_by_row = pair.shape[1] == len(rows)  # A user's loss may give only the batch's.
    return pair * rows.weight if is_by_row and rows.weight is not None else pair


def _gain(pair: np.ndarray) -> tuple[float, float]:
    """Returns the model's gain, as a share of the constant's loss and in standard errors."""
    gains, total = pair[1] - pair[0], pair[1].mean()
    if not total > 0:
        return math.nan, math.nan
    return gains.mean() / total, gains.mean() * math.sqrt(len(gains)) / (gains.std() + 1e-300)
