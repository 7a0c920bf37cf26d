"""What the regressor and the classifier share."""

import copy
import functools
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields
from typing import Any, ClassVar, TypeVar

import keras
import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted

from keras_numembed import legacy
from keras_numembed.arguments import check_rate
from keras_numembed.data.rows import Rows
from keras_numembed.data.targets import Target
from keras_numembed.estimators import scoring, storage
from keras_numembed.estimators.inspection import Inspection
from keras_numembed.estimators.reading import read_rows
from keras_numembed.estimators.views import EncoderView, TargetView
from keras_numembed.models.examples import Reader
from keras_numembed.models.export import export_raw
from keras_numembed.models.export.plan import Plan
from keras_numembed.models.inputs import rows_of_columns
from keras_numembed.models.outputs import describe_outputs
from keras_numembed.models.table_model import TableModel
from keras_numembed.training.callbacks import History, deadline_after
from keras_numembed.training.holdout import split_rows
from keras_numembed.training.randomness import borrowed_randomness, draw_seed
from keras_numembed.training.recipe import Recipe
from keras_numembed.training.sources import RowSource

Self = TypeVar("Self", bound="NumEmbedEstimator")
Method = TypeVar("Method", bound=Callable[..., Any])

_VIEWS = ("model_", "encoder_", "target_", "schema_", "_inspection")


def takes_lower_case_x(method: Method) -> Method:
    """Lets `x=` stand for `X=`. In the signature, scikit-learn would take it for metadata."""

    @functools.wraps(method)
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        alias = {"X": kwargs.pop("x")} if "x" in kwargs else {}
        return method(*args, **alias, **kwargs)

    return wrapper  # type: ignore[return-value]


