"""The base of layers whose state comes from data."""

import contextlib
from collections.abc import Iterator, Sequence
from contextvars import ContextVar
from typing import Any

import joblib
import keras
import numpy as np

from keras_numembed.backends import read_eagerly
from keras_numembed.data.diagnostics import (
    finite_range,
    warn_about_columns,
    warn_about_constants,
)
from keras_numembed.data.rows import Rows
from keras_numembed.data.sampling import collect_rows, limit_rows
from keras_numembed.data.streams import is_stream
from keras_numembed.layers.base.input_checks import warn_if_raw
from keras_numembed.layers.base.interception import watchable
from keras_numembed.layers.base.layer import FeatureLayer, Shape, Tensor
from keras_numembed.migrations.weights import upgrade_layer
from keras_numembed.progress import read_with_progress

_FOUND: ContextVar[dict[Any, Any] | None] = ContextVar("found_states", default=None)


@contextlib.contextmanager
def reusing_states(found: dict[Any, Any]) -> Iterator[None]:
    """Within this, a state is computed once for the same options and rows, and kept in `found`."""
    token = _FOUND.set(found)
    try:
        yield
    finally:
        _FOUND.reset(token)


def read_arguments(
    x: Any, y: Any, weight: Any, steps: int | None, verbose: int, max_samples: int | None = None
) -> Rows:
    """Reads the arguments of a layer's `adapt`: arrays, or a stream in one pass."""
    if is_stream(x, y):
        x = read_with_progress(x, steps, verbose)
    return collect_rows(x, y, weight, steps=steps, max_samples=max_samples)


