"""A fit gives a model that has learned, or says that it has not."""

import itertools
import warnings

import keras
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import average_precision_score, log_loss, r2_score

import keras_numembed as kne
from keras_numembed.estimators import scoring
from keras_numembed.models.losses import LOSSES
from keras_numembed.training import callbacks
from tests.estimators.tables import SMALL
from tests.helpers import table

X, Y = table(500)
RARE = X[:, 0] > np.sort(X[:, 0])[-7]


@pytest.mark.filterwarnings("error::UserWarning")
def test_a_good_fit_is_quiet_and_a_useless_one_is_not():
    kne.NumEmbedRegressor(**SMALL).fit(X, Y)
    for y, options in (
        (Y[::-1], SMALL | {"embedding": "auto"}),
        (Y, SMALL | {"learning_rate": 1e-9}),
    ):
        with pytest.warns(kne.TrainingWarning, match="no better than a constant"):
            kne.NumEmbedRegressor(**options).fit(X, y)


@pytest.mark.filterwarnings("ignore:The model has not learned from the validation rows")
def test_when_setting_up_takes_all_the_time_the_model_still_learns_and_says_so(monkeypatch):
    ticks = itertools.count(step=20)
    monkeypatch.setattr(callbacks.time, "monotonic", lambda: next(ticks))
    x = table(20_000, 8)[0]
    y = x[:, 0] + x[:, 1] ** 2
    options = SMALL | {"max_steps": 2048, "time_limit": 10, "embedding": "Q-L"}
    with pytest.warns(kne.TrainingWarning, match="over its `time_limit`"):
        regressor = kne.NumEmbedRegressor(**options).fit(x, y)
    assert r2_score(y[:500], regressor.predict(x[:500])) > 0.95
    assert len(regressor.history_["loss"]) == 2  # It ended at step 256, in epochs of 160.


def test_a_scorer_with_no_positive_to_rank_gives_way_to_the_loss():
    with pytest.warns(kne.TrainingWarning, match="the loss chose"):
        classifier = kne.NumEmbedClassifier(**SMALL, scoring="roc_auc").fit(X, RARE)
    assert classifier.predict_proba(X)[:, 1].mean() < 0.04


@pytest.mark.filterwarnings("ignore:The validation rows give no")
@pytest.mark.parametrize("name", ["neg_log_loss", "roc_auc_ovr"])
def test_a_scorer_that_needs_a_class_of_two_rows(name):
    y = np.where(np.arange(300) < 2, 2, Y[:300] > 0.5)
    assert kne.NumEmbedClassifier(**SMALL, scoring=name).fit(X[:300], y).score(X[:300], y) > 0.8


def test_a_scorer_gets_the_users_weights_alone_and_only_if_it_takes_them():
    y, rows = Y + np.random.default_rng(0).normal(size=500) > 2, slice(300, None)
    options = {**SMALL, "class_weight": "balanced", "scoring": "average_precision"}
    classifier = kne.NumEmbedClassifier(**options).fit(
        X[:300], y[:300], X_val=X[rows], y_val=y[rows]
    )
    expected = average_precision_score(y[rows], classifier.predict_proba(X[rows])[:, 1])
    assert max(classifier.history_["val_score"]) == pytest.approx(expected, rel=1e-4)
    for scorer in ("neg_max_error", lambda estimator, x, y: estimator.score(x, y)):
        with pytest.warns(kne.SettingsWarning, match="takes no `sample_weight`"):
            kne.NumEmbedRegressor(**SMALL | {"max_steps": 2}, scoring=scorer).fit(X, Y, Y + 2)


@pytest.mark.filterwarnings("ignore::keras_numembed.TrainingWarning")
def test_labels_by_coin_flip_on_a_tiny_table_get_about_the_base_rate():
    """On average: now and then, so few validation rows favour a model of noise by chance."""
    rng = np.random.default_rng(0)
    x, y = rng.normal(size=(1053, 5)), rng.integers(2, size=1053)
    classifiers = [kne.NumEmbedClassifier(random_state=seed, verbose=0) for seed in range(4)]
    probabilities = [one.fit(x[:53], y[:53]).predict_proba(x[53:]) for one in classifiers]
    assert np.mean([log_loss(y[53:], one) for one in probabilities]) < 0.76


