"""The scikit-learn classifier."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils import column_or_1d
from sklearn.utils.multiclass import check_classification_targets

from keras_numembed.data.labels import read_class_weight
from keras_numembed.data.schema import Schema
from keras_numembed.data.targets import check_threshold, is_indicator
from keras_numembed.estimators.base import NumEmbedEstimator
from keras_numembed.estimators.raw_rows import RawRows


@dataclass(kw_only=True, eq=False, repr=False)
class NumEmbedClassifier(ClassifierMixin, NumEmbedEstimator):
    """A scikit-learn classifier for raw tables, whose defaults need no tuning.

    Labels may be text, bools, intervals or any whole numbers, or rows of zeros and ones for several
    labels at once. It has the arguments and attributes of `NumEmbedRegressor`, apart from the loss,
    and these.

    Args:
        class_weight: A dict from label to weight, or `"balanced"`, which gives every class the
            same total. It multiplies the weights of the training and the validation rows.
        pos_label: Of two classes, the one that `threshold`, `explain` and `monotonic_cst` speak
            of. By default, the last in `classes_`.
        threshold: The probability from which `predict` gives `pos_label`, or each of several
            labels. `set_params` changes it with no new fit. By default the likeliest label wins.

    Attributes:
        classes_: The labels, in the order of the columns of `predict_proba`.

    Example:
        >>> x = np.random.default_rng(0).normal(size=(200, 3))
        >>> labels = np.where(x[:, 0] > 0, "yes", "no")
        >>> classifier = NumEmbedClassifier(max_steps=10, verbose=0).fit(x, labels)
        >>> classifier.classes_.tolist(), classifier.predict_proba(x[:5]).shape
        (['no', 'yes'], (5, 2))
    """

    class_weight: Mapping[Any, float] | str | None = None
    pos_label: Any = None
    threshold: float | None = None

    @property
    def classes_(self) -> np.ndarray:
        """The labels, sorted."""
        return np.sort(self.schema_.target.labels)

    def predict_proba(self, X: Any) -> np.ndarray:
        """Returns each class's probability, or each label's, of shape (rows, classes)."""
        return self._predict(X)

    def predict(self, X: Any) -> np.ndarray:
        """Returns each row's label, or a 0 or a 1 for each of several labels."""
        probabilities, target = self.predict_proba(X), self.schema_.target
        threshold = check_threshold(self.threshold, target)
        is_chosen = probabilities > 0.5 if threshold is None else probabilities >= threshold
        if target.task == "multilabel":
            return is_chosen.astype(target.dtype)
        if threshold is None:
            return self.classes_[probabilities.argmax(axis=1)]
        if self.pos_label is not None and not target.encode(np.array([self.pos_label], object))[0]:
            raise ValueError(
                f"The model was fitted for the class {target.classes[1]!r}: fit it again for "
                f"another. Received: pos_label={self.pos_label!r}"
            )
        return target.labels[is_chosen[:, target.sorted_codes.argmax()].astype(int)]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Returns the accuracy."""
        predicted = self.predict(X)
        if isinstance(self.classes_[0], pd.Interval):  # scikit-learn's metrics take none.
            y, predicted = (np.asarray(labels, object).astype(str) for labels in (y, predicted))
        else:
            y = self._as_predicted(y)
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

    def _with_class_weight(
        self, schema: Schema, training: RawRows, validation: RawRows | None
    ) -> tuple[RawRows, RawRows | None]:
        if self.class_weight is None:
            return training, validation
        target = schema.target
        if not target.has_classes:
            raise ValueError(
                f"A multilabel y takes no `class_weight`. Received: {self.class_weight!r}"
            )
        codes, weight = target.encode(training.y), training.weight
        if validation and self.refit:  # Those rows may hold a class that the others lack.
            codes = np.concatenate([codes, target.encode(validation.y)])
            weight = None if weight is None else np.pad(weight, (0, len(validation.y)), "mean")
        factors = read_class_weight(self.class_weight, target.classes, codes, weight)

        def weighted(rows: RawRows) -> RawRows:
            own = factors[target.encode(rows.y)]
            return rows._replace(weight=own if rows.weight is None else own * rows.weight)

        return weighted(training), validation and weighted(validation)
