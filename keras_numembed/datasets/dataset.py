"""A table, split and coded for the builders."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from sklearn.preprocessing import OrdinalEncoder

SPLITS = ("train", "val", "test")


@dataclass(frozen=True)
class Dataset:
    """A table in three splits, each an (x, y) pair as the builders' models take it.

    x is a float32 array, or `{"numerical": floats, "categorical": codes}` for a table with
    categories. A missing category is a category, and one absent from training has code -1.

    Attributes:
        name: The table's name.
        task: `"regression"`, `"binary"` or `"multiclass"`.
        train, val, test: The splits.
        numerical_names, categorical_names: The columns, in order.
        cardinalities: Each categorical column's number of categories.
        classes: The label that each code in y stands for; empty for regression.
        credit: Who made the data.
    """

    name: str
    task: str
    train: tuple[Any, np.ndarray] = field(repr=False)
    val: tuple[Any, np.ndarray] = field(repr=False)
    test: tuple[Any, np.ndarray] = field(repr=False)
    numerical_names: tuple[str, ...]
    categorical_names: tuple[str, ...]
    cardinalities: tuple[int, ...]
    classes: tuple[Any, ...]
    credit: str

    @property
    def model_arguments(self) -> dict[str, Any]:
        """The arguments that fit a builder to this table: `build_mlp(**data.model_arguments)`."""
        return {
            "num_numerical": len(self.numerical_names),
            "task": self.task,
            "output_dim": len(self.classes) if self.task == "multiclass" else 1,
            "cardinalities": self.cardinalities,
        }


def assemble(
    name: str,
    task: str,
    numerical: Mapping[str, np.ndarray],
    categorical: Mapping[str, np.ndarray],
    target: np.ndarray,
    splits: Sequence[np.ndarray],
    credit: str,
) -> Dataset:
    """Makes a dataset from whole columns and the rows of each split."""
    parts: dict[str, np.ndarray] = {}
    cardinalities: tuple[int, ...] = ()
    if numerical:
        parts["numerical"] = np.stack(list(numerical.values()), axis=1, dtype=np.float32)
    if categorical:
        labels = np.stack(list(categorical.values()), axis=1)
        encoder = OrdinalEncoder(
            dtype=np.int32, handle_unknown="use_encoded_value", unknown_value=-1
        )
        parts["categorical"] = encoder.fit(labels[splits[0]]).transform(labels)
        cardinalities = tuple(map(len, encoder.categories_))
    y: np.ndarray
    if task == "regression":
        classes, y = np.empty(0), target.astype(np.float32)
    else:
        classes, y = np.unique(target, return_inverse=True)

    def select(rows: np.ndarray) -> tuple[Any, np.ndarray]:
        x = {key: part[rows] for key, part in parts.items()}
        return x if len(x) > 1 else x.popitem()[1], y[rows]

    train, val, test = map(select, splits)
    return Dataset(
        name,
        task,
        train,
        val,
        test,
        tuple(numerical),
        tuple(categorical),
        cardinalities,
        tuple(classes.tolist()),
        credit,
    )
