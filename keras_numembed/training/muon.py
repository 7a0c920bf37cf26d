"""The recipe's optimizer."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import keras
import numpy as np
from keras import ops

from keras_numembed.arguments import check_count, check_float, check_rate
from keras_numembed.backends import to_dense
from keras_numembed.internals import SelfAveragingOptimizer
from keras_numembed.layers.base.layer import Tensor, register
from keras_numembed.migrations.weights import upgrade_muon
from keras_numembed.training.optimization import DecaysOnlyKernels, is_kernel

LEARNING_RATE = 0.012
WEIGHT_DECAY = 0.6
_WARMUP_STEPS = 24
_MATRIX_SCALE = 0.4
_STEPS_AT_FULL_RATE = 256
_RECENCY = 8  # A step counts in the average as its number to this power.
_MOMENTUM = 0.8
MIN_SIDE = 16  # A thinner matrix gains nothing from being orthogonalised.
_ITERATIONS = 3
_POLYNOMIAL = (3.4445, -4.7750, 2.0315)  # Jordan et al.'s: steepest at zero.
_WATCHED_ENTRIES = 64
_SMALL_CHANGE, _LARGE_CHANGE = 1e-5, 0.25  # As shares of the watched entries' norm.
_WITHOUT_EFFECT = ("use_ema", "ema_momentum", "ema_overwrite_frequency", "amsgrad")


class Step(NamedTuple):
    """The scalars of one step."""

    rate: Tensor
    adam_rate: Tensor
    """The rate, with Adam's correction for bias."""
    decay: Tensor
    """The share by which a kernel shrinks."""
    weight_in_average: Tensor
    memory: Tensor
    """0 if the optimizer's slots are from other weights, and else 1."""


