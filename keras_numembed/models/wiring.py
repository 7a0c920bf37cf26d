"""What a model's layers must know of each other, found by running the model on made-up values.

Unlike a walk over the graph, that also sees into subclassed models and users' own layers.
"""

import functools
import itertools
from collections.abc import Callable, Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from keras_numembed.backends import copy_to_numpy
from keras_numembed.data.rows import Rows, map_arrays
from keras_numembed.data.schema import with_classes_as_coded
from keras_numembed.internals import compile_arguments, sublayers
from keras_numembed.layers.base.adaptive import AdaptiveLayer
from keras_numembed.layers.base.interception import watched_by
from keras_numembed.layers.base.layer import Tensor
from keras_numembed.models.keras_losses import error_of
from keras_numembed.models.outputs import compiled_loss
from keras_numembed.tabular.heads.output import Output, link_of
from keras_numembed.tabular.table_features import TableFeatures
from keras_numembed.tabular.table_layer import TableLayer
from keras_numembed.tabular.tabm import TabM
from keras_numembed.tabular.target_scaling import TargetScaling
from keras_numembed.tabular.tracing import to_tensors, zeros_for

StandIn = Callable[[Any, Tensor], Tensor | None]
Marks = dict[TableFeatures, np.ndarray]
"""A number for each entry of a layer's vector: 1, -1, or 0 for one that is not marked."""

_CHECKED_ROWS = 1024
_PROBED_ROWS = 32
_RANDOM_WEIGHTS = 6
_MAX_COMMON_DEVIATION = 1e6  # Beyond it, an optimizer's squared gradients leave float32.


def layers_of(model: keras.Model, kind: Any) -> list[Any]:
    """Returns the model's layers of one class, at any depth."""
    return [layer for layer in sublayers(model) if isinstance(layer, kind)]


