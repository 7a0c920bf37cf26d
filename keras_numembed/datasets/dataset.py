"""A table, split and coded for the builders."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from sklearn.preprocessing import OrdinalEncoder

SPLITS = ("train", "val", "test")


@dataclass(frozen=True)
class Dataset:
    """A table in three splits, each an (x, y) pair as the builders' models take it.

    x is a float32 array, or `{"numerical": floats, "categorical": codes}` for a table with
    categories. A missing category is a category, and one absent from training has code -1.
    With `as_frame`, x is a DataFrame and y a Series, as they were saved.

    Attributes:
        model_arguments: Those that fit a builder to it: `build_mlp(**data.model_arguments)`.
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
    train: tuple[Any, Any] = field(repr=False)
    val: tuple[Any, Any] = field(repr=False)
    test: tuple[Any, Any] = field(repr=False)
    numerical_names: tuple[str, ...]
    categorical_names: tuple[str, ...]
    cardinalities: tuple[int, ...]
    classes: tuple[Any, ...]
    credit: str

    @property
    def model_arguments(self) -> dict[str, Any]:
        return {
            "num_numerical": len(self.numerical_names),
            "task": self.task,
            "output_dim": len(self.classes) if self.task == "multiclass" else 1,
            "cardinalities": self.cardinalities,
        }


@dataclass(frozen=True)
class RawTable:
    """A table as it was saved, with the rows of each split."""

    name: str
    task: str
    frame: pd.DataFrame
    categorical: Sequence[str]
    dates: Sequence[str]
    target: pd.Series
    splits: Sequence[np.ndarray]
    credit: str

    def to_dataset(self, as_frame: bool) -> Dataset:
        """Splits the table and, unless `as_frame`, codes it. Only a frame has the dates."""
        numerical = [one for one in self.frame if one not in (*self.categorical, *self.dates)]
        parts: dict[str, np.ndarray] = {}
        cardinalities: tuple[int, ...] = ()
        if numerical:
            parts["numerical"] = np.ascontiguousarray(self.frame[numerical], np.float32)
        if self.categorical:
            labels = self.frame[list(self.categorical)].astype(object).fillna("").to_numpy()
            encoder = OrdinalEncoder(
                dtype=np.int32, handle_unknown="use_encoded_value", unknown_value=-1
            )
            parts["categorical"] = encoder.fit(labels[self.splits[0]]).transform(labels)
            cardinalities = tuple(map(len, encoder.categories_))
        y: np.ndarray
        if self.task == "regression":
            classes, y = np.empty(0), self.target.to_numpy(np.float32)
        else:
            classes, y = np.unique(self.target.to_numpy(), return_inverse=True)
        frame = self.frame.astype(dict.fromkeys(self.categorical, "category"))

        def select(rows: np.ndarray) -> tuple[Any, Any]:
            if as_frame:
                return frame.iloc[rows], self.target.iloc[rows]
            x = {key: part[rows] for key, part in parts.items()}
            return x if len(x) > 1 else x.popitem()[1], y[rows]

        train, val, test = map(select, self.splits)
        names = tuple(numerical), tuple(self.categorical)
        return Dataset(
            self.name,
            self.task,
            train,
            val,
            test,
            *names,
            cardinalities,
            tuple(classes.tolist()),
            self.credit,
        )
