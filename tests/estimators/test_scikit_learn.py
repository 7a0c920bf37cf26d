"""The estimators under scikit-learn's own checks and tools."""

import keras
import numpy as np
import pytest
from sklearn.base import clone
from sklearn.inspection import PartialDependenceDisplay, permutation_importance
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import keras_numembed as kne
from tests.estimators.tables import SMALL, messy
from tests.helpers import table

EXPECTED_FAILURES = dict.fromkeys(
    [f"check_sample_weight_equivalence_on_{kind}_data" for kind in ("dense", "sparse")],
    "A repeated row falls in other batches than a weighted one, so the steps differ.",
)
CHECKED = {**SMALL, "max_steps": 1, "learning_rate": 0.05}
# These checks judge what a model has learned. The others look at shapes, types and errors.
NEED_TRAINING = ("_train", "_classes", "_class_weight", "_one_label", "_multioutput")


# The checks fit about 200 models, and only PyTorch does so without compiling each one.
@pytest.mark.slow
@pytest.mark.skipif(keras.backend.backend() != "torch", reason="run on PyTorch")
@pytest.mark.filterwarnings("ignore:Columns", "ignore::keras_numembed.TrainingWarning")
@parametrize_with_checks(
    [kne.NumEmbedRegressor(**CHECKED), kne.NumEmbedClassifier(**CHECKED)],
    expected_failed_checks=lambda estimator: EXPECTED_FAILURES,
)
def test_check_estimator(estimator, check):
    if any(part in check.func.__name__ for part in NEED_TRAINING):
        estimator = clone(estimator).set_params(max_steps=24)
    check(estimator)


@pytest.mark.slow
def test_a_pipeline_in_a_parallel_grid_search():
    pipeline = make_pipeline(StandardScaler(), kne.NumEmbedRegressor(**SMALL))
    grid = {"numembedregressor__learning_rate": [1e-6, 0.02]}
    x, y = table(300)
    split = [(np.arange(200), np.arange(200, 300))]
    search = GridSearchCV(pipeline, grid, cv=split, n_jobs=2, refit=False).fit(x, y)
    assert search.best_index_ == 1 and search.best_score_ > 0.7


def test_cross_validated_auc():
    frame, y = messy()
    labels = np.where(y > 2, "yes", "no")
    scores = cross_val_score(
        kne.NumEmbedClassifier(**SMALL), frame, labels, cv=2, scoring="roc_auc"
    )
    assert scores.min() > 0.9


def test_inspection():
    frame, y = messy()
    regressor = kne.NumEmbedRegressor(**SMALL).fit(frame, y)
    importance = permutation_importance(regressor, frame, y, n_repeats=2, random_state=0)
    assert frame.columns[importance.importances_mean.argmin()] == "price $"
    display = PartialDependenceDisplay.from_estimator(
        regressor, frame, ["city"], categorical_features=["city"]
    )
    lima, oslo, _ = display.pd_results[0].average[0]
    assert oslo - lima == pytest.approx(2, abs=0.4)
