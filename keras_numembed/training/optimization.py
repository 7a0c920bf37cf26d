"""The paper's optimizer, and compiling a model with it."""

from collections.abc import Sequence
from typing import Any

import keras

from keras_numembed.arguments import check_float
from keras_numembed.training.problem import Problem, Split


def make_optimizer(learning_rate: Any, weight_decay: float) -> keras.optimizers.Optimizer:
    """Returns AdamW with the paper's epsilon."""
    if not isinstance(learning_rate, keras.optimizers.schedules.LearningRateSchedule):
        learning_rate = check_float("learning_rate", learning_rate)
    if decay := check_float("weight_decay", weight_decay, allow_zero=True):
        return keras.optimizers.AdamW(learning_rate, decay, epsilon=1e-8)
    return keras.optimizers.Adam(learning_rate, epsilon=1e-8)  # The same, with less to compute.


def compile_model(
    model: keras.Model,
    problem: Problem,
    optimizer: keras.optimizers.Optimizer,
    metrics: Sequence[Any],
    training: Split | None = None,
    **options: Any,
) -> None:
    """Compiles with the problem's loss and score, and with decay on the kernels alone."""
    exempt = [weight for weight in model.trainable_weights if not weight.name.endswith("kernel")]
    optimizer.exclude_from_weight_decay(var_list=exempt)
    loss, score = problem.loss_and_score(training)
    model.compile(optimizer, loss, weighted_metrics=[score, *metrics], **options)
