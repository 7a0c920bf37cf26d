"""What the regressor and the classifier share."""

import copy
import functools
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, ClassVar, TypeVar

import keras
import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, RegressorMixin, is_regressor
from sklearn.utils.validation import check_is_fitted

from keras_numembed.data.arrays import to_numpy
from keras_numembed.data.labels import (
    check_one_weight_a_row,
    in_order,
    names_of_target,
    read_labels,
)
from keras_numembed.data.schema import Schema
from keras_numembed.data.targets import check_threshold
from keras_numembed.estimators import storage
from keras_numembed.estimators.raw_rows import RawRows
from keras_numembed.estimators.scoring import MONITOR, Scoring, read_scoring
from keras_numembed.estimators.target_decoder import TargetDecoder
from keras_numembed.migrations.estimators import upgrade_pickle
from keras_numembed.models.ensembling import members_of
from keras_numembed.models.explaining.explanation import feature_importances
from keras_numembed.models.table_model import TableModel, uncompiled
from keras_numembed.training.callbacks import deadline_after, seconds_until
from keras_numembed.training.pack.members import as_arguments
from keras_numembed.training.pack.preset import has_pack
from keras_numembed.training.randomness import borrowed_randomness, draw_seed
from keras_numembed.training.recipe import Recipe
from keras_numembed.training.splitting import VALIDATION_FRACTION

Self = TypeVar("Self", bound="NumEmbedEstimator")
_WORKED_OUT_ON_USE = ("model_", "_importances", "_embedder")


