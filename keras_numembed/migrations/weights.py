"""From the arrays that earlier releases stored to today's."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

_ADDED_LATER = {
    "LevelGate": {"is_open": 1},
    "RelevanceScaling": {"factors": 1},
    "TargetScaling": {"max_exponent": 0},
    "TargetEncoding": {"hash_scales": 0, "by_fold": 0, "seen_scales": 0, "seen": 0},
}
"""The weights that each class has gained, and the values with which it predicts as it did."""


def upgrade_list(stored: Sequence[Any], weights: Sequence[Any], layers: Iterable[Any]) -> list[Any]:
    """Returns a value for each of the layers' `weights`, or `stored` if it cannot be theirs."""
    layers = [layer for layer in layers if type(layer).__name__ in _ADDED_LATER]
    fills = {
        id(weight): fill
        for layer in layers
        for weight in layer.weights
        if (fill := _ADDED_LATER[type(layer).__name__].get(weight.name)) is not None
    }
    left, values = list(stored), dict[int, Any]()
    for weight in weights:
        lacks_some = len(left) < len(weights) - len(values)
        is_next = left and np.shape(left[0]) == weight.shape
        if lacks_some and id(weight) in fills and not is_next:
            values[id(weight)] = np.full(weight.shape, fills[id(weight)], weight.dtype)
        elif left:
            values[id(weight)] = left.pop(0)
    if left or len(values) < len(weights):
        return list(stored)
    for layer in layers:
        _fill_folds({weight.name: id(weight) for weight in layer.weights}, values)
    return list(values.values())


def upgrade_layer(store: Any, layer: Any) -> Any:
    """The same for one layer's part of a file."""
    if type(layer).__name__ not in _ADDED_LATER:
        return store
    stored = [np.asarray(store[str(index)]) for index in range(len(store.keys()))]
    values = upgrade_list(stored, layer.weights, [layer])
    return {str(index): value for index, value in enumerate(values)}


def _fill_folds(keys: dict[str, int], values: dict[int, Any]) -> None:
    """0.2.0 kept no statistics by fold. Each fold gets those of all rows."""
    if "by_fold" in keys and not np.any(values[keys["by_fold"]]):
        tables = [values[keys[name]] for name in ("singles", "pairs") if name in keys]
        values[keys["by_fold"]] = np.resize(np.vstack(tables), np.shape(values[keys["by_fold"]]))


def upgrade_muon(store: Any, variables: Sequence[Any], read_entries: Callable[[], Any]) -> Any:
    """Up to 0.3.0 it had a schedule and other slots. It goes on from the same step."""
    keys = list(store.keys())
    if "format_version" in keys:
        return {key: store[key] for key in keys if key.isdigit()}
    values = {str(index): variable.value for index, variable in enumerate(variables)}
    for index, variable in enumerate(variables if keys else ()):
        if variable.name in ("iteration", "slots_cleared_at"):
            values[str(index)] = np.asarray(store["0"], variable.dtype)
        elif variable.name == "last_entries":
            values[str(index)] = read_entries()
    return values
