"""The paper's optimizer, or the user's."""

from collections.abc import Sequence
from typing import Any

import keras

from keras_numembed.arguments import check_float, check_rate
from keras_numembed.internals import FusedSteps, sublayers
from keras_numembed.layers.base.layer import register
from keras_numembed.training.settings import Settings

OPTIMIZER_NAME = "keras_numembed_optimizer"
"""That of the optimizers which this package chooses, and may replace without a warning."""
_PAPERS_OPTIONS = {"learning_rate": 1e-3, "epsilon": 1e-8, "name": OPTIMIZER_NAME}


def is_kernel(variable: keras.Variable) -> bool:
    """Tells a kernel from biases, norms, frequencies and the like."""
    return variable.name.endswith("kernel")


class DecaysOnlyKernels(keras.optimizers.Optimizer):
    """Exempts all but the kernels from weight decay. It does so in `build`, so on loading too."""

    weight_decay: float | None
    _has_given_exemptions = False

    def exclude_from_weight_decay(self, var_list: Any = None, var_names: Any = None) -> None:
        """As in Keras. It replaces the rule that only kernels decay, and is not saved."""
        super().exclude_from_weight_decay(var_list, var_names)
        self._has_given_exemptions = True

    def build(self, variables: Sequence[keras.Variable]) -> None:
        if not self.built and not self._has_given_exemptions:
            super().exclude_from_weight_decay([one for one in variables if not is_kernel(one)])
            if not any(map(is_kernel, variables)):  # On PyTorch, Keras cannot decay an empty list.
                self.weight_decay = None
        super().build(variables)


def _with_the_rule(name: str) -> type:
    bases = DecaysOnlyKernels, getattr(keras.optimizers, name)
    fused = (FusedSteps,) if name in ("Adam", "AdamW") else ()
    return register(type(name, (*fused, *bases), {"__module__": __name__}))


_NAMES = "Adadelta Adafactor Adagrad Adam AdamW Adamax Ftrl Lamb Lion Nadam RMSprop SGD"
_DECAYING_KERNELS = {name: _with_the_rule(name) for name in _NAMES.split()}


def make_optimizer(model: keras.Model, settings: Settings) -> keras.optimizers.Optimizer:
    """Returns the optimizer that was given or named, or else AdamW with the paper's epsilon."""
    given, options = settings.optimizer, read_options(settings)
    if isinstance(given, keras.optimizers.Optimizer):
        if options:
            raise ValueError(f"Set {list(options)} on the `optimizer` itself, or pass its name.")
        return given
    if given is None:  # Adam is AdamW without decay, and has less to compute.
        kind = keras.optimizers.AdamW if settings.weight_decay else keras.optimizers.Adam
        config = _PAPERS_OPTIONS
    elif isinstance(given, str | dict):
        template = keras.optimizers.get(given)
        kind, config = type(template), template.get_config()
    else:
        raise ValueError(f"`optimizer` must be a Keras optimizer or its name. Received: {given!r}")
    if settings.weight_decay or kind.__name__ == "Adam":
        kind = _DECAYING_KERNELS.get(kind.__name__, kind)
    optimizer = kind.from_config({**config, **options})
    if settings.weight_decay and not isinstance(optimizer, DecaysOnlyKernels):
        optimizer.exclude_from_weight_decay(
            [w for w in model.trainable_weights if not is_kernel(w)]
        )
    return optimizer


def inner_optimizer(optimizer: Any) -> Any:
    """Returns the optimizer without any loss scaling around it."""
    is_wrapped = isinstance(optimizer, keras.optimizers.LossScaleOptimizer)
    return optimizer.inner_optimizer if is_wrapped else optimizer


def with_loss_scaling(optimizer: Any, model: keras.Model) -> keras.optimizers.Optimizer:
    """Keras looks only at the model's own dtype policy, which a saved file does not keep."""
    has_half = any(layer.dtype_policy.name == "mixed_float16" for layer in sublayers(model))
    if has_half and optimizer is inner_optimizer(optimizer):
        return keras.optimizers.LossScaleOptimizer(optimizer, name="loss_scale_optimizer")
    return optimizer


def read_options(settings: Settings) -> dict[str, Any]:
    """Returns the optimizer's arguments that the settings give."""
    options: dict[str, Any] = {}
    if isinstance(settings.learning_rate, keras.optimizers.schedules.LearningRateSchedule):
        options["learning_rate"] = settings.learning_rate
    elif settings.learning_rate is not None:
        options["learning_rate"] = check_float("learning_rate", settings.learning_rate)
    if check_float("weight_decay", settings.weight_decay, allow_zero=True):
        options["weight_decay"] = float(settings.weight_decay)
    if settings.global_clipnorm is not None:
        options["global_clipnorm"] = check_float("global_clipnorm", settings.global_clipnorm)
    if settings.ema_momentum:
        options["ema_momentum"] = check_rate("ema_momentum", settings.ema_momentum)
        options["use_ema"] = True
    return options
