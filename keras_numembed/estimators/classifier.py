"""The scikit-learn classifier."""

from collections.abc import Mapping
from typing import Any

import keras
import numpy as np
from sklearn.base import ClassifierMixin

from keras_numembed.arguments import check_float
from keras_numembed.estimators.base import NumEmbedEstimator
from keras_numembed.estimators.targets import Classes


class NumEmbedClassifier(ClassifierMixin, NumEmbedEstimator):
    """A scikit-learn classifier for raw tables, whose defaults need no tuning.

    Labels may be text, bools or any whole numbers. It has the arguments and attributes of
    `NumEmbedRegressor`, and one more of each.

    Args:
        class_weight: A dict from label to weight, or `"balanced"`, which gives every class the
            same total. It multiplies the weights of the training and the validation rows.

    Attributes:
        classes_: The labels, in the order of the columns of `predict_proba`.

    Example:
        >>> x = np.random.default_rng(0).normal(size=(200, 3))
        >>> labels = np.where(x[:, 0] > 0, "yes", "no")
        >>> classifier = NumEmbedClassifier(max_steps=10, verbose=0).fit(x, labels)
        >>> classifier.classes_.tolist(), classifier.predict_proba(x[:5]).shape
        (['no', 'yes'], (5, 2))
    """

    _target_kind = Classes

    def __init__(
        self,
        *,
        backbone: str = "tabm",
        embedding: str | keras.layers.Layer | None = "auto",
        backbone_options: Mapping[str, Any] | None = None,
        preset: str = "default",
        learning_rate: float | None = None,
        weight_decay: float | None = None,
        batch_size: int | None = None,
        max_steps: int | None = None,
        validation_fraction: float | None = 0.15,
        categorical_features: Any = None,
        numerical_features: Any = None,
        max_categories: int = 256,
        class_weight: Mapping[Any, float] | str | None = None,
        random_state: Any = None,
        verbose: int = 1,
    ) -> None:
        super().__init__(
            backbone=backbone,
            embedding=embedding,
            backbone_options=backbone_options,
            preset=preset,
            learning_rate=learning_rate,
            weight_decay=weight_decay,
            batch_size=batch_size,
            max_steps=max_steps,
            validation_fraction=validation_fraction,
            categorical_features=categorical_features,
            numerical_features=numerical_features,
            max_categories=max_categories,
            random_state=random_state,
            verbose=verbose,
        )
        self.class_weight = class_weight

    @property
    def classes_(self) -> np.ndarray:
        """The labels, sorted."""
        return self.target_.labels

    def predict_proba(self, x: Any) -> np.ndarray:
        """Returns each class's probability, of shape (rows, classes)."""
        outputs = self._outputs(x)
        return self.target_.decode(outputs)

    def predict(self, x: Any) -> np.ndarray:
        """Returns each row's likeliest label."""
        codes = self.predict_proba(x).argmax(axis=1)
        return self.classes_[codes]

    def _class_factors(self, target: Any, y: np.ndarray, weight: Any) -> np.ndarray | None:
        given, labels = self.class_weight, target.labels.tolist()
        if given is None:
            return None
        if isinstance(given, str) and given == "balanced":
            totals = np.bincount(y, weight, len(labels))
            return totals.mean() / np.where(totals > 0, totals, np.inf)
        # As in scikit-learn, a label absent from y is allowed if it cannot be a misspelling.
        if not isinstance(given, Mapping) or not (
            set(given) <= set(labels) or set(labels) <= set(given)
        ):
            raise ValueError(
                f"`class_weight` must be 'balanced' or a dict whose keys are among {labels}. "
                f"Received: class_weight={given!r}"
            )
        return np.array(
            [check_float("class_weight", given.get(label, 1), allow_zero=True) for label in labels]
        )
