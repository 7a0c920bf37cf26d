"""Adam's step and the weights' moving average, in few operations.

Keras spells out some twenty for each variable. On TensorFlow and PyTorch each is traced, dispatched
and passed over memory by itself, which is a large part of a small model's step. XLA fuses them.
"""

import contextlib
import functools
from collections.abc import Iterator, Sequence
from typing import Any

import keras
from keras import ops

Tensor = Any

_LATE_STEP = 1e9  # By then, PyTorch's own correction for bias is none.


def can_fuse(optimizer: Any) -> bool:
    """Tells whether `step_adam` and `update_average` do what this Adam or AdamW would."""
    if keras.backend.backend() == "tensorflow":
        is_local = optimizer._distribution_strategy.num_replicas_in_sync == 1
    else:
        is_local = keras.backend.backend() == "torch" and keras.distribution.distribution() is None
    weights = optimizer._trainable_variables
    return is_local and not optimizer.amsgrad and all(one.dtype == "float32" for one in weights)


@contextlib.contextmanager
def fused_steps(optimizer: Any) -> Iterator[None]:
    """Speeds up a built Adam or AdamW for a while. It stays Keras's own, as a saved file shows."""
    optimizer = getattr(optimizer, "inner_optimizer", optimizer)
    kind, methods = type(optimizer), dict[str, Any]()
    is_adam = kind.__module__.startswith("keras.") and kind.__name__ in ("Adam", "AdamW")
    if is_adam and optimizer.built and can_fuse(optimizer):
        methods["_backend_update_step"] = functools.partial(step_adam, optimizer)
        methods["_update_model_variables_moving_average"] = functools.partial(
            update_average, optimizer
        )
    vars(optimizer).update(methods)
    try:
        yield
    finally:
        for name in methods:
            del vars(optimizer)[name]


class FusedAdamW(keras.optimizers.AdamW):
    """AdamW with the fused steps, whose subclass may step some variables in a way of its own."""

    def step_rate(self, learning_rate: Tensor) -> Tensor:
        """Returns the rate for this step."""
        return learning_rate

    def has_own_step(self, position: int) -> bool:
        """Tells whether `own_step` updates the variable at this position of `build`'s list."""
        return False

    def own_step(self, gradient: Tensor, variable: Any, slot: Any, rate: Tensor) -> None:
        """Updates a variable. `slot` is what holds its momentum."""
        raise NotImplementedError

    def update_step(self, gradient: Tensor, variable: Any, learning_rate: Tensor) -> None:
        position = self._get_variable_index(variable)
        if self.has_own_step(position):
            self.own_step(gradient, variable, self._momentums[position], learning_rate)
        else:
            super().update_step(gradient, variable, learning_rate)

    def _backend_update_step(self, gradients: Any, variables: Any, learning_rate: Tensor) -> None:
        rate = self.step_rate(learning_rate)
        if not can_fuse(self):
            super()._backend_update_step(gradients, variables, rate)
            return
        for_adam = []
        for gradient, variable in zip(gradients, variables, strict=True):
            if self.has_own_step(self._get_variable_index(variable)):
                self.update_step(gradient, variable, rate)
            else:
                for_adam.append((gradient, variable))
        if for_adam:
            step_adam(self, [pair[0] for pair in for_adam], [pair[1] for pair in for_adam], rate)

    def _update_model_variables_moving_average(self, variables: Any) -> None:
        if can_fuse(self):
            update_average(self, variables)
        else:
            super()._update_model_variables_moving_average(variables)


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


def update_average(optimizer: Any, variables: Sequence[Any]) -> None:
    """Moves each average towards its variable: all the way, in the first step."""
    share = ops.where(ops.equal(optimizer.iterations, 0), 1.0, 1 - optimizer.ema_momentum)
    for variable, average in zip(variables, optimizer._model_variables_moving_average, strict=True):
        if average is None:
            continue
        if keras.backend.backend() == "torch":
            average.value.data.lerp_(variable.value.data, share)
        else:
            average.value.assign_add((variable.value - average.value) * share, read_value=False)
