"""The scikit-learn classifier."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils import column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from keras_numembed.data.arrays import to_numpy
from keras_numembed.data.targets import Target, is_indicator
from keras_numembed.estimators.base import NumEmbedEstimator, takes_lower_case_x
from keras_numembed.training.recipe import VALIDATION_FRACTION


class NumEmbedClassifier(ClassifierMixin, NumEmbedEstimator):
    """A scikit-learn classifier for raw tables, whose defaults need no tuning.

    Labels may be text, bools, intervals or any whole numbers, or rows of zeros and ones for several
    labels at once. It has the arguments and attributes of `NumEmbedRegressor`, apart from the loss,
    and one more of each.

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

    def __init__(
        self,
        *,
        backbone: str = "tabm",
        embedding: Any = "auto",
        backbone_options: Mapping[str, Any] | None = None,
        preset: str = "default",
        learning_rate: float | None = None,
        weight_decay: float | None = None,
        batch_size: int | None = None,
        max_steps: int | None = None,
        time_limit: float | None = None,
        monotonic_cst: Any = None,
        scoring: Any = "loss",
        validation_fraction: float | None = VALIDATION_FRACTION,
        categorical_features: Any = None,
        numerical_features: Any = None,
        max_categories: int | None = None,
        class_weight: Mapping[Any, float] | str | None = None,
        random_state: Any = None,
        verbose: int = 1,
        refit: bool = False,
    ) -> None:
        self.backbone = backbone
        self.embedding = embedding
        self.backbone_options = backbone_options
        self.preset = preset
        self.learning_rate = learning_rate
        self.weight_decay = weight_decay
        self.batch_size = batch_size
        self.max_steps = max_steps
        self.time_limit = time_limit
        self.monotonic_cst = monotonic_cst
        self.scoring = scoring
        self.validation_fraction = validation_fraction
        self.categorical_features = categorical_features
        self.numerical_features = numerical_features
        self.max_categories = max_categories
        self.class_weight = class_weight
        self.random_state = random_state
        self.verbose = verbose
        self.refit = refit

    @property
    def classes_(self) -> np.ndarray:
        """The labels, sorted."""
        return self.target_.labels

    @takes_lower_case_x
    def predict_proba(self, X: Any) -> np.ndarray:
        """Returns each class's probability, or each label's, of shape (rows, classes)."""
        outputs = self._outputs(X)
        return self.target_.decode(outputs)

    @takes_lower_case_x
    def predict(self, X: Any) -> np.ndarray:
        """Returns each row's likeliest label, or a 0 or a 1 for each of several labels."""
        probabilities = self.predict_proba(X)
        if self.target_.task == "multilabel":
            return (probabilities > 0.5).astype(self.target_.target.dtype)
        return self.classes_[probabilities.argmax(axis=1)]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Returns the accuracy."""
        predicted = self.predict(X)
        if isinstance(self.classes_[0], pd.Interval):  # scikit-learn's metrics take none.
            y, predicted = (np.asarray(labels, object).astype(str) for labels in (y, predicted))
        elif isinstance(self.classes_[0], str):
            y = self.target_.target.respell(to_numpy(y, "y"))
        return accuracy_score(y, predicted, sample_weight=sample_weight)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def _check_y(self, labels: np.ndarray, name: str) -> np.ndarray:
        if labels.ndim == 2 and labels.shape[1] > 1 and is_indicator(labels):
            return labels
        labels = column_or_1d(labels, warn=True)
        if labels.dtype.kind == "S" or isinstance(
            labels[:1].tolist()[0] if len(labels) else 0, bytes
        ):
            raise ValueError(f"`{name}` must hold numbers or text, not bytes. Decode it first.")
        if labels.dtype.kind == "f":
            check_classification_targets(labels)
        return labels

    def _infer_target(self, y: np.ndarray) -> Target:
        if y.ndim == 2:
            return replace(Target.infer(y, "multilabel"), dtype=np.result_type(y, np.int8).str)
        target = Target.infer(y, "multiclass")
        return replace(target, task="binary", output_dim=1) if target.output_dim == 2 else target
