"""A fitted estimator's `encoder_` and `target_`: views of its schema, for use around `model_`."""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from keras_numembed.data.schema import Schema
from keras_numembed.data.targets import Target
from keras_numembed.layers.blocks.readout import Readout
from keras_numembed.models.export.plan import Ending


@dataclass(frozen=True)
class EncoderView:
    """From a table to the input of `model_`."""

    schema: Schema

    @property
    def names(self) -> list[str | int]:
        """The training columns' names in order, or their positions if they had none."""
        return self.schema.names

    @property
    def numerical(self) -> list[Any]:
        """How each column of numbers, dates or durations is encoded."""
        return [column for column in self.schema.columns if column.kind != "category"]

    @property
    def categorical(self) -> list[Any]:
        """How each column of categories is encoded, with its `levels` as a list."""
        columns: Any = (column for column in self.schema.columns if column.kind == "category")
        return [replace(column, levels=list(column.levels)) for column in columns]

    def transform(self, x: Any) -> Any:
        """Returns a table as `model_` takes it."""
        return self.schema.model_inputs(self.schema.match(x, owner="the estimator"))


@dataclass(frozen=True)
class TargetView:
    """From the output of `model_` to predictions."""

    target: Target
    readout: Readout | None = field(compare=False, repr=False)

    def __getattr__(self, name: str) -> Any:
        if name in ("task", "output_dim", "labels", "is_flat"):
            return getattr(self.target, name)
        if name == "shifts" and self.readout is not None:
            return self.readout.shifts
        raise AttributeError(name)

    def encode(self, y: Any, name: str = "y") -> np.ndarray:
        """Returns each label's code, or numbers as `model_` predicts them."""
        values = self.target.encode(np.asarray(y), name)
        return values if self.readout is None else self.readout.encode(values)

    def decode(self, outputs: Any) -> np.ndarray:
        """Returns float64 values in the units and the shape of y, or one probability a class."""
        outputs = np.asarray(outputs)
        values = (outputs if self.readout is None else self.readout.decode(outputs)).astype(float)
        if self.task == "binary":
            return np.hstack([1 - values, values])
        if self.task == "multiclass":
            return values / values.sum(axis=1, keepdims=True)
        return values[:, 0] if self.is_flat else values

    def ending(self, levels: Any) -> Ending:
        """Returns what does the work of `decode` in an exported file."""
        if self.task == "binary":
            return Ending(np.array([[-1.0, 1.0]]), np.ones(2), np.array([1.0, 0.0]))
        ending = Ending() if self.readout is None else Ending(*self.readout.decoding(levels))
        return ending._replace(
            is_flat=self.task == "regression" and self.is_flat and levels is None
        )
