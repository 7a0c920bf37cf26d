"""Fitting our estimators or a peer's, with its defaults, on the same raw frames."""

import math
from typing import Any

import pandas as pd
from sklearn import ensemble, metrics

import keras_numembed as kne

_MAX_HISTOGRAM_LEVELS = 255


def prepare(method: str, x: pd.DataFrame) -> pd.DataFrame:
    """Gives a peer each date as seconds, and categories in a form that it takes."""
    if method == "ours":
        return x
    x = x.copy()
    for name in x.select_dtypes("datetime"):
        x[name] = (x[name] - pd.Timestamp(0)).dt.total_seconds()
    for name in x.select_dtypes("category"):
        if method != "HistGradientBoosting":
            x[name] = x[name].astype(object).fillna("").astype(str).astype("category")
        elif len(x[name].cat.categories) > _MAX_HISTOGRAM_LEVELS:
            x[name] = x[name].cat.codes
    return x.fillna(dict.fromkeys(x.select_dtypes("number"), 0)) if method == "RealMLP" else x


def fit(method: str, task: str, train: Any, val: Any, seed: int = 0, **options: Any) -> Any:
    """Returns the fitted model. Each split is (x, y) or (x, y, weight), and is prepared here."""
    kind = "Regressor" if task == "regression" else "Classifier"
    (x, y, weight), (x_val, y_val, weight_val) = (
        (prepare(method, split[0]), *split[1:], None)[:3] for split in (train, val)
    )
    if method == "CatBoost":
        import catboost

        names = list(x.select_dtypes("category"))
        options |= {"random_seed": seed, "verbose": 0, "allow_writing_files": False}
        held_out = catboost.Pool(x_val, y_val, names, weight=weight_val)
        model = getattr(catboost, f"CatBoost{kind}")(**options)
        return model.fit(catboost.Pool(x, y, names, weight=weight), eval_set=held_out)
    if method == "RealMLP":
        import pytabkit

        return getattr(pytabkit, f"RealMLP_TD_{kind}")(random_state=seed).fit(x, y, x_val, y_val)
    if method == "ours":
        model = getattr(kne, f"NumEmbed{kind}")(random_state=seed, verbose=0, **options)
    else:
        options |= {"max_iter": 1000, "early_stopping": True, "random_state": seed}
        model = getattr(ensemble, f"HistGradientBoosting{kind}")(**options)
    return model.fit(x, y, weight, X_val=x_val, y_val=y_val, sample_weight_val=weight_val)


def score(method: str, task: str, model: Any, x: pd.DataFrame, y: Any) -> float:
    """Returns the RMSE or the log loss."""
    if task == "regression":
        return metrics.root_mean_squared_error(y, model.predict(prepare(method, x)))
    return metrics.log_loss(y, model.predict_proba(prepare(method, x)), labels=model.classes_)


def score_model(task: str, model: Any, x: pd.DataFrame, y: Any) -> float:
    """The same for a Keras model with a schema."""
    predicted = model.predict(x, verbose=0)
    if task == "regression":
        return float(metrics.root_mean_squared_error(y, predicted))
    return float(metrics.log_loss(y, predicted, labels=list(model.schema.classes)))


def show(score: float) -> str:
    """Formats a score as the docs do."""
    return "-" if math.isnan(score) else f"{score:.4f}" if score < 100 else f"{score:,.0f}"
