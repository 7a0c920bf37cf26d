"""Adapts the layers inside a model or a layer, each on the values that reach it.

It finds those by running the whole while it watches the layers. Unlike a walk over the graph, this
also sees into nested models and users' own layers.
"""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import keras
import numpy as np
from keras import ops

from keras_numembed.backends import as_one_graph, copy_to_numpy, trace_only
from keras_numembed.binning.scaling import moments
from keras_numembed.data.rows import Rows, feature_rows, map_arrays
from keras_numembed.data.sampling import concatenate
from keras_numembed.internals import mask_of, sublayers, watching_stock_layers
from keras_numembed.layers.base.adaptive import AdaptiveLayer
from keras_numembed.layers.base.interception import watched_by
from keras_numembed.layers.base.layer import FeatureLayer, Tensor, pick_features
from keras_numembed.tabular.heads.target_layer import TargetLayer

_VALUES_PER_BATCH = 2**19
Layer: TypeAlias = keras.layers.Layer


class _Reached(Exception):
    """Ends a forward pass early."""


def adaptable_layers(root: Layer) -> list[Layer]:
    """Returns the layers whose state comes from data: ours, and Keras's `Normalization`."""

    def is_adaptable(layer: Layer) -> bool:
        if isinstance(layer, keras.layers.Normalization):  # An inverted one describes its output.
            return layer.input_mean is None and not layer.invert
        return isinstance(layer, AdaptiveLayer) and not layer._is_fixed

    return list(filter(is_adaptable, sublayers(root)))


def is_adapted(layer: Layer) -> bool:
    """Tells whether one of `adaptable_layers` has its state."""
    if isinstance(layer, AdaptiveLayer) or not layer.built:
        return layer.built and layer.is_adapted
    mean, variance = layer.get_weights()[:2]
    return bool(np.any(mean != 0) or np.any(variance != 1))


def adapt_in_turn(root: Layer, layers: Sequence[Layer], rows: Rows, task: str | None) -> None:
    """Adapts some of the layers inside a built `root`, whose input is `rows.x`."""
    at_ends = [one for one in adaptable_layers(root) if isinstance(one, TargetLayer)]
    skipped = [layer for layer in at_ends if layer not in layers and not layer.is_adapted]
    pending: list[Layer] = []  # One entry for each call, in the order in which they come.
    with _standing_in([*layers, *skipped], lambda layer, x: pending.append(layer)):
        trace_only(root, to_tensors(rows.take(slice(2)).x))
    while pending:
        layer = pending[0]
        if layer not in skipped:
            _adapt(layer, calls_of(root, rows, pending), rows, task)
        pending = [other for other in pending if other is not layer]


@contextlib.contextmanager
def shapes_only() -> Iterator[None]:
    """Within this, layers with state from data give zeros, and so need not be adapted."""

    def watch(layer: Layer, x: Tensor) -> Tensor | None:
        return zeros_for(layer, x) if isinstance(layer, AdaptiveLayer) else None

    with watched_by(watch):
        yield


def dry_run(root: Layer, inputs: Any) -> Any:
    """Builds `root`, adapted or not, and returns outputs that have the right shapes."""
    with shapes_only():
        return root(to_tensors(Rows(inputs).take(slice(2)).x))


def values_reaching(root: Layer, inputs: Any, layer: Layer, *, often: bool = False) -> np.ndarray:
    """Returns the input of a layer's first call. `often` spares compiling it anew each time."""
    return calls_of(root, Rows(inputs), [layer], often)[0][0]


def stays_finite(root: Layer, inputs: Any) -> bool:
    """Tells whether no NaN reaches an output, or a `BatchNormalization`, which would spread it."""
    seen: list[Tensor] = []

    def record(layer: Layer, x: Tensor) -> Tensor:
        seen.append(x)
        return x

    with watching_stock_layers(_batch_norms(root), record):
        outputs = keras.tree.flatten(root(to_tensors(inputs)))
    return all(ops.all(ops.isfinite(values)) for values in seen + outputs)


def to_tensors(inputs: Any) -> Any:
    """Converts a structure of arrays."""
    return map_arrays(ops.convert_to_tensor, inputs)


@contextlib.contextmanager
def unchanged_on_error(root: Layer) -> Iterator[None]:
    """Puts back every adapted state if the block raises."""
    saved = {id(layer): layer.get_weights() for layer in adaptable_layers(root) if layer.built}
    try:
        yield
    except BaseException:
        for layer in adaptable_layers(root):
            if id(layer) in saved:
                layer.set_weights(saved[id(layer)])
            if isinstance(layer, AdaptiveLayer) and layer.built:
                state = [ops.convert_to_numpy(weight) for weight in layer._state]
                layer._set_state(state if id(layer) in saved else [s * np.nan for s in state])
            elif layer.built:
                layer.finalize_state()
        raise


