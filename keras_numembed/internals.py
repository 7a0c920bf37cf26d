"""Every private name of Keras or keras-tuner that this package uses.

Each has its reason here, and a test in tests/test_internals.py that fails if the library moves it.
keras-tuner is optional, so it is imported only inside functions.
"""

import contextlib
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import keras
import numpy as np
from keras import ops
from keras.src.backend.common.masking import get_keras_mask

from keras_numembed.files import write_json

Tensor = Any

# --- Models and layers


class Source(NamedTuple):
    """The call that made a symbolic tensor."""

    operation: Any
    inputs: list[Tensor]
    output_index: int


def source_of(tensor: Tensor) -> Source:
    """Keras has no public way to walk back from an output."""
    operation, node, index = tensor._keras_history
    return Source(operation, operation._inbound_nodes[node].input_tensors, index)


def is_symbolic(tensor: Tensor) -> bool:
    """Tells whether `source_of` can walk back from a tensor."""
    return hasattr(tensor, "_keras_history")


def link_of_operation(operation: Any) -> str | None:
    """`keras.ops.sigmoid` and `softmax` show in a graph only as instances of private classes."""
    from keras.src.ops import nn

    return {nn.Sigmoid: "sigmoid", nn.Softmax: "softmax"}.get(type(operation))


def sublayers(layer: keras.layers.Layer) -> list[keras.layers.Layer]:
    """Returns the layer and all inside it. Keras lists in public only those of a model."""
    return list(layer._flatten_layers())


def mask_of(tensor: Tensor) -> Tensor | None:
    """Keras gives a mask only to a `call` that names it, which would change saved graphs."""
    return get_keras_mask(tensor)


@contextlib.contextmanager
def watching_stock_layers(
    layers: Sequence[keras.layers.Layer], watcher: Callable[[Any, Tensor], Tensor]
) -> Iterator[None]:
    """Shadows `call` for a moment, on layers whose class is Keras's and not ours to extend.

    Inside a subclassed model, nothing else shows a `Normalization`'s input and its mask.
    """
    for layer in layers:
        vars(layer)["call"] = lambda inputs, *_, layer=layer, **__: watcher(layer, inputs)
    try:
        yield
    finally:
        for layer in layers:
            vars(layer).pop("call", None)


def compile_arguments(model: keras.Model) -> dict[str, Any]:
    """Returns what `compile` was given. `get_compile_config` fails on a metric with no config."""
    return dict(model._compile_config.config)


def is_called_by_fit(evaluate_options: Mapping[str, Any]) -> bool:
    """`fit` validates by calling `evaluate`, on rows that have been encoded already."""
    return "_use_cached_eval_dataset" in evaluate_options


def repair_after_error(model: keras.Model) -> None:
    """Gives back every variable that an interrupted `fit` on JAX took out: zeros, if it is lost."""
    if keras.backend.backend() != "jax":
        return
    with contextlib.suppress(RuntimeError):  # The step that was cut short may have used them up.
        model.jax_state_sync()
    model._jax_state, model._jax_state_synced = None, True
    variables = [*model.variables, *model.metrics_variables, *model.optimizer.variables]
    lost = [one for one in variables if one._value is None or one._value.is_deleted()]
    for variable in lost:
        variable.assign(np.zeros(variable.shape, variable.dtype))


# --- Metrics


def direction_of_metric(metric: Any) -> str | None:
    """Returns "up" or "down" for those of Keras's metrics that know which way they improve."""
    return getattr(metric, "_direction", None)


def copy_direction(source: keras.metrics.Metric, wrapper: keras.metrics.Metric) -> None:
    """Keras's own callbacks read it too."""
    wrapper._direction = direction_of_metric(source)


def takes_logits(metric: keras.metrics.Metric) -> bool:
    """`AUC` leaves `from_logits` out of its config."""
    return bool(getattr(metric, "_from_logits", False) or metric.get_config().get("from_logits"))


# --- Optimizers. Keras spells out some twenty operations for each variable's Adam step. On
# TensorFlow and PyTorch each is traced, dispatched and passed over memory by itself, which is a
# large part of a small model's step. XLA fuses them.

_LATE_STEP = 1e9  # By then, PyTorch's own correction for bias is none.


def can_fuse(optimizer: Any) -> bool:
    """Tells whether `step_adam` does what this Adam or AdamW would."""
    if keras.backend.backend() == "tensorflow":
        is_local = optimizer._distribution_strategy.num_replicas_in_sync == 1
    else:
        is_local = keras.backend.backend() == "torch" and keras.distribution.distribution() is None
    weights = optimizer._trainable_variables
    is_plain = all(one.dtype == "float32" and _is_in_row_order(one.value) for one in weights)
    return is_local and is_plain and not optimizer.amsgrad


def _is_in_row_order(value: Tensor) -> bool:
    """PyTorch's kernel takes that for granted, but an orthogonal initial kernel is transposed."""
    return keras.backend.backend() != "torch" or value.is_contiguous()


class FusedSteps:
    """A base for Adam and AdamW, which comes before them."""

    def _backend_update_step(self, gradients: Any, variables: Any, learning_rate: Tensor) -> None:
        if can_fuse(self):
            step_adam(self, gradients, variables, learning_rate)
        else:
            super()._backend_update_step(gradients, variables, learning_rate)  # type: ignore[misc]


