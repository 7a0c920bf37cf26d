"""Searches over raw tables and other objectives."""

import keras
import keras_tuner
import numpy as np
import pytest
from keras_tuner.errors import FatalValueError
from sklearn.metrics import accuracy_score, log_loss

import keras_numembed as kne
from tests.shop import FRAME, NEW, NEW_PRICE, NEW_SOLD, PRICE, SOLD
from tests.tuning.searches import FIT, VALIDATION, X, Y, hypermodel, make_tuner


def test_a_raw_table_with_two_outputs_and_a_rule(tmp_path):
    y, held_out = {"price": PRICE, "sold": SOLD}, (NEW, {"price": NEW_PRICE, "sold": NEW_SOLD})
    options = {"loss": {"price": "quantile"}, "monotonic_cst": {"área m2": 1}, "embedding": "L"}
    model = kne.tuning.NumEmbedHyperModel(kne.Schema.infer(FRAME, y), **options)
    tuner, fit = make_tuner("TPETuner", tmp_path, 1, model), FIT | {"validation_data": held_out}
    tuner.search(FRAME, y, **fit, metrics=None)
    assert model.objective.name == "val_loss"
    np.random.seed(5)
    (best,) = tuner.get_best_models()
    assert np.random.random() == np.random.RandomState(5).random_sample()
    low, high = best.predict_quantiles(NEW, [0.1, 0.9])["price"].T
    assert np.mean((low < NEW_PRICE) & (high > NEW_PRICE)) == pytest.approx(0.8, abs=0.04)
    result = kne.tuning.retrain(tuner, FRAME, y, **fit, num_seeds=2)
    assert result.ensemble_score <= max(result.scores) + 1e-3
    with pytest.raises(ValueError, match="data.x differs"):
        tuner.search(FRAME.assign(town="x"), y, **fit)


def test_equal_accuracies_are_told_apart_by_the_loss(tmp_path):
    y, held_out = X[:, 0] > 2, (VALIDATION[0], np.arange(64) == 0)
    tuner = make_tuner("TPETuner", tmp_path, 3, hypermodel(task="binary"))
    tuner.search(X, y, **FIT | {"validation_data": held_out, "epochs": 5}, batch_size=8)
    predictions = [model.predict(held_out[0], verbose=0) for model in tuner.get_best_models(3)]
    ranks = [(-accuracy_score(held_out[1], p > 0.5), log_loss(held_out[1], p)) for p in predictions]
    assert ranks == sorted(ranks) and ranks[0][0] == ranks[1][0]
    assert kne.tuning.results_table(tuner).val_accuracy[0] == pytest.approx(-ranks[0][0], abs=1e-6)


def test_a_choice_that_takes_no_gaps_fails_alone(tmp_path):
    model = hypermodel(embedding=[None, "L"], normalization=None)
    tuner = make_tuner("TPETuner", tmp_path, 3, model)
    tuner.search(np.where(X > 2, np.nan, X), Y, **FIT)
    table = kne.tuning.results_table(tuner)
    assert set(zip(table.embedding, table.status, strict=True)) == {
        ("L", "COMPLETED"),
        ("none", "FAILED"),
    }


def test_an_objective_that_no_trial_reports_is_refused(tmp_path):
    objective = keras_tuner.Objective("val_mae", "min")
    tuner = kne.tuning.TPETuner(hypermodel(), objective, max_trials=1, directory=tmp_path)
    with pytest.raises(FatalValueError, match="`metric=`.*'val_mae'"):
        tuner.search(X, Y, **FIT)
    tuner.search(X, Y, **FIT, metrics=[keras.metrics.MeanAbsoluteError("mae")])
    assert list(kne.tuning.results_table(tuner).status) == ["COMPLETED"]