@pytest.mark.filterwarnings("ignore::keras_numembed.TrainingWarning")
@pytest.mark.filterwarnings("error::keras_numembed.ColumnWarning")
def test_a_target_that_float32_blurs_is_named():
    y = 1e9 + (X[:, 0] + Y).astype(float)
    with pytest.warns(kne.TargetWarning, match="The target `y`"):
        kne.NumEmbedRegressor(**SMALL | {"max_steps": 2}, loss="gamma").fit(X, y)


def test_after_ctrl_c_the_estimator_has_the_best_weights_so_far():
    scores = []

    def scorer(estimator, x, y):
        if len(scores) == 8:
            raise KeyboardInterrupt
        scores.append(estimator.score(x, y))
        return scores[-1]

    regressor = kne.NumEmbedRegressor(**SMALL, scoring=scorer)
    with pytest.raises(KeyboardInterrupt):
        regressor.fit(X[:300], Y[:300], X_val=X[300:], y_val=Y[300:])
    assert regressor.score(X[300:], Y[300:]) == pytest.approx(max(scores))
    assert regressor.history_[scoring.MONITOR] == scores


def test_a_loaded_half_precision_model_still_gets_loss_scaling(tmp_path):
    keras.config.set_dtype_policy("mixed_float16")
    model = kne.build_mlp(3, embedding="L", hidden_dims=[4])
    kne.adapt(model, X, Y)
    model.save(tmp_path / "model.keras")
    keras.config.set_dtype_policy("float32")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    kne.train(loaded, X, Y, epochs=1, verbose=0)
    assert isinstance(loaded.optimizer, keras.optimizers.LossScaleOptimizer)


def test_a_frame_with_numbers_for_names_has_no_feature_names(tmp_path):
    regressor = kne.NumEmbedRegressor(**SMALL).fit(pd.DataFrame(X), Y)
    regressor.save(tmp_path / "file")
    for one in (regressor, kne.NumEmbedRegressor.load(tmp_path / "file")):
        assert not hasattr(one, "feature_names_in_")


@pytest.mark.parametrize("seed", range(24))
def test_any_small_table_gives_sensible_predictions_or_a_clear_refusal(seed):
    rng = np.random.default_rng(seed)
    rows, loss = round(2 * 100 ** rng.random()), [*LOSSES, None, None][seed % 8]
    every_kind = {
        "number": rng.normal(size=rows) * 10.0 ** rng.integers(-9, 9),
        "constant": np.ones(rows),
        "empty": np.full(rows, np.nan),
        "rare": np.arange(rows) == 0,
        "gaps": np.where(rng.random(rows) < 0.7, np.nan, rng.normal(size=rows)),
        "level": rng.integers(rng.integers(1, 80), size=rows).astype(str).astype(object) + "th",
    }
    frame = pd.DataFrame(every_kind).sample(rng.integers(1, 7), axis=1, random_state=seed)
    options = SMALL | {"max_steps": 24}
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", kne.NumEmbedWarning)
        if loss is None:
            y = np.minimum(rng.geometric(0.7, rows), 4)
            if len(set(y)) == 1:
                with pytest.raises(ValueError, match="1 class"):
                    kne.NumEmbedClassifier(**options).fit(frame, y)
                return
            found = kne.NumEmbedClassifier(**options).fit(frame, y).predict_proba(frame)
            np.testing.assert_allclose(found.sum(axis=1), 1)
            assert log_loss(y, found) < np.log(len(set(y))) + 0.3
        else:
            y = rng.lognormal(rng.integers(-5, 9), rng.random(), rows)
            found = kne.NumEmbedRegressor(**options, loss=loss).fit(frame, y).predict(frame)
            assert y.min() - np.ptp(y) <= found.min() and found.max() <= y.max() + np.ptp(y)