@register
class Muon(DecaysOnlyKernels, SelfAveragingOptimizer):
    """Schedule-free Muon for the hidden matrices, and schedule-free AdamW for all else.

    It need not know how long the fit will be. One sequence of weights takes the steps, and the
    model holds a point near that sequence's average. So training can stop after any step, and the
    log, the callbacks and `predict` all see one model. Weights that you set are kept, and if they
    are far from the last ones, the optimizer starts afresh.

    Muon steps along the momentum with its singular values brought near 1. A hidden matrix is the
    kernel of a dense layer of at least 16 by 16 that is not a head. From step 256, the rate and
    the decay fall as the square root of the steps, which suits small batches as well as large ones.
    A step is one update of the weights, however many batches' gradients it accumulates.

    Args:
        total_steps: The batches in the whole fit, if known. It only shortens the warm-up of a
            very short one.
        learning_rate: The rate at its peak, or a Keras schedule. Callbacks may change it.
        weight_decay: It applies to kernels only. By default 0.6.
        warmup_steps: The steps over which the rate rises. By default 24.
        matrix_scale: The root mean square of a Muon step, over the rate. By default 0.4.
        beta_1: The average's share in the model's weights.
        beta_2, epsilon: As in `keras.optimizers.AdamW`. Keras's usual `epsilon` would swamp the
            gradients of a loss in small units.
        **kwargs: Those of any Keras optimizer, such as `clipnorm`. It has an average of its own,
            so those of Keras's moving average have no effect, and nor has `amsgrad`.

    Example:
        >>> model = keras.Sequential([keras.Input((20,)), kne.TabM(1)])
        >>> model.compile(Muon(), "mse")

    Reference:
        Jordan et al. (2024), Muon; Liu et al. (2025), Muon is Scalable for LLM Training;
        Defazio et al. (2024), The Road Less Scheduled.
    """

    def __init__(
        self,
        total_steps: int | None = None,
        learning_rate: Any = LEARNING_RATE,
        weight_decay: float | None = None,
        *,
        warmup_steps: int | None = None,
        matrix_scale: float | None = None,
        beta_1: float = 0.9,
        beta_2: float = 0.999,
        epsilon: float = 1e-15,
        **kwargs: Any,
    ) -> None:
        if not isinstance(learning_rate, keras.optimizers.schedules.LearningRateSchedule):
            learning_rate = check_float("learning_rate", learning_rate, allow_zero=True)
        weight_decay = WEIGHT_DECAY if weight_decay is None else weight_decay
        super().__init__(
            learning_rate=learning_rate,
            weight_decay=check_float("weight_decay", weight_decay, allow_zero=True),
            **{key: value for key, value in kwargs.items() if key not in _WITHOUT_EFFECT},
        )
        self.total_steps = None if total_steps is None else check_count("total_steps", total_steps)
        if warmup_steps is None:
            warmup_steps = _WARMUP_STEPS
            if self.total_steps is not None:
                updates = self.total_steps // (self.gradient_accumulation_steps or 1)
                warmup_steps = min(warmup_steps, max(updates // 8, 1))
        self.warmup_steps = check_count("warmup_steps", warmup_steps)
        matrix_scale = _MATRIX_SCALE if matrix_scale is None else matrix_scale
        self.matrix_scale = check_float("matrix_scale", matrix_scale)
        self.beta_1, self.beta_2 = check_rate("beta_1", beta_1), check_rate("beta_2", beta_2)
        self.epsilon = check_float("epsilon", epsilon)

    def build(self, variables: Sequence[keras.Variable]) -> None:
        if self.built:
            return
        super().build(variables)
        self._matrices = frozenset(self._find_matrices(variables))
        # A moment is a matrix's momentum, or else the mean square of the gradient. A lead is how
        # far the stepping weights are from their average: it starts at 0 whatever the weights are.
        self._moments = [self.add_variable_from_reference(one, "moment") for one in variables]
        self._leads = [self.add_variable_from_reference(one, "lead") for one in variables]

        scalar = {"shape": (), "dtype": "float32", "aggregation": "only_first_replica"}
        self._started_at = self.add_variable(name="started_at", **scalar)
        self._slots_cleared_at = self.add_variable(name="slots_cleared_at", **scalar)
        self._last_entries = self.add_variable(
            name="last_entries", **scalar | {"shape": (_WATCHED_ENTRIES,)}
        )
        # A function, since Keras would take a variable in an attribute for the optimizer's own.
        self._read_entries = _sampler(variables, self._matrices)

    def _find_matrices(self, variables: Sequence[keras.Variable]) -> list[int]:
        return find_hidden_matrices(variables)

    def apply(self, grads: Any, trainable_variables: Any = None) -> None:
        if not self.built and trainable_variables is not None:
            with keras.name_scope(self.name):
                self.build(list(trainable_variables))
        if self.built:
            self._notice_new_weights()
        super().apply(grads, trainable_variables)
        if self.built:
            self._last_entries.assign(self._read_entries())

    def _notice_new_weights(self) -> None:
        """Nothing tells an optimizer of `set_weights`, so it compares a few entries itself."""
        last, now = self._last_entries.value, ops.cast(self.iterations, "float32")
        change = ops.sqrt(ops.sum(ops.square(self._read_entries() - last)))
        size = ops.sqrt(ops.sum(ops.square(last)))
        for since, limit in (
            (self._slots_cleared_at, _SMALL_CHANGE),
            (self._started_at, _LARGE_CHANGE),
        ):
            since.assign(ops.where(change <= size * limit, since.value, now))

    def _plan_step(self, learning_rate: Tensor) -> Step:
        now = ops.cast(self.iterations, "float32") + 1
        number, remembered = now - self._started_at.value, now - self._slots_cleared_at.value
        fall = ops.sqrt(ops.minimum(_STEPS_AT_FULL_RATE / number, 1.0))
        rise = ops.minimum(number / self.warmup_steps, 1.0)
        rate = ops.cast(learning_rate, "float32") * rise * fall
        return Step(
            rate=rate,
            adam_rate=rate * ops.sqrt(1 - self.beta_2**remembered),
            decay=ops.minimum(rate * fall * (self.weight_decay or 0.0), 1.0),
            weight_in_average=(_RECENCY + 1) / (number + _RECENCY),
            memory=ops.cast(remembered > 1, "float32"),
        )

    def update_step(self, gradient: Tensor, variable: Any, step: Step) -> None:
        position = self._position_of(variable)
        moment_slot, lead_slot = self._moments[position], self._leads[position]
        gradient = to_dense(gradient)
        if moment_slot.dtype != "float32":
            step = Step(*(ops.cast(scalar, moment_slot.dtype) for scalar in step))

        if position in self._matrices:
            moment = moment_slot.value * (step.memory * _MOMENTUM) + gradient
            direction = ops.cast(orthogonalize(gradient + moment * _MOMENTUM), moment_slot.dtype)
            size = -self.matrix_scale * max(variable.shape[-2:]) ** 0.5
            move = direction * (step.rate * size)
        else:
            moment = moment_slot.value * (step.memory * self.beta_2)
            moment = moment + gradient * gradient * (1 - self.beta_2)
            move = gradient * -step.adam_rate / (moment**0.5 + self.epsilon)

        lead = lead_slot.value * step.memory
        if self.weight_decay and self._decays(variable):
            stepping_weights = ops.convert_to_tensor(variable) + lead * self.beta_1
            move = move - stepping_weights * step.decay
        lead = lead + move
        move_of_average = lead * step.weight_in_average
        self.assign_add(variable, move * (1 - self.beta_1) + move_of_average * self.beta_1)
        self.assign(lead_slot, lead - move_of_average)
        self.assign(moment_slot, moment)

    def _move_to_average(self, variables: Sequence[keras.Variable]) -> None:
        """Gives the model the average itself, without the noise of the last steps."""
        for variable in variables:
            lead = self._leads[self._position_of(variable)]
            average = ops.convert_to_tensor(variable) - lead.value * (1 - self.beta_1)
            variable.assign(variable.constraint(average) if variable.constraint else average)
            lead.assign(np.zeros(lead.shape, np.float32))

    def save_own_variables(self, store: Any) -> None:
        super().save_own_variables(store)
        store["format_version"] = 2

    def load_own_variables(self, store: Any) -> None:
        super().load_own_variables(
            upgrade_muon(store, self.variables, lambda: self._read_entries())
        )

    def get_config(self) -> dict[str, Any]:
        names = ("total_steps", "warmup_steps", "matrix_scale", "beta_1", "beta_2", "epsilon")
        return super().get_config() | {name: getattr(self, name) for name in names}


def _sampler(variables: Sequence[keras.Variable], matrices: frozenset[int]) -> Callable[[], Tensor]:
    """Returns a reader of evenly spaced entries of the largest hidden matrix, or else weight."""
    candidates = [variables[position] for position in sorted(matrices)] or variables
    if not candidates:
        return lambda: ops.zeros((_WATCHED_ENTRIES,), "float32")
    variable = max(candidates, key=lambda one: math.prod(one.shape))
    places = np.linspace(0, math.prod(variable.shape) - 1, _WATCHED_ENTRIES).astype("int32")
    return lambda: ops.cast(ops.take(ops.reshape(variable, (-1,)), places), "float32")


def find_hidden_matrices(variables: Sequence[keras.Variable]) -> list[int]:
    """Returns the positions of the dense kernels that are not heads.

    A model lists its variables from its inputs to its outputs. So its heads are the last kernels,
    back to the first whose output one of them could read.
    """
    kernels = [(i, v.shape) for i, v in enumerate(variables) if is_kernel(v) and len(v.shape) > 1]
    widths_read: set[int] = set()
    while kernels and kernels[-1][1][-1] not in widths_read:
        widths_read.add(kernels.pop()[1][-2])
    return [
        position
        for position, shape in kernels
        if len(shape) == 2 and min(shape) >= MIN_SIDE and variables[position].name == "kernel"
    ]


def orthogonalize(matrix: Tensor) -> Tensor:
    """Moves the singular values of each matrix towards 1, by Newton and Schulz's iteration."""
    is_tall = matrix.shape[-2] > matrix.shape[-1]
    each = {"axis": (-2, -1), "keepdims": True}
    x = ops.cast(_transposed(matrix) if is_tall else matrix, "float32")
    x = x / (ops.max(ops.abs(x), **each) + 1e-30)  # Its square must fit in float32, in any units.
    first, third, fifth = _POLYNOMIAL
    for iteration in range(_ITERATIONS):
        gram = ops.matmul(x, _transposed(x))
        if iteration == 0:  # This bounds the singular values more tightly than x's own norm does.
            inverse = ops.rsqrt(ops.sum(ops.square(gram), **each) + 1e-20)
            x = x * ops.sqrt(inverse)
            gram = gram * inverse
        x = x * first + ops.matmul(gram * third + ops.matmul(gram, gram) * fifth, x)
    return _transposed(x) if is_tall else x


def _transposed(matrix: Tensor) -> Tensor:
    return ops.transpose(matrix, (1, 0) if len(matrix.shape) == 2 else (0, 2, 1))
