"""What the regressor and the classifier share."""

import os
from collections.abc import Mapping
from typing import Any, TypeVar

import keras
import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from keras_numembed.arguments import (
    check_choice,
    check_count,
    check_float,
    check_int,
    check_rate,
)
from keras_numembed.data.arrays import read_weights
from keras_numembed.estimators import storage
from keras_numembed.estimators.fitting import fit_model, predict_in_chunks
from keras_numembed.estimators.frames import Column, read_columns
from keras_numembed.estimators.recipe import PRESETS
from keras_numembed.estimators.table_encoder import TableEncoder
from keras_numembed.estimators.targets import Classes, Values
from keras_numembed.layers.kinds import KINDS
from keras_numembed.layers.numerical_embedding import NumericalEmbedding
from keras_numembed.models.builders import BUILDERS
from keras_numembed.training.holdout import hold_out
from keras_numembed.training.randomness import borrowed_randomness, draw_seed

Self = TypeVar("Self", bound="NumEmbedEstimator")


class NumEmbedEstimator(BaseEstimator):
    """Encodes a table, trains a model on it and stores both. `NumEmbedRegressor` has the docs."""

    _target_kind: type[Classes] | type[Values]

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
        random_state: Any = None,
        verbose: int = 1,
    ) -> None:
        self.backbone = backbone
        self.embedding = embedding
        self.backbone_options = backbone_options
        self.preset = preset
        self.learning_rate = learning_rate
        self.weight_decay = weight_decay
        self.batch_size = batch_size
        self.max_steps = max_steps
        self.validation_fraction = validation_fraction
        self.categorical_features = categorical_features
        self.numerical_features = numerical_features
        self.max_categories = max_categories
        self.random_state = random_state
        self.verbose = verbose

    def fit(
        self: Self, x: Any, y: Any, sample_weight: Any = None, *, validation_data: Any = None
    ) -> Self:
        """Trains a new model, and keeps the weights with the best validation loss.

        Args:
            x: An array, or a pandas or Polars DataFrame, of numbers, text, bools and dates.
                Any value may be missing.
            y: One target a row.
            sample_weight: One weight a row. A row of weight 0 is left out.
            validation_data: (x, y) or (x, y, sample_weight), used only to choose when to stop.
                Without it, `validation_fraction` of the rows are held out.
        """
        self._check_parameters()
        if y is None:  # In scikit-learn's words, which its checks look for.
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None"
            )
        seed, columns = draw_seed(self.random_state), read_columns(x)
        y, weight = self._read_rows(columns, y, sample_weight, "")
        target = self._target_kind.fit(y, weight)
        y = target.encode(y, "y")
        factors = self._class_factors(target, y, weight)
        weight = _reweigh(weight, factors, y)

        kept = np.arange(len(y)) if weight is None else np.flatnonzero(weight)
        held = kept[:0]
        if validation_data is None and self.validation_fraction:
            strata = y if isinstance(target, Classes) else None
            kept, held = hold_out(kept, strata, self.validation_fraction, seed)

        def take(rows: np.ndarray) -> tuple[list[Column], np.ndarray, Any]:
            return (
                [c.take(rows) for c in columns],
                y[rows],
                None if weight is None else weight[rows],
            )

        parts = [take(kept), take(held)] if len(held) else [take(kept)]
        encoder = TableEncoder.fit(
            parts[0][0],
            categorical_features=self.categorical_features,
            numerical_features=self.numerical_features,
            max_categories=self.max_categories,
            keep_missing=isinstance(self.embedding, str)
            or (isinstance(self.embedding, NumericalEmbedding) and self.embedding.allow_missing),
        )
        if validation_data is not None:
            parts.append(self._read_validation(validation_data, encoder, target, factors))
        splits = [(encoder.encode(part[0]), part[1], part[2]) for part in parts]
        with borrowed_randomness(seed):
            model, history = fit_model(self.get_params(), encoder, target, *splits)
        self._set_fitted(encoder, target, model, history, seed)
        return self

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the fitted estimator to one file, whole or not at all. It holds no pickle."""
        check_is_fitted(self)
        parameters = self.get_params(deep=False)
        if isinstance(self.random_state, np.random.RandomState | np.random.Generator):
            parameters["random_state"] = self.seed_
        if isinstance(parameters.get("class_weight"), Mapping):  # JSON's keys are only text.
            parameters["class_weight"] = list(parameters["class_weight"].items())
        state = {
            "task": self.target_.task,
            "parameters": parameters,
            "encoder": self.encoder_.to_json(),
            "target": self.target_.to_json(),
            "history": self.history_,
            "seed": self.seed_,
        }
        storage.write(path, state, self.model_)

    @classmethod
    def load(cls: type[Self], path: str | os.PathLike[str]) -> Self:
        """Returns the estimator that `save` wrote, on any backend."""
        state, model = storage.read(path)
        if (state["task"] == "regression") != (cls._target_kind is Values):
            other = "NumEmbedRegressor" if state["task"] == "regression" else "NumEmbedClassifier"
            raise ValueError(f"{path} holds a {other}. Open it with `{other}.load`.")
        parameters = state["parameters"]
        if isinstance(parameters.get("class_weight"), list):
            parameters["class_weight"] = dict(parameters["class_weight"])
        estimator = cls(**parameters)
        encoder = TableEncoder.from_json(state["encoder"])
        target = cls._target_kind.from_json(state["target"])
        estimator._set_fitted(encoder, target, model, state["history"], state["seed"])
        return estimator

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _check_parameters(self) -> None:
        check_choice("backbone", self.backbone, BUILDERS)
        check_choice("preset", self.preset, PRESETS)
        if not isinstance(self.embedding, keras.layers.Layer):
            check_choice("embedding", self.embedding, ("auto", *KINDS, None))
        check_int("max_categories", self.max_categories)
        for name, check in (
            ("learning_rate", check_float),
            ("batch_size", check_count),
            ("max_steps", check_count),
            ("validation_fraction", check_rate),
        ):
            if getattr(self, name) is not None:
                check(name, getattr(self, name))

    def _class_factors(self, target: Any, y: np.ndarray, weight: Any) -> np.ndarray | None:
        """Returns what each class's rows have their weights multiplied by, if anything."""
        return None

    def _read_rows(
        self, columns: list[Column], y: Any, weight: Any, prefix: str
    ) -> tuple[np.ndarray, np.ndarray | None]:
        rows = len(columns[0].values)
        y = self._target_kind.read(y, f"{prefix}y")
        weight = None if weight is None else read_weights(weight, f"{prefix}sample_weight")
        for name, array, shape in (
            ("y", y, y.shape[:1]),
            ("sample_weight", weight, np.shape(weight)),
        ):
            if array is not None and shape != (rows,):
                raise ValueError(
                    f"`{prefix}{name}` must have one entry for each of the {rows} rows of "
                    f"`{prefix}x`. Received: shape {array.shape}"
                )
        return y, weight

    def _read_validation(
        self, data: Any, encoder: TableEncoder, target: Classes | Values, factors: Any
    ) -> tuple[list[Column], np.ndarray, Any]:
        if not isinstance(data, tuple | list) or len(data) not in (2, 3):
            raise ValueError(
                "`validation_data` must be (x, y) or (x, y, sample_weight). "
                f"Received: {type(data).__name__}"
            )
        x, y, weight = (*data, None)[:3]
        columns = encoder.match(read_columns(x), type(self).__name__)
        y, weight = self._read_rows(columns, y, weight, "validation ")
        y = target.encode(y, "validation y")
        return columns, y, _reweigh(weight, factors, y)

    def _set_fitted(
        self, encoder: TableEncoder, target: Any, model: keras.Model, history: Any, seed: int
    ) -> None:
        self.encoder_, self.target_, self.model_ = encoder, target, model
        self.history_, self.seed_ = history, seed
        self.n_features_in_ = len(encoder.names)
        self.__dict__.pop("feature_names_in_", None)
        if isinstance(encoder.names[0], str):
            self.feature_names_in_ = np.array(encoder.names, object)

    def _outputs(self, x: Any) -> np.ndarray:
        check_is_fitted(self)
        columns = self.encoder_.match(read_columns(x), type(self).__name__)
        return predict_in_chunks(self.model_, self.encoder_.encode(columns))


def _reweigh(weight: np.ndarray | None, factors: np.ndarray | None, y: np.ndarray) -> Any:
    if factors is None:
        return weight
    return read_weights(factors[y] * (1.0 if weight is None else weight), "class_weight")