def check_table_inputs(model: keras.Model, rows: Rows, y: np.ndarray | None) -> None:
    """Raises unless the codes reach each table layer whole. Each also learns how y is coded."""
    layers = [one for one in layers_of(model, TableLayer) if one.code_columns or y is not None]
    if not layers:
        return
    chosen = slice(None, None, len(rows) // _CHECKED_ROWS + 1)
    x = Rows(rows.x).take(chosen).x

    def stand_in(layer: Any, x: Tensor) -> Tensor | None:
        return None if isinstance(layer, AdaptiveLayer) and layer.is_adapted else _zeros(layer, x)

    predicting, training = (_run(model, x, stand_in, training=mode)[0] for mode in (False, True))
    for layer in layers:
        if layer not in predicting:
            continue
        values, codes = predicting[layer], list(layer.code_columns)
        layer._check_codes(values)
        if not np.array_equal(values[..., codes], training[layer][..., codes], equal_nan=True):
            raise ValueError(
                f"In training, a layer in front of `{type(layer).__name__}` changes the category "
                "codes, so the categories would be lost. Put any noise or dropout after it."
            )
        if y is not None:  # All rows show more labels, if they reach the layer as they are.
            is_direct = isinstance(x, np.ndarray) and np.array_equal(x, values, equal_nan=True)
            pair = (rows.x, y) if is_direct else (values, y[chosen])
            layer.schema = with_classes_as_coded(layer.schema, *pair)


def connect_heads(model: keras.Model, rows: Rows, outputs: Sequence[Output]) -> list[str | None]:
    """Gives `TargetScaling` its default link, and returns the outputs' links.

    A graph shows both, so only a model with a subclassed part is run.
    """
    links = [output.link for output in outputs]
    undecided = [one for one in layers_of(model, TargetScaling) if one.link is None]
    heads = layers_of(model, TabM)
    is_hidden = len(outputs) == 1 and links[0] is None and not outputs[0].target_layers
    if not heads or not (undecided or is_hidden):
        return links
    given: list[tuple[TabM, np.ndarray]] = []

    def stand_in(layer: Any, x: Tensor) -> Tensor | None:
        if not isinstance(layer, TabM):
            return _zeros(layer, x)
        values = np.random.default_rng(len(given)).random((*x.shape[:-1], layer.units))
        given.append((layer, values.astype(np.float32)))
        return ops.convert_to_tensor(given[-1][1])

    def source_of(values: np.ndarray | None) -> TabM | None:
        same = (head for head, own in given if values is not None and _is_same(own, values))
        return next(same, None)

    inputs, results = _run(model, Rows(rows.x).take(slice(2)).x, stand_in)
    for layer in undecided:
        if (head := source_of(inputs.get(layer))) and head._is_linear:
            layer.link = "auto"
    if is_hidden and (head := source_of(results[0])):
        return [link_of(head.activation)]
    return links


def hide_fine_frequencies(model: keras.Model, rows: Rows, untrained: list[TableFeatures]) -> None:
    """Hides them from half of TabM's members, which then cannot memorise rows by them."""
    marks = {one: np.isin(range(one.width), one.layout.optional) for one in untrained}
    if any(map(np.any, marks.values())):
        for head, own in _marks_at_heads(model, rows, marks).items():
            if head.layout is None and head.trainable and head.num_members > 1:
                head.member_scaling.hide(np.flatnonzero(own))


def feature_widths_at_heads(model: keras.Model, rows: Rows) -> dict[TabM, tuple[int, ...]]:
    """Returns each feature's width, for each `TabM` that takes just a `TableFeatures`' vector."""
    marks = {}
    for layer in layers_of(model, TableFeatures):
        widths = layer._layout.feature_widths
        marks[layer] = np.resize([1, -1], len(widths)).repeat(widths)  # Neighbours differ.
    if not marks:
        return {}
    return {
        head: tuple(len(list(run)) for _, run in itertools.groupby(own))
        for head, own in _marks_at_heads(model, rows, marks).items()
        if own.all()
    }


def pass_on_rules(model: keras.Model, rows: Rows) -> None:
    """Tells each `TabM` of the monotone rules in front of it, and raises if they cannot hold."""
    layouts = {one: one.layout for one in layers_of(model, TableFeatures)}
    marks = {one: np.array(layout.signs) for one, layout in layouts.items() if layout.signs}
    if not marks:
        return
    changed = []
    for head, signs in _marks_at_heads(model, rows, marks).items():
        if not (head.layout and head.layout.signs) and tuple(signs) != head.signs:
            changed.append((head, head.signs, head.get_weights()))
            head._keep_order(signs)
            forget_compiled_functions(model)
    if _rises_for_any_weights(model, rows, marks):
        return
    for head, earlier, weights in changed:
        head._keep_order(earlier)
        head.set_weights(weights)
    raise ValueError(
        "The layers behind `TableFeatures` cannot keep its `monotonic_cst`. Its vector must go to "
        "a `TabM` as it is, or through dropout or a concatenation, and only a rising activation or "
        "`TargetScaling` may follow that. A softmax has no order."
    )


def choose_common_deviation(model: keras.Model) -> None:
    """Chooses one size for the gradients of all the target's columns, which the dtype can hold."""
    layers = [layer for layer in layers_of(model, TargetScaling) if layer.is_adapted]
    largest = max([1.0, *(float(copy_to_numpy(layer.deviation).max()) for layer in layers)])
    has_half = any(one.dtype_policy.name == "mixed_float16" for one in sublayers(model))
    for layer in layers:  # A lone target keeps its true gradient, unless that is tiny or huge.
        layer.common_deviation = 1.0 if has_half else min(largest, _MAX_COMMON_DEVIATION)


def follow_compiled_loss(model: keras.Model, outputs: Sequence[Output]) -> None:
    """Lets each output's `TargetScaling` look up the model's loss: `compile` may come later."""
    for output in outputs:
        for layer in output.target_layers:
            if isinstance(layer, TargetScaling) and (
                output.task == "regression" or output.link is None
            ):
                layer.error_finders.pop(model, None)  # The latest model goes last.
                layer.error_finders[model] = functools.partial(_compiled_error, name=output.name)


def forget_compiled_functions(model: keras.Model) -> None:
    """Makes the next `fit`, `evaluate` or `predict` trace the model again."""
    model.train_function = model.test_function = model.predict_function = None


def _compiled_error(model: keras.Model, name: str | None) -> str | None:
    """With `loss_weights`, the user has balanced the outputs."""
    if compile_arguments(model)["loss_weights"]:
        return None
    return error_of(compiled_loss(model, Output(name)))


def _marks_at_heads(model: keras.Model, rows: Rows, marks: Marks) -> dict[TabM, np.ndarray]:
    """Returns the marks of each `TabM`'s input, if the marked entries reach it as they are."""
    low, high = (_run_moved(model, rows, marks, distance)[0] for distance in (0, 1))
    found = {}
    for head in (layer for layer in low if isinstance(layer, TabM)):
        change = (high[head] - low[head]).reshape(-1, low[head].shape[-1])
        own = np.sign(change[0].round())
        if own.any() and np.allclose(change, own, atol=0.05):
            found[head] = own.astype(int)
    return found


def _rises_for_any_weights(model: keras.Model, rows: Rows, marks: Marks) -> bool:
    """Training could reach any weights, so this tries random ones, and their opposites."""
    for seed, sign in itertools.product(range(_RANDOM_WEIGHTS), (1, -1)):
        rng, weights = np.random.default_rng(seed), []
        for one in model.trainable_variables:
            values = sign * rng.normal(size=one.shape) / max(one.shape or [1]) ** 0.5
            weights.append((one, values.astype(one.dtype)))
        lows, highs = (_run_moved(model, rows, marks, distance, weights)[1] for distance in (0, 1))
        if any(
            np.any(high < low - 1e-3 * np.ptp(low)) for low, high in zip(lows, highs, strict=True)
        ):
            return False
    return True


def _run_moved(
    model: keras.Model, rows: Rows, marks: Marks, distance: float, weights: Any = None
) -> tuple[dict[Any, np.ndarray], list[np.ndarray]]:
    """Runs it on random vectors of features, each entry moved by its mark times the distance.

    `TabM` runs only if `weights` are given.
    """

    def stand_in(layer: Any, x: Tensor) -> Tensor | None:
        if layer in marks:
            vectors = np.random.default_rng(0).normal(size=(x.shape[0], layer.width))
            return ops.cast(
                (vectors + marks[layer] * distance).astype("float32"), layer._output_dtype
            )
        if isinstance(layer, TargetScaling):  # It keeps the order.
            return x
        return None if weights and isinstance(layer, TabM) else _zeros(layer, x)

    x = Rows(rows.x).take(np.arange(_PROBED_ROWS) % len(rows)).x
    return _run(model, x, stand_in, weights)


def _run(
    model: keras.Model, x: Any, stand_in: StandIn, weights: Any = None, training: bool = False
) -> tuple[dict[Any, np.ndarray], list[np.ndarray]]:
    """Returns the input of each of our layers, and the model's outputs. It changes no state."""
    inputs: dict[Any, np.ndarray] = {}

    def watch(layer: Any, values: Tensor) -> Tensor | None:
        if isinstance(layer, TableLayer | TabM | TargetScaling):
            inputs.setdefault(layer, _to_float32(values))
        return stand_in(layer, values)

    with watched_by(watch), keras.StatelessScope(weights):
        outputs = model(to_tensors(x), training=training)
    return inputs, keras.tree.flatten(map_arrays(_to_float32, outputs))


def _zeros(layer: Any, x: Tensor) -> Tensor | None:
    """Spares running our layers, which need not be adapted then."""
    return zeros_for(layer, x) if isinstance(layer, TableLayer | TabM | AdaptiveLayer) else None


def _to_float32(values: Tensor) -> np.ndarray:
    return copy_to_numpy(ops.cast(values, "float32"))


def _is_same(first: np.ndarray, second: np.ndarray) -> bool:
    """Up to half precision, and to the shape."""
    return first.size == second.size and np.allclose(first.ravel(), second.ravel(), atol=0.01)