class SelfAveragingOptimizer(keras.optimizers.Optimizer):
    """A base for an optimizer whose `update_step` also decays and averages the weights."""

    _model_variables_moving_average = ()  # `SwapEMAWeights` then swaps nothing, and does not raise.

    def _plan_step(self, learning_rate: Tensor) -> Any:
        """Returns what `update_step` gets in place of the rate. It runs once for all variables."""
        raise NotImplementedError

    def _position_of(self, variable: Any) -> int:
        """Returns the variable's place in the list that `build` got."""
        return self._get_variable_index(variable)

    def _decays(self, variable: Any) -> bool:
        """Tells whether `exclude_from_weight_decay` has left this variable in."""
        return self._use_weight_decay(variable)

    def _apply_weight_decay(self, variables: Any) -> None:
        pass

    def _backend_update_step(self, gradients: Any, variables: Any, learning_rate: Tensor) -> None:
        super()._backend_update_step(gradients, variables, self._plan_step(learning_rate))


def step_adam(
    optimizer: Any, gradients: Sequence[Tensor], variables: Sequence[Any], rate: Tensor
) -> None:
    """Updates the variables and their moments, by the backend's own kernel."""
    first, second, count = optimizer.beta_1, optimizer.beta_2, optimizer.iterations + 1
    count = ops.cast(count, "float32")
    rate = ops.cast(rate, "float32") * ops.sqrt(1 - second**count) / (1 - first**count)
    places = [optimizer._get_variable_index(variable) for variable in variables]
    values, means, squares = (
        [group[place].value for place in places]
        for group in (optimizer._trainable_variables, optimizer._momentums, optimizer._velocities)
    )
    if keras.backend.backend() == "tensorflow":
        import tensorflow as tf

        names = ("beta1", "beta2", "epsilon", "beta1_power", "beta2_power")
        scalars = map(ops.convert_to_tensor, (first, second, optimizer.epsilon, 0.0, 0.0))
        shared = dict(zip(names, scalars, strict=True), lr=rate)
        for value, mean, square, gradient in zip(values, means, squares, gradients, strict=True):
            state = {"var": value.handle, "m": mean.handle, "v": square.handle}
            tf.raw_ops.ResourceApplyAdam(**state, **shared, grad=tf.convert_to_tensor(gradient))
        return
    import torch

    torch._fused_adam_(
        values,
        [gradient.contiguous() for gradient in gradients],
        means,
        squares,
        [],
        [torch.full_like(rate, _LATE_STEP)] * len(values),
        lr=rate,
        beta1=first,
        beta2=second,
        weight_decay=0.0,
        eps=optimizer.epsilon,
        amsgrad=False,
        maximize=False,
    )


# --- keras-tuner, which `requirements.txt` holds to 1.4 for the sake of these.


def tuner_parts() -> tuple[Any, Any, Any]:
    """Returns `SaveBestEpoch`, `TunerCallback` and `Parent`, which keras-tuner does not export."""
    from keras_tuner.src.engine import conditions, tuner_utils

    return tuner_utils.SaveBestEpoch, tuner_utils.TunerCallback, conditions.Parent


def save_checkpoint(saver: Any) -> None:
    """A `SaveBestEpoch` would save during training, and so miss what `train` does at its end."""
    saver._save_model()


def scoped_name(hp: Any, name: str) -> str:
    """Returns a hyperparameter's name under the user's `name_scope`."""
    return hp._get_name(name)


def open_conditions(hp: Any) -> list[Any]:
    """Returns the conditions of the user's `conditional_scope`, which ours must join."""
    return list(hp._conditions)


class TunerInternals:
    """A base for a `keras_tuner.Tuner`, which comes before that class."""

    oracle: Any
    reload: Callable[[], None]

    def _populate_initial_space(self) -> None:
        # keras-tuner comes here whenever this tuner's own file is absent, even if trials are not.
        self.reload()

    def _declare_space(self) -> None:
        """Builds the hypermodel until it has shown every hyperparameter."""
        super()._populate_initial_space()  # type: ignore[misc]


def is_worker(tuner: Any) -> bool:
    """Tells whether this process runs trials for a chief."""
    return tuner._is_worker()


def checkpoint_path(tuner: Any, trial_id: str) -> Path:
    """Returns where a trial's weights are."""
    return Path(tuner._get_checkpoint_fname(trial_id))


class AtomicOracleFiles:
    """A base for an oracle. keras-tuner writes these in place, so a kill can leave one empty."""

    def save(self: Any) -> None:
        """Writes the oracle's state, whole or not at all."""
        write_json(self._get_oracle_fname(), self.get_state())

    def _save_trial(self: Any, trial: Any) -> None:
        write_json(Path(self._get_trial_dir(trial.trial_id), "trial.json"), trial.get_state())


class OracleState:
    """What an oracle keeps to itself, and resuming a damaged folder must put right."""

    def __init__(self, oracle: Any) -> None:
        self.oracle = oracle

    @property
    def queue(self) -> list[str]:
        """The trials to run again. The last goes first."""
        return self.oracle._retry_queue

    @property
    def has_brackets(self) -> bool:
        """Whether it is Hyperband's, which hands out its places in advance."""
        return hasattr(self.oracle, "_brackets")

    def restart_sampling(self, offset: int) -> None:
        """Makes random sampling go on from the oracle's seed plus `offset`."""
        self.oracle._seed_state = self.oracle.seed + offset

    def has_tried(self, values: Mapping[str, Any]) -> bool:
        """Tells whether a trial has had these values."""
        return self.oracle._duplicate(values)

    def remember(self, trial: Any) -> None:
        """Counts a trial's values as tried."""
        self.oracle._record_values(trial)

    def forget(self, trial_id: str) -> None:
        """Counts a trial's values as not tried."""
        self.oracle._tried_so_far.discard(self.oracle._id_to_hash.pop(trial_id, None))