@dataclass(kw_only=True, eq=False, repr=False)
class NumEmbedEstimator(BaseEstimator):
    """Infers a schema, and builds and trains by the recipe. `NumEmbedRegressor` has the docs."""

    backbone: str = "tabm"
    embedding: Any = "auto"
    backbone_options: Mapping[str, Any] | None = None
    preset: str = "default"
    learning_rate: float | None = None
    weight_decay: float | None = None
    batch_size: int | None = None
    max_steps: int | None = None
    time_limit: float | None = None
    monotonic_cst: Any = None
    scoring: Any = "loss"
    validation_fraction: float | None = VALIDATION_FRACTION
    categorical_features: Any = None
    numerical_features: Any = None
    text_features: Any = None
    max_categories: int | None = None
    random_state: Any = None
    verbose: int = 1
    refit: bool = False
    sigma: float | None = Recipe.sigma
    fine_sigma: float | None = Recipe.fine_sigma
    piecewise_scale: float = Recipe.piecewise_scale

    # As for `GroupKFold`, scikit-learn routes `groups` here without being asked to.
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": True}

    def fit(
        self: Self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
        validation_data: Any = None,
        groups: Any = None,
        callbacks: Sequence[keras.callbacks.Callback] | None = None,
    ) -> Self:
        """Trains a new model, and keeps the weights with the best validation score.

        After Ctrl-C, the estimator has the best weights so far.

        Args:
            X: Any table that `Schema.infer` takes, except a stream.
            y: One target a row, or several.
            sample_weight: One weight a row. A row of weight 0 is left out.
            X_val, y_val, sample_weight_val: Rows that choose when to stop, and calibrate the
                result. Without them, `validation_fraction` of the rows do so, and the fit is then
                repeated on all rows.
            validation_data: The same, as (x, y) or (x, y, sample_weight).
            groups: One label a row, such as a customer's ID. A group's rows are held out together.
            callbacks: Keras callbacks, such as `TensorBoard`. They see the validated fit, and not
                its repetition on all rows.
        """
        parameters = self.get_params(deep=False)
        recipe = Recipe(
            **{f.name: parameters[f.name] for f in fields(Recipe) if f.name in parameters}
        )
        deadline = deadline_after(recipe.time_limit)
        scorer, seed = read_scoring(self.scoring), draw_seed(self.random_state)
        callbacks = _read_callbacks(callbacks)
        training = self._read(X, y, sample_weight)
        given = _read_validation(validation_data, X_val, y_val, sample_weight_val)
        names = names_of_target(y)
        validation = given and self._read(
            given[0], in_order(given[1], names), given[2], "validation "
        )
        schema = self._infer_schema(training, validation, names, groups)
        weighted, weighted_validation = self._with_class_weight(schema, training, validation)
        head = {key: parameters[key] for key in ("loss", "tweedie_power") if key in parameters}
        so_far = keras.callbacks.History()
        options: dict[str, Any] = {"verbose": self.verbose, "callbacks": [*callbacks, so_far]}
        with borrowed_randomness(seed):
            model = recipe.build(schema, monotonic_cst=self.monotonic_cst, **head)
            if scorer:
                in_training = copy.copy(self)._set_fitted(model, {}, seed)
                options["callbacks"].insert(0, Scoring(scorer, in_training, training, validation))
                options |= {"monitor": MONITOR, "mode": "max"}
            if recipe.time_limit is not None:
                options["time_limit"] = seconds_until(deadline)
            try:
                history = recipe.train(
                    model,
                    X,
                    weighted.y,
                    sample_weight=weighted.weight,
                    validation_data=weighted_validation,
                    validation_fraction=self.validation_fraction,
                    groups=groups,
                    **options,
                )
            except KeyboardInterrupt:
                if so_far.history:
                    self._set_fitted(uncompiled(model), so_far.history, seed)
                raise
        return self._set_fitted(uncompiled(model), history.history, seed)

    @property
    def schema_(self) -> Any:
        return self.table_model_.schema

    encoder_ = schema_

    @property
    def target_(self) -> "TargetDecoder":
        return TargetDecoder(self.table_model_)

    @functools.cached_property
    def model_(self) -> keras.Model:
        model = keras.Model(
            self.table_model_.input, self.table_model_.output, name=self.table_model_.name
        )
        model(model.input)  # Keras exports only a model that has been called.
        return model

    @property
    def feature_importances_(self) -> np.ndarray:
        check_is_fitted(self)
        if not self.schema_.summaries:  # scikit-learn's tools ask with `hasattr`.
            raise AttributeError("Its schema has no typical values: use `explain`, or fit again.")
        return self._importances.copy()

    @property
    def best_params_(self) -> dict[str, Any]:
        check_is_fitted(self)
        if not has_pack(self.table_model_):
            raise AttributeError("Only a fit with preset='pack' has `best_params_`.")
        return as_arguments(self.table_model_)

    def embed(self, X: Any) -> np.ndarray:
        """Returns one vector a row, for neighbours and clustering.

        It is the first hidden layer of TabM or an MLP, and the last of the other backbones.
        """
        check_is_fitted(self)
        return self._embedder.predict(X, verbose=0).astype(np.float32)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes the fitted estimator to one file, whole or not at all. It holds no pickle."""
        check_is_fitted(self)
        parameters = self.get_params(deep=False)
        if isinstance(self.random_state, np.random.RandomState | np.random.Generator):
            parameters["random_state"] = self.seed_
        state = {"parameters": parameters, "history": self.history_, "seed": self.seed_}
        storage.write(path, state, self.table_model_)

    @classmethod
    def load(cls: type[Self], path: str | os.PathLike[str]) -> Self:
        """Returns the estimator that `save` wrote, on any backend."""
        state, model = storage.read(path)
        is_regression = model.schema.task == "regression"
        if is_regression != issubclass(cls, RegressorMixin):
            other = "NumEmbedRegressor" if is_regression else "NumEmbedClassifier"
            raise ValueError(f"{path} holds a {other}. Open it with `{other}.load`.")
        return cls(**state["parameters"])._set_fitted(model, state["history"], state["seed"])

    def export(
        self,
        path: str | os.PathLike[str],
        format: str | None = None,
        *,
        levels: Any = None,
        reader: str | os.PathLike[str] | None = None,
    ) -> None:
        """Writes a file that takes raw columns, and gives what `predict` or `predict_proba` does.

        The arguments are as in `TableModel.export`.
        """
        check_is_fitted(self)
        options = {
            "levels": levels,
            "reader": reader,
            "threshold": getattr(self, "threshold", None),
        }
        self.table_model_.export(path, format, as_estimator=True, **options)

    def __dir__(self) -> list[str]:
        # A notebook's display reads all that is listed, and these would run or build a model.
        names = set(object.__dir__(self)) - {"feature_importances_", *_WORKED_OUT_ON_USE}
        return [name for name in names if hasattr(self, name)]

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        return {key: state[key] for key in state if key not in _WORKED_OUT_ON_USE}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(upgrade_pickle(state))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags

    def _check_y(self, y: np.ndarray, name: str) -> np.ndarray:
        return y

    def _as_predicted(self, y: Any) -> np.ndarray:
        """Returns y with its columns, numbers and labels as `predict` gives them."""
        target = self.schema_.target
        return target.respell(to_numpy(in_order(y, target.names), "y"))

    def _with_class_weight(
        self, schema: Schema, training: RawRows, validation: RawRows | None
    ) -> tuple[RawRows, RawRows | None]:
        return training, validation

    def _read(self, x: Any, y: Any, weight: Any, prefix: str = "") -> RawRows:
        if y is None:  # In scikit-learn's words, which its checks look for.
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None"
            )
        rows = len(np.atleast_1d(to_numpy(y, f"{prefix}y")))  # `train` compares it with x.
        (labels,), (weights,) = read_labels(x, y, weight, rows, prefix=prefix)
        check_one_weight_a_row(weights, prefix)
        return RawRows(x, self._check_y(np.asarray(labels), f"{prefix}y"), weights)

    def _infer_schema(
        self, training: RawRows, validation: RawRows | None, names: Sequence[str], groups: Any
    ) -> Schema:
        """Rows that a refit learns from count too, and may add levels and classes.

        `names` are those of y's columns.
        """
        infer = functools.partial(
            Schema.infer,
            task="regression" if is_regressor(self) else "classification",
            pos_label=getattr(self, "pos_label", None),
            categorical_features=self.categorical_features,
            numerical_features=self.numerical_features,
            text_features=self.text_features,
            max_categories=self.max_categories,
        )
        if names and training.y.ndim > 1:
            training = training._replace(y=pd.DataFrame(training.y, columns=names))
        elif names:
            training = training._replace(y=pd.Series(training.y, name=names[0]))
        if names and isinstance(training.x, pd.DataFrame) and len(training.x) == len(training.y):
            training.y.index = training.x.index
        schema = infer(training.x, training.y, sample_weight=training.weight, groups=groups)
        check_threshold(getattr(self, "threshold", None), schema.target)
        if not (validation and self.refit):
            return schema
        schema.transform(validation.x, name="validation x")  # It warns of rows in other units.
        target = schema.target
        if target.has_classes and not set(target.respell(validation.y).flat) & set(target.classes):
            target.encode(
                validation.y, "validation y"
            )  # None is known: they are spelled otherwise.
        return infer(iter([training, validation]))

    def _set_fitted(self: Self, model: TableModel, history: Mapping[str, Any], seed: int) -> Self:
        for name in (*_WORKED_OUT_ON_USE, "feature_names_in_"):
            self.__dict__.pop(name, None)
        self.table_model_, self.history_, self.seed_ = model, history, seed
        names = self.schema_.names
        self.n_features_in_ = len(names)
        if isinstance(names[0], str) and self.schema_.has_text_names:
            self.feature_names_in_ = np.array(names, object)
        return self

    def _predict(self, x: Any) -> np.ndarray:
        check_is_fitted(self)
        return self.target_.reshape(self.table_model_.predict(x, verbose=0))

    @functools.cached_property
    def _importances(self) -> np.ndarray:
        return feature_importances(self.table_model_)

    @functools.cached_property
    def _embedder(self) -> TableModel:
        # Later layers keep little but the prediction, and find worse neighbours.
        model = self.table_model_
        model = members_of(model)[0] if has_pack(model) else model
        layers = {layer.name: layer for layer in model.layers}
        hidden = layers["dense_1"].output if "dense_1" in layers else layers["head"].input
        vectors = keras.ops.mean(hidden, axis=1) if len(hidden.shape) == 3 else hidden
        return TableModel(model.input, vectors, schema=self.schema_)


def _read_callbacks(given: Any) -> list[keras.callbacks.Callback]:
    callbacks = [] if given is None else keras.tree.flatten(given)
    if not all(isinstance(one, keras.callbacks.Callback) for one in callbacks):
        raise ValueError(f"`callbacks` must list Keras callbacks. Received: {given!r}")
    return callbacks


def _read_validation(data: Any, *parts: Any) -> tuple[Any, Any, Any] | None:
    """Returns (x, y, weight) from either spelling of the validation rows."""
    given = [
        name
        for name, part in zip(("X_val", "y_val", "sample_weight_val"), parts, strict=True)
        if part is not None
    ]
    if given and (data is not None or given[:2] != ["X_val", "y_val"]):
        given += ["validation_data"] * (data is not None)
        raise ValueError(
            f"Give both `X_val` and `y_val`, or else `validation_data`. Received: {given}"
        )
    if data is None:
        return (parts[0], parts[1], parts[2]) if given else None
    if not isinstance(data, tuple | list) or len(data) not in (2, 3):
        raise ValueError(
            "`validation_data` must be (x, y) or (x, y, sample_weight). "
            f"Received: {type(data).__name__}"
        )
    return keras.utils.unpack_x_y_sample_weight(data)
