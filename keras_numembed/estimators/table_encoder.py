"""From a whole table to a model's input."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from keras_numembed.arguments import check_selection
from keras_numembed.data.diagnostics import warn, warn_about_columns
from keras_numembed.estimators.categories import UNKNOWN, Vocabulary
from keras_numembed.estimators.frames import Column, read_columns, repeated_names
from keras_numembed.estimators.quantities import Quantity, Shift, quantity_kind

_MOST = 0.5
_MANY = 0.1


@dataclass(frozen=True)
class TableEncoder:
    """A fitted estimator's `encoder_`.

    Attributes:
        names: The training columns' names in order, or their positions if they had none.
        numerical, categorical: How each column is encoded, in the model's order.
    """

    names: list[str | int]
    numerical: list[Quantity]
    categorical: list[Vocabulary]

    @classmethod
    def fit(
        cls,
        columns: list[Column],
        *,
        categorical_features: Any,
        numerical_features: Any,
        max_categories: int,
        keep_missing: bool,
    ) -> "TableEncoder":
        """Fits on training rows."""
        if repeated := repeated_names(columns):
            raise ValueError(f"`x` must name each column once. Received: several of {repeated}")
        names = [column.name for column in columns]
        as_categories = _select("categorical_features", categorical_features, names)
        as_numbers = _select("numerical_features", numerical_features, names)
        if both := [name for name in names if name in as_categories & as_numbers]:
            raise ValueError(f"A column is either categorical or numerical. Received: {both}")
        numerical, categorical = [], []
        for column in columns:
            if column.name in as_numbers:
                kind: str | None = quantity_kind(column) or "number"
            else:
                is_category = column.is_category or column.name in as_categories
                kind = None if is_category else quantity_kind(column)
            if kind:
                numerical.append(Quantity.fit(column, kind, keep_missing))
            else:
                categorical.append(Vocabulary.fit(column, max_categories))
        warn_about_columns(
            [vocabulary.unknown_share > _MANY for vocabulary in categorical],
            [vocabulary.name for vocabulary in categorical],
            "have many rare values, as IDs or free text would. Only those that repeat are kept, "
            f"up to max_categories={max_categories}, and the others count as unknown",
        )
        return cls(names, numerical, categorical)

    def transform(self, x: Any) -> Any:
        """Returns a table as the estimator's `model_` takes it."""
        return self.encode(self.match(read_columns(x), "the estimator"))

    def match(self, columns: list[Column], owner: str) -> list[Column]:
        """Returns the training columns: by name if both tables have names, else by position."""
        had_names, has_names = isinstance(self.names[0], str), isinstance(columns[0].name, str)
        if had_names and has_names:
            by_name = {column.name: column for column in columns}
            absent = [name for name in self.names if name not in by_name]
            repeated = [name for name in repeated_names(columns) if name in self.names]
            if absent or repeated:
                problem = f"none of {absent}" if absent else f"several of {repeated}"
                raise ValueError(
                    f"`x` must have each column that it had in `fit`, once. Received: {problem}"
                )
            return [by_name[name] for name in self.names]
        if len(columns) != len(self.names):
            raise ValueError(  # In scikit-learn's words, which its checks look for.
                f"X has {len(columns)} features, but {owner} is expecting {len(self.names)} "
                "features as input."
            )
        if had_names and self.names != list(map(str, range(len(columns)))):
            warn(f"`x` has no column names, so its columns are taken to be {self.names}.")
        pairs = zip(self.names, columns, strict=True)
        return [Column(name, column.values) for name, column in pairs]

    def encode(self, columns: list[Column]) -> Any:
        """Encodes columns that have been matched."""
        by_name = {column.name: column for column in columns}
        numbers = [quantity.encode(by_name[quantity.name]) for quantity in self.numerical]
        codes = [vocabulary.encode(by_name[vocabulary.name]) for vocabulary in self.categorical]
        warn_about_columns(
            [
                vocabulary.unknown_share <= _MANY and np.mean(column == UNKNOWN) > _MOST
                for vocabulary, column in zip(self.categorical, codes, strict=True)
            ],
            [vocabulary.name for vocabulary in self.categorical],
            "mostly hold categories unseen in `fit`, which count as unknown",
        )
        if numbers and codes:
            return {"numerical": np.stack(numbers, 1), "categorical": np.stack(codes, 1)}
        return np.stack(numbers or codes, 1)

    def to_json(self) -> dict[str, Any]:
        """Returns plain lists, dicts, text and numbers."""
        return asdict(self)

    @classmethod
    def from_json(cls, state: dict[str, Any]) -> "TableEncoder":
        """Undoes `to_json`."""
        return cls(
            state["names"],
            [Quantity(**{**one, "shift": Shift(**one["shift"])}) for one in state["numerical"]],
            [Vocabulary(**one) for one in state["categorical"]],
        )


def _select(argument: str, chosen: Any, names: Sequence[str | int]) -> set[str | int]:
    """Returns the names of the columns that a list of names or of positions, or a mask, picks."""
    if chosen is None:
        return set()
    given = np.asarray(chosen, object)
    if given.shape == (len(names),) and all(isinstance(one, bool | np.bool_) for one in given):
        return {names[position] for position in np.flatnonzero(chosen).tolist()}
    return {names[position] for position in check_selection(argument, chosen, names)}
