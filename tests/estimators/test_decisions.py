"""The class that a classifier speaks of, its threshold, and targets as people have them."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.metrics import log_loss

import keras_numembed as kne
from tests.estimators.tables import SMALL, messy

FRAME, Y = messy()
LABELS = np.where(Y + np.random.default_rng(0).normal(size=400) > 4, "default", "repaid")


@pytest.fixture(scope="module")
def loans():
    return kne.NumEmbedClassifier(**SMALL, pos_label="default").fit(FRAME, LABELS)


def test_the_columns_stay_sorted_and_all_else_speaks_of_pos_label(loans):
    probabilities = loans.predict_proba(FRAME)
    assert loans.classes_.tolist() == ["default", "repaid"]
    assert log_loss(LABELS, probabilities) < 0.35
    np.testing.assert_allclose(loans.table_model_.predict(FRAME)[:, 0], probabilities[:, 0])
    found = kne.explain(loans, FRAME[:3])
    assert found.output_names == "log-odds of y = default"
    total = found.base_values + found.values.sum(axis=1)
    np.testing.assert_allclose(expit(total), probabilities[:3, 0], atol=1e-4)


def test_a_threshold_needs_no_new_fit_and_is_saved(loans, tmp_path):
    strict = pickle.loads(pickle.dumps(loans)).set_params(threshold=0.1)
    expected = np.where(loans.predict_proba(FRAME)[:, 0] >= 0.1, "default", "repaid")
    assert (expected != loans.predict(FRAME)).any()
    strict.save(tmp_path / "file")
    for one in (strict, kne.NumEmbedClassifier.load(tmp_path / "file")):
        assert one.predict(FRAME).tolist() == expected.tolist()
    legend = kne.plots.plot_explanation(strict, FRAME[:1]).get_legend()
    assert legend.get_texts()[-1].get_text() == "threshold: 10.0%"
    with pytest.raises(ValueError, match="fitted for the class 'default'"):
        strict.set_params(pos_label="repaid").predict(FRAME)


def test_a_wrapped_sigmoid_gives_the_probability_of_class_zero_if_asked():
    y = (LABELS == "repaid").astype(float)
    model = kne.build_mlp(kne.Schema.infer(FRAME, y, pos_label=0), embedding="L", hidden_dims=[8])
    kne.train(model, FRAME, y, epochs=10, learning_rate=0.02, verbose=0)
    assert np.corrcoef(model.predict(FRAME, verbose=0)[:, 0], y == 0)[0, 1] > 0.5


@pytest.mark.parametrize(
    ("options", "y", "message"),
    [
        ({"pos_label": "late"}, LABELS, "`pos_label` must hold only labels that training has"),
        ({"pos_label": 1}, np.arange(400) % 3, "`pos_label` needs a `y` of two classes"),
        ({"threshold": 0.3}, np.arange(400) % 3, "`threshold` needs a `y` of two classes"),
        ({"threshold": 30}, LABELS, "from 0 to 1"),
    ],
)
def test_what_cannot_decide_is_refused_before_training(options, y, message):
    with pytest.raises(ValueError, match=message):
        kne.NumEmbedClassifier(**options).fit(FRAME, y)


def test_amounts_as_text_are_learned_and_scored():
    y = pd.Series([f"{value:,.2f}" for value in 48_000 + 1000 * Y])
    regressor = kne.NumEmbedRegressor(**SMALL, scoring="r2").fit(FRAME, y)
    assert regressor.score(FRAME, y) > 0.8
    assert regressor.predict(FRAME).mean() == pytest.approx(48_000 + 1000 * Y.mean(), rel=0.01)


def test_the_columns_of_a_later_y_are_matched_by_name():
    y = pd.DataFrame({"price": Y, "rate": 50 - Y**2})
    swapped = y[["rate", "price"]]
    regressor = kne.NumEmbedRegressor(**SMALL)
    regressor.fit(FRAME[:300], y[:300], X_val=FRAME[300:], y_val=swapped[300:])
    assert regressor.score(FRAME, swapped) == regressor.score(FRAME, y) > 0.7
    model = regressor.table_model_
    model.compile("sgd", "mse")
    assert model.evaluate(FRAME, swapped, verbose=0) == model.evaluate(FRAME, y, verbose=0)


def test_a_column_that_is_left_out_has_no_importance():
    frame = FRAME.assign(**{"Unnamed: 0": range(400)})
    regressor = kne.NumEmbedRegressor(**SMALL | {"max_steps": 4}, scoring="r2").fit(frame, Y)
    assert len(regressor.feature_importances_) == 6 and regressor.feature_importances_[-1] == 0
    assert not kne.explain(regressor, FRAME[:2]).values[:, -1].any()