def calls_of(
    root: Layer, rows: Rows, pending: Sequence[Layer], often: bool = False
) -> list[tuple[Any, Any]]:
    """Returns the input and the mask of each call of `pending[0]`. None of `pending` is run."""
    target = pending[0]
    count = sum(layer is target for layer in pending)
    found: list[tuple[Tensor, Tensor]] = []

    # A layer of ours hands its parts a tensor of its own making, which has no mask.
    holders = (one for one in sublayers(root) if isinstance(one, FeatureLayer))
    holder = next((one for one in holders if target in sublayers(one)[1:]), None)
    holder_mask, columns = None, getattr(target, "_columns_for_state", None)

    def record(layer: Layer, x: Tensor) -> None:
        nonlocal holder_mask
        if layer is holder:
            holder_mask = mask_of(x)
        elif layer is target:
            mask = mask_of(x) if holder is None else holder_mask
            found.append((ops.cast(pick_features(x, columns) if columns else x, "float32"), mask))
            if len(found) == count:
                raise _Reached("")

    def reach(x: Any) -> list[tuple[Tensor, Tensor]]:
        found.clear()
        with contextlib.suppress(_Reached):
            root(x)
        return found[::-1]

    run = reach if often else as_one_graph(reach)
    width = sum(part[:1].size for part in keras.tree.flatten(rows.x))
    width = max(width, getattr(target, "num_features", 1))  # Embeddings in front of it widen a row.
    size = min(max(_VALUES_PER_BATCH // width, 256), 16_384)
    with _standing_in(pending, record, holder), _batch_norms_as_in_training(root):
        parts = (Rows(rows.x).take(slice(at, at + size)).x for at in range(0, len(rows), size))
        batches = [
            [map_arrays(ops.convert_to_numpy, call) for call in run(to_tensors(x))] for x in parts
        ]
    return [map_arrays(lambda *a: np.concatenate(a), *call) for call in zip(*batches, strict=True)]


def _adapt(layer: Layer, calls: list[tuple[Any, Any]], rows: Rows, task: str | None) -> None:
    is_ours, parts = isinstance(layer, AdaptiveLayer), []
    for x, mask in calls:
        weight = rows.weight
        if mask is not None and mask.shape == x.shape[:-1]:  # Padding is no data.
            own = 1.0 if weight is None else weight
            weight = mask * np.reshape(own, np.shape(own) + (1,) * (mask.ndim - np.ndim(own)))
        if not is_ours:
            kept = sorted(axis % x.ndim for axis in layer.axis or ())
            x = np.moveaxis(x, kept, range(-len(kept), 0))
            x = x.reshape(*x.shape[: x.ndim - len(kept)], -1)
        y = rows.y if is_ours and layer._uses_target else None
        part = feature_rows(Rows(x, y, weight, groups=rows.groups))
        parts.append(part if rows.weight is not None else replace(part, weight=None))
    joined = parts[0] if len(parts) == 1 else concatenate(parts)
    if is_ours:
        layer._adapt_rows(joined, task)
        return
    # Keras's own `Normalization.adapt` takes no weights, and one NaN spoils its result.
    mean, variance, *count = layer.get_weights()
    center, deviation = (value.reshape(mean.shape) for value in moments(joined.x, joined.weight))
    layer.set_weights([center, (deviation**2).astype(variance.dtype), *count])
    layer.finalize_state()


@contextlib.contextmanager
def _standing_in(
    layers: Sequence[Layer], record: Callable[[Layer, Tensor], None], holder: Layer | None = None
) -> Iterator[None]:
    """Within this, the layers record their input and give zeros. `holder` records, and runs."""

    def watch(layer: Layer, x: Tensor) -> Tensor | None:
        if layer is holder or layer in layers:
            record(layer, x)
        return zeros_for(layer, x) if layer in layers else None

    stock = [layer for layer in layers if isinstance(layer, keras.layers.Normalization)]
    with watched_by(watch), watching_stock_layers(stock, watch):
        yield


def _batch_norms_as_in_training(root: Layer) -> contextlib.AbstractContextManager[None]:
    """Outside training, a new `BatchNormalization` changes nothing. In `fit` it will normalise."""

    def normalize(layer: Layer, x: Tensor) -> Tensor:
        x, axis = ops.cast(x, "float32"), layer.axis % len(x.shape)
        mean, variance = ops.moments(x, [other for other in range(len(x.shape)) if other != axis])
        x = ops.batch_normalization(x, mean, variance, axis, layer.beta, layer.gamma, layer.epsilon)
        return ops.cast(x, layer.compute_dtype)

    new = [one for one in _batch_norms(root) if not copy_to_numpy(one.moving_mean).any()]
    return watching_stock_layers(new, normalize)


def _batch_norms(root: Layer) -> list[Layer]:
    """Returns those that normalise by the batch in training."""
    layers = (one for one in sublayers(root) if isinstance(one, keras.layers.BatchNormalization))
    return [one for one in layers if one.built and one.trainable]


def zeros_for(layer: Layer, x: Tensor) -> Tensor:
    """Returns what stands in for a layer's output."""
    dtype = layer._output_dtype if isinstance(layer, FeatureLayer) else layer.compute_dtype
    return ops.zeros((ops.shape(x)[0], *layer.compute_output_shape(tuple(x.shape))[1:]), dtype)
