"""What differs between TensorFlow, JAX and PyTorch, each with its reason."""

import contextlib
import re
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import keras
import numpy as np

_STEPS_PER_CALL, _BATCHES_AT_ONCE = 16, 3


def read_eagerly(variable: Any) -> np.ndarray | None:
    """Returns a variable's value even while a graph is traced, or None where it has none."""
    backend = keras.backend.backend()
    scope: Any = contextlib.nullcontext()
    if backend == "tensorflow":
        import tensorflow as tf

        scope = tf.init_scope()  # Steps out of the graph.
    with scope:
        value = variable.value
        if backend == "jax":
            import jax

            if isinstance(value, jax.core.Tracer):
                return None
        if backend == "torch" and value.is_meta:
            return None
        return np.asarray(keras.ops.convert_to_numpy(value))


def quick_compile_options(steps_per_epoch: int) -> dict[str, Any]:
    """Returns the `compile` arguments that train quickest on this backend."""
    # Keras's cost for each call is a large part of a small model's step. Grouping steps costs
    # another compilation, which a short epoch does not repay. JAX and PyTorch gain nothing.
    is_grouped = keras.backend.backend() == "tensorflow" and steps_per_epoch >= 2 * _STEPS_PER_CALL
    return {"steps_per_execution": _STEPS_PER_CALL if is_grouped else 1}


def without_autotune(batches: Any) -> Any:
    """Returns encoded batches for `fit`: on TensorFlow, as Keras's own dataset less autotuning.

    With it, about one epoch in four ends with a wait of up to a second, while no core works.
    """
    if batches is None or keras.backend.backend() != "tensorflow":
        return batches
    import tensorflow as tf
    from keras.src.trainers.data_adapters import get_data_adapter

    options = tf.data.Options()
    options.autotune.enabled = False
    dataset = get_data_adapter(batches).get_tf_dataset()
    dataset = dataset.apply(tf.data.experimental.assert_cardinality(len(batches)))
    dataset = dataset.with_options(options)
    dataset.is_encoded = True
    return dataset


def compile_forward(model: keras.Model) -> Callable[[Any], Any]:
    """Returns a functional model's forward pass, from arrays to arrays.

    On JAX, Keras's own takes the weights out of the model while it runs, so that a second thread
    or Ctrl-C destroys them.
    """
    backend, map_structure = keras.backend.backend(), keras.tree.map_structure
    if backend == "jax":
        import jax

        pure = jax.jit(lambda *args: model.stateless_call(*args, training=False)[0])
        groups = model.trainable_variables, model.non_trainable_variables

        def forward(x: Any) -> Any:
            return pure(*([one.value for one in group] for group in groups), x)
    elif backend == "tensorflow":
        import tensorflow as tf

        # A concrete function never retraces, and so never warns of it.
        graph = tf.function(lambda x: model(x, training=False), autograph=False)
        specs = map_structure(lambda one: tf.TensorSpec(one.shape, one.dtype), model.input)
        concrete = graph.get_concrete_function(specs)

        def forward(x: Any) -> Any:
            return concrete(map_structure(tf.convert_to_tensor, x))
    else:
        import torch

        def forward(x: Any) -> Any:
            with torch.no_grad():
                return model(map_structure(keras.ops.convert_to_tensor, x), training=False)

    return lambda x: map_structure(keras.ops.convert_to_numpy, forward(x))


def map_overlapping(function: Callable[[Any], Any], batches: Iterable[Any]) -> Iterator[Any]:
    """Maps in order. TensorFlow runs a few at once, since its many small operations idle cores."""
    if keras.backend.backend() != "tensorflow":
        yield from map(function, batches)
        return
    with ThreadPoolExecutor(_BATCHES_AT_ONCE) as pool:
        running: deque[Future[Any]] = deque()
        for batch in batches:
            running.append(pool.submit(function, batch))
            if len(running) > _BATCHES_AT_ONCE:
                yield running.popleft().result()
        yield from (future.result() for future in running)