class NumEmbedEstimator(BaseEstimator):
    """Infers a schema, and builds and trains by the recipe. `NumEmbedRegressor` has the docs."""

    # As for `GroupKFold`, scikit-learn routes `groups` here without being asked to.
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"groups": True}

    @takes_lower_case_x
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
        parameters = vars(self)
        recipe = Recipe(
            **{f.name: parameters[f.name] for f in fields(Recipe) if f.name in parameters}
        )
        deadline = deadline_after(recipe.time_limit)
        scorer, seed = scoring.read_scoring(self.scoring), draw_seed(self.random_state)
        if self.validation_fraction is not None:
            check_rate("validation_fraction", self.validation_fraction)
        if y is None:  # In scikit-learn's words, which its checks look for.
            raise ValueError(
                f"{type(self).__name__} requires y to be passed, but the target y is None"
            )
        callbacks = _read_callbacks(callbacks)
        validation = _read_validation(validation_data, X_val, y_val, sample_weight_val)
        schema, rows, later = read_rows(self, (X, y, sample_weight), groups, validation)
        head = {key: parameters[key] for key in ("loss", "tweedie_power") if key in parameters}

        with borrowed_randomness(seed):
            model = recipe.build(schema, monotonic_cst=self.monotonic_cst, **head)
            reader = Reader(model, describe_outputs(model))
            split = split_rows(
                RowSource(reader, rows.encode(schema, "y")),
                validation_data=later and RowSource(reader, later.encode(schema, "validation y")),
                validation_fraction=self.validation_fraction,
                refit=recipe.refit,
            )
            so_far = History()
            options: dict[str, Any] = {"verbose": self.verbose, "callbacks": [*callbacks, so_far]}
            judged = later if split.held_out is None else rows.take(split.held_out)
            if judged and scorer:
                in_training = copy.copy(self)._set_fitted(model, {}, seed)
                options["callbacks"].insert(0, scoring.Scoring(scorer, in_training, judged))
                options |= {"monitor": scoring.MONITOR, "mode": "max"}
            try:
                history = recipe.fit_split(split, deadline, **options)
            except KeyboardInterrupt:
                if so_far.history:
                    self._set_fitted(_uncompiled(model), so_far.history, seed)
                raise
        return self._set_fitted(_uncompiled(model), history.history, seed)

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each column's share of the mean absolute Shapley value, over made-up typical rows."""
        check_is_fitted(self)
        return self._inspection.importances.copy()

    @takes_lower_case_x
    def embed(self, X: Any) -> np.ndarray:
        """Returns one vector a row, for neighbours and clustering.

        It is the first hidden layer of TabM or an MLP, and the last of the other backbones.
        """
        rows = self._read(X)
        return self._inspection.embed(rows)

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
        is_regression = state["task"] == "regression"
        if is_regression != issubclass(cls, RegressorMixin):
            other = "NumEmbedRegressor" if is_regression else "NumEmbedClassifier"
            raise ValueError(f"{path} holds a {other}. Open it with `{other}.load`.")
        return cls(**state["parameters"])._set_fitted(model, state["history"], state["seed"])

    def export(
        self, path: str | os.PathLike[str], format: str = "tf_saved_model", *, levels: Any = None
    ) -> None:
        """Writes a file that takes raw columns, and gives what `predict` or `predict_proba` does.

        The arguments are as in `TableModel.export`.
        """
        check_is_fitted(self)
        self.table_model_.check_levels(levels)
        export_raw(Plan.of(self.table_model_, levels, self.target_.ending(levels)), path, format)

    def __getstate__(self) -> dict[str, Any]:
        return {key: one for key, one in super().__getstate__().items() if key not in _VIEWS}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = legacy.upgrade_estimator(state)
        # An older pickle lacks the later parameters. A user's subclass may need arguments.
        ours = next(one for one in type(self).__mro__ if one.__module__.startswith(__package__))
        super().__setstate__(state if "refit" in state else {**vars(ours()), **state})
        if "table_model_" in state:
            self._set_fitted(self.table_model_, self.history_, self.seed_)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags

    def _check_y(self, y: np.ndarray, name: str) -> np.ndarray:
        raise NotImplementedError

    def _infer_target(self, y: np.ndarray) -> Target:
        raise NotImplementedError

    def _set_fitted(self: Self, model: Any, history: Mapping[str, Any], seed: int) -> Self:
        schema = self.schema_ = model.schema
        self.table_model_, self.history_, self.seed_ = model, history, seed
        self.model_ = keras.Model(model.input, model.output, name=model.name)
        self.model_(model.input)  # Keras exports only a model that has been called.
        self._inspection = Inspection(model)
        self.encoder_ = EncoderView(schema)
        self.target_ = TargetView(schema.target, describe_outputs(model)[0].readout)
        self.n_features_in_ = len(schema.names)
        self.__dict__.pop("feature_names_in_", None)
        if isinstance(schema.names[0], str) and schema.has_text_names:
            self.feature_names_in_ = np.array(schema.names, object)
        return self

    def _read(self, x: Any) -> Rows:
        check_is_fitted(self)
        return rows_of_columns(self.schema_, self.schema_.match(x, owner=type(self).__name__))

    def _outputs(self, x: Any) -> np.ndarray:
        rows = self._read(x)
        return self.table_model_.run_rows(rows)


def _uncompiled(model: keras.Model) -> keras.Model:
    return TableModel.like(model, model.input, model.output, model.name)


def _read_callbacks(given: Any) -> list[keras.callbacks.Callback]:
    callbacks = [] if given is None else keras.tree.flatten(given)
    if not all(isinstance(one, keras.callbacks.Callback) for one in callbacks):
        raise ValueError(f"`callbacks` must list Keras callbacks. Received: {given!r}")
    return callbacks


def _read_validation(data: Any, *parts: Any) -> tuple[Any, ...] | None:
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
        return parts if given else None
    if not isinstance(data, tuple | list) or len(data) not in (2, 3):
        raise ValueError(
            "`validation_data` must be (x, y) or (x, y, sample_weight). "
            f"Received: {type(data).__name__}"
        )
    return (*data, None)[:3]
