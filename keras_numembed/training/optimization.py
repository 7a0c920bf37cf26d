"""The paper's optimizer, or the user's."""

from collections.abc import Sequence
from typing import Any

import keras

from keras_numembed.arguments import check_float, check_rate
from keras_numembed.data.diagnostics import warn

_EPSILON, _LEARNING_RATE = 1e-8, 1e-3


def make_optimizer(
    model: keras.Model,
    optimizer: Any = None,
    *,
    learning_rate: Any = None,
    weight_decay: float = 0.0,
    global_clipnorm: float | None = None,
    ema_momentum: float | None = None,
) -> keras.optimizers.Optimizer:
    """Returns the optimizer that was given or named, or else AdamW with the paper's epsilon."""
    options: dict[str, Any] = {}
    if isinstance(learning_rate, keras.optimizers.schedules.LearningRateSchedule):
        options["learning_rate"] = learning_rate
    elif learning_rate is not None:
        options["learning_rate"] = check_float("learning_rate", learning_rate)
    if check_float("weight_decay", weight_decay, allow_zero=True):
        options["weight_decay"] = float(weight_decay)
    if global_clipnorm is not None:
        options["global_clipnorm"] = check_float("global_clipnorm", global_clipnorm)
    if ema_momentum:
        options["ema_momentum"] = check_rate("ema_momentum", ema_momentum)
    if isinstance(optimizer, keras.optimizers.Optimizer):
        if options:
            raise ValueError(f"Set {list(options)} on the `optimizer` itself, or pass its name.")
        return optimizer
    options["use_ema"] = bool(ema_momentum)
    if optimizer is None:  # Adam is AdamW without decay, and has less to compute.
        kind = keras.optimizers.AdamW if weight_decay else keras.optimizers.Adam
        made = kind(**{"learning_rate": _LEARNING_RATE, "epsilon": _EPSILON, **options})
    elif isinstance(optimizer, str | dict):
        template = keras.optimizers.get(optimizer)
        made = type(template).from_config({**template.get_config(), **options})
    else:
        raise ValueError(
            f"`optimizer` must be a Keras optimizer or its name. Received: {optimizer!r}"
        )
    if weight_decay:
        decay_only_kernels(made, model.trainable_weights)
    return made


def is_kernel(variable: keras.Variable) -> bool:
    """Tells a kernel from biases, norms, frequencies and the like."""
    return variable.name.endswith("kernel")


def decay_only_kernels(
    optimizer: keras.optimizers.Optimizer, variables: Sequence[keras.Variable]
) -> None:
    """Exempts all but the kernels from weight decay."""
    optimizer.exclude_from_weight_decay(var_list=[one for one in variables if not is_kernel(one)])
    if not any(map(is_kernel, variables)):  # On PyTorch, Keras cannot decay an empty list.
        optimizer.weight_decay = None


def warn_of_dropped_optimizer(model: keras.Model) -> None:
    """Warns if the user compiled the model with anything but a plain Adam."""
    optimizer = model.optimizer if model.compiled else None
    optimizer = getattr(optimizer, "inner_optimizer", optimizer)
    if optimizer is None or getattr(optimizer, "epsilon", 1) <= _EPSILON:
        return
    config, plain = optimizer.get_config(), keras.optimizers.Adam().get_config()
    if {**config, "name": ""} != {**plain, "name": ""}:
        warn(
            f"`train` compiles the model again, and drops its {type(optimizer).__name__}. "
            "To keep it, pass it as `optimizer=`."
        )