def trace_only(function: Callable[[Any], Any], x: Any) -> None:
    """Calls a function for what it does in Python. JAX would compile each operation to run it."""
    if keras.backend.backend() == "jax":
        import jax

        jax.eval_shape(function, x)
    else:
        function(x)


def as_one_graph(function: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """On JAX, compiles a function that is run once or twice. Else each operation is compiled."""
    if keras.backend.backend() != "jax":
        return function
    import jax

    return jax.jit(function)


def build_before_fit(model: keras.Model, batch: Any, outputs: Any) -> None:
    """Makes the optimizer's and the metrics' variables, or TensorFlow traces the step twice.

    Given the symbolic `outputs`, Keras need not trace the whole model to learn their shapes.
    """
    if outputs is not None:
        rows = len(keras.tree.flatten(batch)[0])
        vars(model)["call"] = lambda *_, **__: keras.tree.map_structure(
            lambda one: keras.ops.zeros((rows, *one.shape[1:]), one.dtype), outputs
        )
    try:
        model._symbolic_build(data_batch=batch)
    finally:
        vars(model).pop("call", None)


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


def bound(x: Any, least: Any, most: Any) -> Any:
    """Holds x between two tensors, passing NaN on."""
    ops = keras.ops
    if keras.backend.backend() == "jax":  # A third quicker there, and slower on TensorFlow.
        return ops.where(x < least, least, ops.where(x > most, most, x))
    return ops.minimum(ops.maximum(x, least), most)


def has_slow_sine() -> bool:
    """Whether a polynomial beats `sin` and `cos`, as it does in XLA's loops on a CPU."""
    if keras.backend.backend() != "jax":
        return False
    import jax

    return jax.default_backend() == "cpu"


def count_replicas(model: keras.Model) -> int:
    """Returns the number of devices among which each batch is divided."""
    if keras.backend.backend() == "tensorflow":
        return model.distribute_strategy.num_replicas_in_sync
    distribution = keras.distribution.distribution()
    return 1 if distribution is None else distribution.device_mesh.devices.size


def device_scope(model: keras.Model) -> Any:
    """Returns the scope in which TensorFlow needs a model's optimizer and metrics to be made."""
    if keras.backend.backend() == "tensorflow":
        import tensorflow as tf

        if not tf.distribute.has_strategy():
            return model.distribute_strategy.scope()
    return contextlib.nullcontext()


@contextlib.contextmanager
def own_backend_generator(seed: int) -> Iterator[None]:
    """Seeds PyTorch's random state, from which `Dropout` draws there, and then puts it back."""
    if keras.backend.backend() != "torch":
        yield
        return
    import torch

    with torch.random.fork_rng(devices=range(torch.cuda.device_count())):
        torch.manual_seed(seed)
        yield


def release_compiled_functions() -> None:
    """Frees the code compiled for earlier models, which JAX would keep for good."""
    if keras.backend.backend() == "jax":
        import jax

        jax.clear_caches()


def is_out_of_memory(error: BaseException) -> bool:
    """Recognises each backend's way of saying that an allocation failed."""
    names = ("MemoryError", "OutOfMemoryError", "ResourceExhaustedError")
    text = str(error).lower()
    phrases = ("resource_exhausted", "out of memory", "can't allocate memory")
    return any(kind.__name__ in names for kind in type(error).__mro__) or any(
        phrase in text for phrase in phrases
    )


class _ScopeName(str):
    """An output's name, which prints in the letters that TensorFlow takes for a scope."""

    def __str__(self) -> str:
        return re.sub(
            r"[^\w.-]", lambda c: "_" if c[0].isascii() else f"u{ord(c[0]):x}", self, flags=re.ASCII
        )


def with_loggable_names(losses: Any) -> Any:
    """Keras names each output's loss after its key, and TensorFlow refuses a space or an accent."""
    if not isinstance(losses, dict):
        return losses
    return {_ScopeName("".join(name)): loss for name, loss in losses.items()}
