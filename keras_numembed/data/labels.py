"""The one reader of y, sample weights and class weights."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from keras_numembed.arguments import check_float
from keras_numembed.data.arrays import (
    column_names,
    is_series,
    named_series,
    read_target,
    read_weights,
    to_numpy,
)
from keras_numembed.data.reader import match_names, read_level

PerOutput = list[np.ndarray | None]
"""One array for each of a model's outputs, or None where there is none."""


def read_labels(
    x: Any,
    y: Any,
    sample_weight: Any,
    num_rows: int,
    names: Sequence[str | None] = (None,),
    prefix: str = "",
) -> tuple[PerOutput, PerOutput]:
    """Returns the checked targets and weights.

    One array of weights serves every output. One y for several outputs comes back as a list of
    one, since only the caller can say which it is for.

    Args:
        x, num_rows: The features as they were given, and how many rows they have.
        names: The outputs' names. A model's only output may have none.
        prefix: Says in errors which rows these are, such as "validation ".
    """
    _check_aligned(x, y, f"{prefix}y")
    _check_aligned(x, sample_weight, f"{prefix}sample_weight")
    columns = dict(named_series(y) or ()) if len(names) > 1 else {}
    if set(names) <= set(columns):
        y = {name: columns[name] for name in names}

    def read(given: Any, argument: str, convert: Callable[[Any, str], np.ndarray]) -> PerOutput:
        arrays: PerOutput = []
        for label, part in _split_by_output(given, f"{prefix}{argument}", names):
            array = None if part is None else convert(part, label)
            if array is not None and array.shape[:1] != (num_rows,):
                raise ValueError(
                    f"`{label}` must have one entry for each of the {num_rows} rows of "
                    f"`{prefix}x`. Received: shape {array.shape}"
                )
            arrays.append(array)
        return arrays

    weights = read(sample_weight, "sample_weight", _read_flat_weights)
    return read(y, "y", read_target), weights if len(weights) > 1 else weights * len(names)


def names_of_target(y: Any) -> tuple[str, ...]:
    """Returns the names of a frame's columns, or that of a named series."""
    names = column_names(y) or ([y.name] if is_series(y) and getattr(y, "name", None) else [])
    return tuple(map(str, names))


def in_order(y: Any, names: Sequence[str]) -> Any:
    """Returns a frame y's columns in the order of `names`, if it has them all."""
    series = {str(label): values for label, values in named_series(y, "y") or ()}
    meant = {name: series[label] for label, name in match_names(names, series).items()}
    if len(names) < 2 or not len(names) == len(series) == len(meant):
        return y
    index = y.index if isinstance(y, pd.DataFrame) else None
    return pd.DataFrame({name: to_numpy(meant[name], "y") for name in names}, index)


def read_groups(x: Any, groups: Any, num_rows: int) -> np.ndarray | None:
    """Returns each row's group, numbered in the order of appearance."""
    if groups is None:
        return None
    _check_aligned(x, groups, "groups")
    labels = to_numpy(groups, "groups")
    if labels.shape not in ((num_rows,), (num_rows, 1)):
        received = (
            f"shape {labels.shape}" if labels.ndim else f"{groups!r}; pass that column itself"
        )
        raise ValueError(
            f"`groups` must have one label for each of the {num_rows} rows of `x`. "
            f"Received: {received}"
        )
    numbers, distinct = pd.factorize(labels.ravel())
    if (numbers < 0).any():
        raise ValueError(
            f"`groups` must have no missing label. Received: one in row {numbers.argmin()}"
        )
    if labels.dtype.kind in "OSU":  # Two spellings of one name must not end on different sides.
        names = [read_level(label).casefold() for label in distinct]
        numbers = pd.factorize(np.array(names, object))[0][numbers]
    return numbers


def rows_with_weight(weights: PerOutput) -> Any:
    """Returns an index of the rows that count for some output: a slice, if all do."""
    if any(weight is None or weight.ndim != 1 for weight in weights):
        return slice(None)
    counts = np.any(np.array(weights), axis=0)
    return slice(None) if counts.all() else np.flatnonzero(counts)


def check_one_weight_a_row(weight: np.ndarray | None, prefix: str = "") -> None:
    """Refuses weights of several axes, which only a Keras loss over sequences can take."""
    if weight is not None and weight.ndim != 1:
        raise ValueError(
            f"`{prefix}sample_weight` must have one entry for each of the {len(weight)} rows of "
            f"`{prefix}x`. Received: shape {weight.shape}"
        )


def read_class_weight(
    given: Any, labels: Sequence[Any], codes: np.ndarray | None, weight: np.ndarray | None = None
) -> np.ndarray:
    """Returns what each class's rows have their weights multiplied by.

    Args:
        given: "balanced", or a dict from labels to weights. As in Keras, the keys may be the
            classes' codes, if none of them is a label.
        labels: The classes, in the order of their codes.
        codes, weight: Each row's class and weight. Without rows, "balanced" is refused.
    """
    if isinstance(given, str) and given == "balanced" and codes is not None:
        totals = np.bincount(codes, weight, len(labels))  # scikit-learn 1.6's takes no weights.
        return totals.mean() / np.where(totals > 0, totals, np.inf)
    keys = set(given) if isinstance(given, Mapping) else {None}
    if not keys & set(labels) and keys <= set(range(len(labels))):
        labels = range(len(labels))
    # As in scikit-learn, a label absent from y is allowed if it cannot be a misspelling.
    if not (keys <= set(labels) or set(labels) <= keys):
        raise ValueError(
            f"`class_weight` must be 'balanced' or a dict whose keys are among {list(labels)}. "
            f"Received: class_weight={given!r}"
        )
    factors = np.array(
        [check_float("class_weight", given.get(one, 1), allow_zero=True) for one in labels]
    )
    if not (factors if codes is None else factors[codes]).any():
        raise ValueError(f"`class_weight` must have a positive weight. Received: {given!r}")
    return factors


def _split_by_output(
    given: Any, argument: str, names: Sequence[str | None]
) -> list[tuple[str, Any]]:
    """Returns each output's part of an argument, after what to call it in an error."""
    if given is None:
        return [(argument, None)] * len(names)
    is_list = isinstance(given, list | tuple) and len(given) == len(names) > 1
    if is_list and all(np.ndim(part) for part in given):
        given = dict(zip(names, given, strict=True))
    if not isinstance(given, Mapping):
        return [(argument, given)]
    if list(names) == [None] and len(given) == 1:
        return [(argument, next(iter(given.values())))]
    if not set(given) <= set(names):
        rule = "one target" if list(names) == [None] else f"keys among the model's outputs, {names}"
        raise ValueError(f"`{argument}` must have {rule}. Received: keys {list(given)}")
    return [(f"{argument}[{name!r}]", given.get(name)) for name in names]


def _read_flat_weights(given: Any, name: str) -> np.ndarray:
    weight = read_weights(given, name)
    return weight[:, 0] if weight.shape[1:] == (1,) else weight


def _check_aligned(x: Any, other: Any, name: str) -> None:
    """Refuses a pandas argument that has the rows of x in another order."""
    for part in other.values() if isinstance(other, Mapping) else [other]:
        if not all(isinstance(one, pd.DataFrame | pd.Series) for one in (x, part)):
            continue
        if (
            len(x) == len(part)
            and not x.index.equals(part.index)
            and x.index.isin(part.index).all()
        ):
            raise ValueError(
                f"`{name}` has the index of `x` in another order, so it is open which rows belong "
                "together. Use `.loc[x.index]` to pair them by index, or `.to_numpy()` to pair "
                "them by position."
            )