class AdaptiveLayer(FeatureLayer):
    """A layer with an `adapt` method.

    The state lives in non-trainable weights whose shapes do not depend on the data, so it
    survives every way of saving, and compiled functions see a later `adapt`. It is NaN until
    then. Subclasses add it with `_add_state` and define `_compute_state`.
    """

    max_samples: int | None = None
    _part_of: str | None = None
    """The class of the table layer that holds this one, if any does."""
    _columns_for_state: Sequence[int] | None = None
    """If the state needs only some columns, which. `_compute_state` then gets only those."""
    _state_names: tuple[str, ...] = ()

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        # On JAX, an error raised while `predict` is traced leaves the model without weights.
        # While a child is unbuilt, Keras first makes a harmless checking pass, where `call`
        # can raise safely. This weightless child stays unbuilt until the state is seen.
        self._adapted_check = keras.layers.Identity(name="adapted_check")
        self._adapted_check.built = False

    @property
    def _uses_target(self) -> bool:
        """Whether the state depends on y."""
        return False

    @property
    def _is_fixed(self) -> bool:
        """Whether the state was given to the constructor."""
        return False

    def _state_options(self) -> Any:
        """Returns all but the rows that decides the state, if that is worth reusing."""
        return None

    def _compute_state(self, rows: Rows, task: str | None) -> list[np.ndarray]:
        """Returns the value of each state weight, in the order in which they were added."""
        raise NotImplementedError

    def _add_state(
        self, name: str, shape: Shape, value: Any = np.nan, dtype: str = "float32"
    ) -> keras.Variable:
        """Adds a weight for `adapt` to fill. No dtype policy rounds it."""
        initial = np.broadcast_to(value, shape).astype(dtype)  # type: ignore[arg-type]
        state = self.add_weight(
            name=name,
            shape=shape,
            initializer=lambda shape, dtype: keras.ops.convert_to_tensor(initial),
            trainable=False,
            dtype=dtype,
            autocast=False,
        )
        self._state_names = (*self._state_names, name)
        return state

    @property
    def _state(self) -> list[keras.Variable]:
        """The weights that `adapt` fills."""
        return [weight for weight in self.non_trainable_weights if weight.name in self._state_names]

    @property
    def is_adapted(self) -> bool:
        """Whether the layer has its state, from `adapt`, loaded weights or its constructor."""
        if self._is_fixed or not self.built:
            return self._is_fixed
        state = read_eagerly(self._state[0])
        return state is not None and not np.isnan(state).any()

    def adapt(
        self,
        x: Any,
        y: Any = None,
        *,
        sample_weight: Any = None,
        steps: int | None = None,
        verbose: int = 1,
    ) -> None:
        """Sets the layer's state from training rows, replacing any earlier state.

        Args:
            x: An array, tensor, nested list or DataFrame of shape (..., features), or a
                dataset or iterable of x, (x, y) or (x, y, weight) batches.
            y: The target. Only tree bins use it.
            sample_weight: One weight a row.
            steps: The most batches to read from a dataset. An endless one needs it.
            verbose: Whether a dataset gets a progress bar.
        """
        if self._is_fixed and is_stream(x, y):
            return  # `FeatureSpace` adapts every layer that it holds.
        rows = self._read(x, y, sample_weight, steps, verbose)
        self._adapt_rows(rows)
        warn_about_columns(
            ~np.isfinite(rows.x).all(axis=0),
            rows.names,
            f"have missing or infinite values. `{self.name}` adapts on the others and passes "
            "NaN on; `NumericalEmbedding` learns an embedding for it",
        )

    def _read(self, x: Any, y: Any, sample_weight: Any, steps: int | None, verbose: int) -> Rows:
        """Reads the arguments of `adapt`, and warns of constant columns and raw values."""
        y = y if self._uses_target or is_stream(x, y) else None
        rows = read_arguments(x, y, sample_weight, steps, verbose, self.max_samples)
        warn_about_constants(np.greater_equal(*finite_range(rows.x)), rows.names)
        warn_if_raw(self, rows.x)
        return rows

    def _adapt_rows(self, rows: Rows, task: str | None = None) -> None:
        """Adapts on rows already read. A refusal leaves the layer as it was."""
        if self._is_fixed:
            raise ValueError(f"`{self.name}` was given `bin_edges`, which `adapt` cannot change.")
        count = rows.x.shape[1]
        self._check_columns(count)
        rows, found = limit_rows(rows, self.max_samples), _FOUND.get()
        if found is None or self._state_options() is None:
            values = self._compute_state(rows, task)
        else:
            key = (
                type(self),
                joblib.hash((self._state_options(), task, rows.x, rows.y, rows.weight)),
            )
            values = found[key] = found.get(key) or self._compute_state(rows, task)
        if not self.built:
            self.build((None, count))
        self._set_state(values)

    def _set_state(self, values: list[np.ndarray]) -> None:
        """Writes the state weights."""
        for weight, value in zip(self._state, values, strict=True):
            weight.assign(value.astype(weight.dtype))
        self._adapted_check.built = self.is_adapted

    def load_own_variables(self, store: Any) -> None:
        super().load_own_variables(upgrade_layer(store, self))
        self._adapted_check.built = self.is_adapted

    @watchable
    def call(self, inputs: Tensor) -> Tensor:
        self._check_state()
        return super().call(inputs)

    def _check_state(self) -> None:
        """Raises, from within `call`, unless the layer has its state."""
        # `set_weights` fills the state unannounced, so ask the weight itself.
        if not self._adapted_check.built and read_eagerly(self._state[0]) is not None:
            self._require_adapted()
            self._adapted_check.built = True

    def _require_adapted(self) -> None:
        """Raises unless the layer has its state."""
        if self.is_adapted:
            return
        if self._part_of:
            raise ValueError(
                f"`{self._part_of}` is not adapted. Call `keras_numembed.adapt(model, x, y)` "
                "first, or `fit` on `TableModel.wrap(model)`, which does that too. A frozen layer "
                "needs `layer.adapt(x, y)`."
            )
        raise ValueError(
            f"`{self.name}` is not adapted. Call `adapt` first, on the training rows: "
            "`keras_numembed.adapt(model, x, y)` or, as a frozen layer needs, `layer.adapt(x, y)`."
        )
