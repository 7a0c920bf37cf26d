"""The paper's optimizer, and compiling a model with it."""

from collections.abc import Sequence
from typing import Any

import keras

from keras_numembed.arguments import check_float, check_rate
from keras_numembed.training.problem import Problem, Split


def make_optimizer(
    learning_rate: Any = 1e-3,
    weight_decay: float = 0.0,
    global_clipnorm: float | None = None,
    ema_momentum: float | None = None,
) -> keras.optimizers.Optimizer:
    """Returns AdamW with the paper's epsilon."""
    if not isinstance(learning_rate, keras.optimizers.schedules.LearningRateSchedule):
        learning_rate = check_float("learning_rate", learning_rate)
    options: dict[str, Any] = {"epsilon": 1e-8}
    if global_clipnorm is not None:
        options["global_clipnorm"] = check_float("global_clipnorm", global_clipnorm)
    if ema_momentum:
        options |= {"use_ema": True, "ema_momentum": check_rate("ema_momentum", ema_momentum)}
    if decay := check_float("weight_decay", weight_decay, allow_zero=True):
        return keras.optimizers.AdamW(learning_rate, decay, **options)
    return keras.optimizers.Adam(learning_rate, **options)  # The same, with less to compute.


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
