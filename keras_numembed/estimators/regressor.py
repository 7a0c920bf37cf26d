"""The scikit-learn regressor."""

from typing import Any

import numpy as np
from sklearn.base import RegressorMixin

from keras_numembed.estimators.base import NumEmbedEstimator
from keras_numembed.estimators.targets import Values


class NumEmbedRegressor(RegressorMixin, NumEmbedEstimator):
    """A scikit-learn regressor for raw tables, whose defaults need no tuning.

    It encodes the columns, builds a small TabM over embedded features and runs `train`.
    y may have one column or several.

    Args:
        backbone: `"tabm"`, `"mlp"`, `"resnet"` or `"transformer"`.
        embedding: `"auto"` joins a piecewise linear embedding, on quantile and tree edges, with a
            periodic one. Else a `NumericalEmbedding` name, None, or a layer, which is rebuilt from
            its config and gets normalised values.
        backbone_options: The builder's own arguments, such as `{"num_blocks": 2}`.
        preset: `"default"` suits a CPU. `"large"` has a TabM of 32 members and width 512 and
            trains for longer, for a GPU.
        learning_rate: The peak of the schedule.
        weight_decay: AdamW's decay of the kernels.
        batch_size: The rows in a step.
        max_steps: The most steps, over which the rate decays. These four are the recipe's by
            default.
        validation_fraction: The share of the rows to hold out when `fit` gets no
            `validation_data`, up to 20,000. With None, or under 8 rows, every step is run.
        categorical_features, numerical_features: Names or positions of columns whose kind is not
            to be detected, such as integer codes.
        max_categories: The most levels that a column keeps. The rarer ones count as unknown.
        random_state: An integer or a NumPy generator, for a repeatable fit.
        verbose: 0 is silent, 1 shows a progress bar, and 2 prints a line a round.

    Attributes:
        model_: The Keras model, uncompiled.
        encoder_: Its `transform(x)` turns a table into the input of `model_`.
        target_: Its `decode(outputs)` turns the output of `model_` into predictions.
        history_: Each round's losses and scores.
        seed_: The `random_state` that repeats this fit.
        n_features_in_, feature_names_in_: As in scikit-learn.

    Example:
        >>> x = np.random.default_rng(0).normal(size=(200, 3))
        >>> regressor = NumEmbedRegressor(max_steps=10, verbose=0).fit(x, x.sum(axis=1))
        >>> regressor.predict(x[:5]).shape
        (5,)
    """

    _target_kind = Values

    def predict(self, x: Any) -> np.ndarray:
        """Returns float64 predictions in the units of y."""
        outputs = self._outputs(x)
        return self.target_.decode(outputs)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        return tags
