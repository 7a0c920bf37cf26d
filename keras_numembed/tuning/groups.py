"""Groups of like columns, each of which a search gives its own kind of embedding."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from keras_numembed.arguments import check_selection
from keras_numembed.data.schema import Schema
from keras_numembed.models.builders.scaffold import Scaffold
from keras_numembed.tabular.features.choices import features_of

_MAX_DISCRETE, _MIN_TAIL_RATIO = 32, 3


def group_features(schema: Schema, table: Any) -> dict[str, list[Any]]:
    """Sorts a table's numerical columns by their shape, for a hypermodel's `feature_groups`.

    The groups are `"dates"`; `"discrete"`, with at most 32 values; and `"skewed"`, where the 1st or
    the 99th percentile is over 3 times as far from the median as the other. The rest are in none.

    Args:
        schema: The table's.
        table: Its training rows.

    Example:
        >>> table = {"rooms": np.arange(99) % 5, "area": 1.1 ** np.arange(99), "age": range(99)}
        >>> group_features(kne.Schema.infer(table), table)
        {'discrete': ['rooms'], 'skewed': ['area']}
    """
    groups: dict[str, list[Any]] = {}
    for feature, values in zip(schema.features, schema.transform(table).T, strict=True):
        values = values[np.isfinite(values)].astype(float)
        if feature.cardinality or feature.is_derived or not values.size:
            continue
        near, far = sorted(np.diff(np.quantile(values, [0.01, 0.5, 0.99])))
        shapes = {
            "dates": feature.column.kind == "date",
            "discrete": len(np.unique(values)) <= _MAX_DISCRETE,
            "skewed": far > _MIN_TAIL_RATIO * near,
        }
        if group := next(filter(shapes.get, shapes), None):
            groups.setdefault(group, []).append(feature.column.name)
    return groups


def check_groups(groups: Any, scaffold: Scaffold, kinds: Sequence[str]) -> dict[str, list[Any]]:
    """Returns each group's columns by name, less those whose monotone rule sets their embedding."""
    if groups is None:
        return {}
    if not isinstance(groups, Mapping) or any(np.ndim(one) != 1 for one in groups.values()):
        raise ValueError(
            f"`feature_groups` must be a dict from names to lists of columns. Received: {groups!r}"
        )
    if len(kinds) < 2 or "Fourier" in kinds:
        raise ValueError(
            "`feature_groups` needs `embedding` to list several kinds to choose among, and not "
            f"Fourier, which mixes the features. Received: embedding={list(kinds)}"
        )
    checked, seen = {}, set()
    for group, keys in groups.items():
        places = check_selection("feature_groups", list(keys), scaffold.table.names)
        columns = [scaffold.table.names[place] for place in dict.fromkeys(places)]
        for place in places:
            features_of("feature_groups", place, scaffold.table.numerical, scaffold.table.names)
        if twice := [column for column in columns if column in seen]:
            raise ValueError(f"A column can be in one of `feature_groups`. Received: {twice} twice")
        seen.update(columns)
        if free := [column for column in columns if column not in scaffold.table.constraints]:
            checked[str(group)] = free
    return checked
