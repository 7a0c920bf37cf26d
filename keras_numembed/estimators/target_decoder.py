"""A fitted estimator's `target_`."""

from dataclasses import dataclass
from typing import Any

import numpy as np


@dataclass(frozen=True)
class TargetDecoder:
    """From the outputs of an estimator's model to scikit-learn's predictions."""

    model: Any

    def decode(self, outputs: Any) -> np.ndarray:
        """Takes what `model_` gives."""
        return self.reshape(self.model.decode(np.asarray(outputs)))

    def reshape(self, predictions: np.ndarray) -> np.ndarray:
        """Returns float64 values in the shape of y, or one probability a class."""
        target, values = self.model.schema.target, predictions.astype(np.float64)
        if target.task == "binary":
            return np.hstack([1 - values, values])[:, target.sorted_codes]
        if target.task == "multiclass":
            return values / values.sum(axis=1, keepdims=True)
        return values[:, 0] if target.is_flat else values
