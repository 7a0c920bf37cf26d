"""The paper's tables that scikit-learn can fetch, and where to get the others."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn import datasets
from sklearn.model_selection import train_test_split
from sklearn.utils import Bunch

from keras_numembed.datasets.dataset import RawTable
from keras_numembed.exceptions import FileWarning, warn


class Origin(NamedTuple):
    """A table's origin. `fetcher` is an OpenML id, or the name of a scikit-learn function."""

    task: str
    credit: str
    address: str
    fetcher: int | str | None = None


SOURCES = {
    "gesture": Origin("multiclass", "Madeo et al. (2013)", "https://www.openml.org/d/4538", 4538),
    "churn": Origin(
        "binary", "Kaggle", "https://www.kaggle.com/datasets/shrutimechlearn/churn-modelling"
    ),
    "california": Origin(
        "regression",
        "Pace and Barry (1997)",
        "https://www.dcc.fc.up.pt/~ltorgo/Regression/cal_housing.html",
        "fetch_california_housing",
    ),
    "house": Origin("regression", "DELVE, 1990 US census", "https://www.openml.org/d/574", 574),
    "adult": Origin("binary", "Becker and Kohavi (1996)", "https://www.openml.org/d/1590", 1590),
    "otto": Origin(
        "multiclass",
        "Otto Group",
        "https://www.kaggle.com/c/otto-group-product-classification-challenge/data",
    ),
    "higgs": Origin("binary", "Baldi et al. (2014)", "https://www.openml.org/d/23512", 23512),
    "facebook": Origin(
        "regression",
        "Singh et al. (2015)",
        "https://archive.ics.uci.edu/dataset/363/facebook+comment+volume+dataset",
    ),
    "santander": Origin(
        "binary", "Santander", "https://www.kaggle.com/c/santander-customer-transaction-prediction"
    ),
    "covertype": Origin(
        "multiclass",
        "Blackard and Dean (2000)",
        "https://archive.ics.uci.edu/dataset/31/covertype",
        "fetch_covtype",
    ),
    "microsoft": Origin(
        "regression", "Qin and Liu (2013)", "https://www.microsoft.com/en-us/research/project/mslr/"
    ),
}

_CALIFORNIA_ON_OPENML = 537
_ADULT_TEST_ROWS = 16_281
_ADULT_FIRST_TEST_WEIGHT = 226_802  # `fnlwgt` in the first row of the official test file.


def download(name: str) -> RawTable:
    """Fetches a table, or takes it from scikit-learn's cache, and splits it as the paper does."""
    source = SOURCES[name]
    if name == "california":
        bunch = _fetch_california()
    elif isinstance(source.fetcher, str):
        bunch = getattr(datasets, source.fetcher)()
    else:
        bunch = datasets.fetch_openml(data_id=source.fetcher, as_frame=False, parser="liac-arff")
    x, y = bunch.data, bunch.target if source.task == "regression" else _labels(bunch.target)
    if name == "higgs":
        complete = np.isfinite(x).all(axis=1)
        x, y = x[complete], y[complete]
    levels = bunch.get("categories") or {}
    columns = dict(zip(bunch.feature_names, x.T, strict=True))
    categorical = {
        key: np.array([None, *levels[key]])[np.nan_to_num(columns.pop(key), nan=-1).astype(int) + 1]
        for key in bunch.feature_names
        if key in levels
    }

    def split(rows: np.ndarray, seed: int) -> list[np.ndarray]:
        strata = None if source.task == "regression" else y[rows]
        return train_test_split(rows, test_size=0.2, random_state=seed, stratify=strata)

    rows = np.arange(len(y))
    if name == "adult":  # OpenML joins the two official files.
        start = 0 if columns["fnlwgt"][0] == _ADULT_FIRST_TEST_WEIGHT else len(y) - _ADULT_TEST_ROWS
        test = rows[start : start + _ADULT_TEST_ROWS]
        rest = np.setdiff1d(rows, test)
    else:
        rest, test = split(rows, 0)
    splits = [np.sort(part) for part in (*split(rest, 1), test)]
    frame, target = pd.DataFrame(columns | categorical), pd.Series(y, name="target")
    return RawTable(name, source.task, frame, list(categorical), (), target, splits, source.credit)


def _fetch_california() -> Any:
    """scikit-learn's one host often refuses. OpenML has the same districts, as totals."""
    try:
        return datasets.fetch_california_housing()
    except OSError:
        totals = datasets.fetch_openml(data_id=_CALIFORNIA_ON_OPENML, as_frame=True).frame
    warn(
        "California Housing came from OpenML, whose order of rows may not give the paper's split.",
        FileWarning,
    )
    columns = {
        "MedInc": totals.median_income,
        "HouseAge": totals.housing_median_age,
        "AveRooms": totals.total_rooms / totals.households,
        "AveBedrms": totals.total_bedrooms / totals.households,
        "Population": totals.population,
        "AveOccup": totals.population / totals.households,
        "Latitude": totals.latitude,
        "Longitude": totals.longitude,
    }
    x, y = pd.DataFrame(columns).to_numpy(float), totals.median_house_value.to_numpy(float) / 1e5
    return Bunch(data=x, target=y, feature_names=list(columns))


def _labels(target: Any) -> np.ndarray:
    return target.astype(str) if target.dtype == object else target
