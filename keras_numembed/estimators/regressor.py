"""The scikit-learn regressor."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils.validation import check_is_fitted

from keras_numembed.estimators.base import NumEmbedEstimator
from keras_numembed.models.losses import LOSSES


@dataclass(kw_only=True, eq=False, repr=False)
class NumEmbedRegressor(RegressorMixin, NumEmbedEstimator):
    """A scikit-learn regressor for raw tables, whose defaults need no tuning.

    It infers a `Schema`, and builds and trains by the `Recipe`. y may have one column or several.

    Args:
        loss, tweedie_power, monotonic_cst: As in `build_mlp`.
        backbone, embedding, backbone_options, preset: As in `Recipe`.
        learning_rate, weight_decay, batch_size, max_steps, time_limit, refit: As in `Recipe`.
        sigma, fine_sigma, piecewise_scale: Likewise.
        scoring: What picks the best epoch on the validation rows: `"loss"`, or a scikit-learn
            scorer or its name.
        validation_fraction: The share of the rows that judges a fit with no validation rows, up
            to 20,000. It is then repeated on all rows. With None, every step is run once on all.
        categorical_features, numerical_features, text_features, max_categories: As in
            `Schema.infer`.
        random_state: An integer or a NumPy generator, for a repeatable fit.
        verbose: 0 is silent, 1 shows a progress bar, and 2 prints a line an epoch.

    Attributes:
        schema_: What each column was taken for.
        table_model_: The Keras model, uncompiled. It takes a raw table.
        model_, encoder_, target_: The same graph, which takes `encoder_.transform(X)`: `encoder_`
            is the schema. `target_.decode` turns its outputs into predictions.
        feature_importances_: What `feature_importances` gives. It is worked out on first use.
        history_: Each epoch's losses and scores. With a pack, those of its default model.
        best_params_: With `preset="pack"`, the best member's settings, as an estimator's arguments.
        seed_: The `random_state` that repeats this fit.
        n_features_in_, feature_names_in_: As in scikit-learn.

    Example:
        >>> x = np.random.default_rng(0).normal(size=(200, 3))
        >>> regressor = NumEmbedRegressor(max_steps=10, verbose=0).fit(x, x.sum(axis=1))
        >>> regressor.predict(x[:5]).shape
        (5,)
    """

    loss: str = "squared_error"
    tweedie_power: float = 1.5

    def predict(self, X: Any) -> np.ndarray:
        """Returns float64 predictions in the units of y. Under `loss="quantile"`, the mean."""
        return self._predict(X)

    def predict_quantiles(self, X: Any, levels: Any) -> np.ndarray:
        """Returns (rows, levels) quantiles, which never cross. It needs `loss="quantile"`."""
        check_is_fitted(self)
        return self.table_model_.predict_quantiles(X, np.asarray(levels)).astype(np.float64)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Returns R²."""
        predicted = self.predict(X)
        return r2_score(self._as_predicted(y), predicted, sample_weight=sample_weight)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        tags.target_tags.positive_only = any(
            self.loss == name and one.link == "log" for name, one in LOSSES.items()
        )
        return tags
