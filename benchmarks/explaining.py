"""`explain` on hmeq: its time beside SHAP's and CatBoost's, its accuracy, and `embed`'s neighbours.

    python -m benchmarks.explaining

`KernelExplainer` is timed on 10 rows, and its time scaled to 2,000. The exact Shapley values come
from all subsets of 8 columns, for a model fitted on those alone.
"""

import itertools
import math
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logit
from sklearn.metrics import roc_auc_score
from sklearn.neighbors import KNeighborsClassifier

import keras_numembed as kne
from benchmarks import peers
from benchmarks.runs import make_parser, run_once

ROWS, KERNEL_ROWS = 2000, 10


def exact_values(
    predict: Callable[[pd.DataFrame], np.ndarray], rows: pd.DataFrame, background: pd.DataFrame
) -> np.ndarray:
    """Applies Shapley's formula to every subset of the raw columns."""
    names = list(rows)
    own = rows.iloc[np.arange(len(rows)).repeat(len(background))].reset_index(drop=True)
    other = pd.concat([background] * len(rows), ignore_index=True)
    worth = {}
    for flags in itertools.product([0, 1], repeat=len(names)):
        mixed = other.assign(**{name: own[name] for name in itertools.compress(names, flags)})
        worth[flags] = predict(mixed).reshape(len(rows), -1).mean(axis=1)
    values = np.zeros(rows.shape)
    for flags, column in itertools.product(worth, range(len(names))):
        if not flags[column]:
            gain = worth[(*flags[:column], 1, *flags[column + 1 :])] - worth[flags]
            values[:, column] += gain / len(names) / math.comb(len(names) - 1, sum(flags))
    return values


def seconds_of(function: Callable[..., Any], *arguments: Any, **options: Any) -> float:
    """Times one call."""
    start = time.perf_counter()
    function(*arguments, **options)
    return round(time.perf_counter() - start, 2)


def speed(data: Any) -> dict[str, float]:
    """Returns the seconds for 2,000 rows, and the AUC of 5 neighbours by `embed`."""
    import catboost
    import shap

    ours, rival = (peers.fit(m, data.task, data.train, data.val) for m in ("ours", "CatBoost"))
    rows = pd.concat([data.test[0], data.val[0]])[:ROWS]
    neighbours = KNeighborsClassifier(5).fit(ours.embed(data.train[0]), data.train[1])
    auc = roc_auc_score(data.test[1], neighbours.predict_proba(ours.embed(data.test[0]))[:, 1])

    def predict(array: np.ndarray) -> np.ndarray:
        return ours.predict_proba(pd.DataFrame(array, columns=rows.columns))[:, 1]

    kernel = shap.KernelExplainer(predict, data.train[0][:20].astype(object))
    kernel_seconds = seconds_of(kernel.shap_values, rows[:KERNEL_ROWS], silent=True)
    categories = list(rows.select_dtypes("category"))
    pool = catboost.Pool(peers.prepare("CatBoost", rows), cat_features=categories)
    return {
        "explain": seconds_of(kne.explain, ours, rows, verbose=0),
        "kernel_explainer": round(kernel_seconds * ROWS / KERNEL_ROWS),
        "catboost": seconds_of(rival.get_feature_importance, pool, type="ShapValues"),
        "neighbours_auc": auc,
    }


def accuracy(data: Any) -> dict[str, float]:
    """Compares with the exact values for 40 rows and a background of 50."""
    train, val, (x, _) = ((x.iloc[:, -8:], y) for x, y in (data.train, data.val, data.test))
    ours, background = peers.fit("ours", data.task, train, val), train[0][:50]

    def log_odds(rows: pd.DataFrame) -> np.ndarray:
        return logit(ours.predict_proba(rows)[:, 1].clip(1e-30, 1 - 2**-25))  # float32 reaches 1.

    exact = exact_values(log_odds, x[:40], background)
    found = kne.explain(ours, x[:40], background=background, verbose=0).values
    return {"correlation": float(np.corrcoef(found.ravel(), exact.ravel())[0, 1])}


def run(job: Callable[[Any], dict[str, float]], folder: Path) -> dict[str, float]:
    """Makes one measurement. Both peers' mixed rows would set off warnings."""
    warnings.simplefilter("ignore", kne.DriftWarning)
    return job(kne.datasets.load("hmeq", folder, as_frame=True))


def main(argv: list[str] | None = None) -> None:
    arguments = make_parser(__doc__, "explaining").parse_args(argv)
    for job in (speed, accuracy):
        run_once(arguments.output, {"job": job.__name__}, run, job, arguments.data)


if __name__ == "__main__":
    main()
