"""Learning from every row, and holding rows out as the model will be used."""

from unittest import mock

import keras_tuner
import numpy as np
import pandas as pd
import pytest
import sklearn
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import r2_score
from sklearn.model_selection import GroupKFold, cross_validate

import keras_numembed as kne
from keras_numembed.data.labels import read_groups
from keras_numembed.data.rows import Rows
from keras_numembed.tabular.statistics.folds import fit_folds
from keras_numembed.training import holdout
from keras_numembed.training.recipe import default_decay
from tests.estimators.tables import SMALL
from tests.helpers import table, values

X, Y = table(400)
LATER_X = X + np.array([0, 10, 0], "float32")
LATER_Y = Y + 3  # A new regime, which only the later rows show.
pytestmark = pytest.mark.filterwarnings("ignore::keras_numembed.NumEmbedWarning")


def people(count, seed):
    """Eight rows a person, whose height tells who it is and nothing else."""
    rng = np.random.default_rng(seed)
    who = np.arange(count).repeat(8)
    x = np.column_stack([rng.normal(size=(count, 3))[who], rng.normal(size=len(who))])
    return x, x[:, 3] + rng.normal(size=count)[who] + rng.normal(0, 0.1, len(who)), who


def test_held_out_rows_are_learned_from_in_the_end():
    regressor = kne.NumEmbedRegressor(**SMALL, validation_fraction=0.5).fit(X, Y)
    assert values(regressor.model_.get_layer("target_scaling").mean) == pytest.approx(Y.mean())
    assert regressor.schema_.num_rows == 400 and regressor.score(X, Y) > 0.8
    assert set(regressor.history_) == {"loss", "rmse", "val_loss", "val_rmse"}


def test_given_validation_rows_are_learned_from_only_with_refit():
    def score(refit):
        regressor = kne.NumEmbedRegressor(**SMALL, refit=refit)
        return regressor.fit(X, Y, X_val=LATER_X, y_val=LATER_Y).score(LATER_X, LATER_Y)

    assert score(False) < 0 and score(True) > 0.6


def test_validation_rows_are_checked_before_a_refit_joins_them():
    regressor = kne.NumEmbedRegressor(**SMALL | {"max_steps": 2}, refit=True)
    with pytest.warns(kne.DriftWarning, match=r"Columns \[1\]"):
        regressor.fit(X, Y, X_val=X * [1, 1000, 1], y_val=Y)


def test_a_refit_repeats_the_fit_from_the_same_start():
    def trained(x, y, **options):
        model = kne.build_mlp(3, embedding=None, hidden_dims=[8], dropout=0)
        for weight in model.trainable_weights:
            weight.assign(np.random.default_rng(0).normal(0, 0.3, weight.shape))
        kne.train(model, x, y, **options, learning_rate=0.01, epochs=3, shuffle=False, verbose=0)
        return values(model(X))

    np.testing.assert_allclose(
        trained(X, Y, validation_split=0.25, refit=True), trained(X, Y), atol=0.02
    )


def test_intervals_cover_new_people_only_with_groups():
    (x, y, who), (new_x, new_y, _) = people(300, 0), people(400, 1)
    options = {
        "loss": "quantile",
        "embedding": "Q-L",
        "max_steps": 400,
        "random_state": 0,
        "verbose": 0,
    }
    options["backbone_options"] = {"num_members": 2, "num_blocks": 2, "block_dim": 64}
    options["validation_fraction"] = 0.4  # With 45 held-out people, coverage moves by 8 points.

    def coverage(**groups):
        regressor = kne.NumEmbedRegressor(**options).fit(x, y, **groups)
        low, high = regressor.predict_quantiles(new_x, [0.05, 0.95]).T
        return np.mean((low <= new_y) & (new_y <= high))

    assert coverage() < 0.75 < 0.8 < coverage(groups=who) < 0.97


@given(st.lists(st.integers(1, 30), min_size=2, max_size=40), st.floats(0.05, 0.9), st.booleans())
def test_no_group_is_divided_and_no_class_is_lost(sizes, fraction, is_random):
    groups = np.repeat(np.arange(len(sizes)), sizes)
    classes = np.random.default_rng(0).geometric(0.6, len(groups))
    options = {"seed": 0 if is_random else None, "classes": classes, "groups": groups}
    kept, held = holdout.hold_out(np.arange(len(groups)), fraction, **options)
    assert sorted([*kept, *held]) == list(range(len(groups))) and len(kept)
    assert not set(groups[kept]) & set(groups[held])
    assert set(classes[kept]) == set(classes) if is_random else held[0] == kept[-1] + 1


def test_a_group_shares_its_fold_of_target_statistics():
    x, y, who = people(300, 0)
    x = np.column_stack([who % 40, x]).astype("float32")
    folds = fit_folds(x, [0], y[:, None], who)[1].numbers.reshape(300, 8)
    assert not np.ptp(folds, axis=1).any() and len(set(folds[:, 0])) == 10


def test_copies_become_weights_but_natural_repeats_stay():
    copied = np.r_[np.arange(400), np.tile(np.arange(10), 5)]
    merged, first = holdout.merge_copies(Rows(X[copied], [Y[copied]], [None]))
    np.testing.assert_array_equal(merged.weight[0], np.bincount(copied))
    np.testing.assert_array_equal(merged.x, X[copied][first])
    coarse = Rows((2 * X[:, :2]).round(), [Y > 0], [None])
    assert holdout.merge_copies(coarse)[0] is coarse


def test_groups_are_routed_beside_group_k_fold():
    x, y, who = people(30, 0)
    regressor = kne.NumEmbedRegressor(**SMALL | {"max_steps": 2})
    with (
        sklearn.config_context(enable_metadata_routing=True),
        mock.patch.object(holdout, "hold_out", wraps=holdout.hold_out) as spy,
    ):
        cross_validate(regressor, x, y, cv=GroupKFold(2), params={"groups": who})
    assert [len(set(call.kwargs["groups"])) for call in spy.call_args_list] == [15, 15]


@pytest.mark.parametrize(
    ("groups", "message"),
    [
        ([1, 2], "each of the 400 rows"),
        ("customer", "pass that column itself"),
        ([None, "a"] * 200, "no missing"),
        ([7] * 400, "two groups"),
    ],
)
def test_bad_groups_are_refused(groups, message):
    with pytest.raises(ValueError, match=f"`groups` must.*{message}"):
        kne.NumEmbedRegressor(**SMALL).fit(X, Y, groups=groups)


def test_a_search_takes_groups_and_its_ensemble_can_be_refitted(tmp_path):
    hp = keras_tuner.HyperParameters()
    for name, value in {"num_members": 2, "block_dim": 32, "steps_factor": 0.2}.items():
        hp.Fixed(name, value)
    both = pd.DataFrame(np.vstack([X, LATER_X]))
    searched = kne.tuning.NumEmbedHyperModel(kne.Schema.infer(both, np.tile(Y, 2)), space="recipe")
    tuner = kne.tuning.TPETuner(searched, max_trials=1, hyperparameters=hp, directory=tmp_path)
    tuner.search(X, Y, validation_split=0.2, groups=np.arange(400) % 50, verbose=0)
    refit = {"refit_on": (X, Y), "refit_options": {"verbose": 0}}
    ensemble = kne.tuning.best_ensemble(tuner, LATER_X, LATER_Y, **refit)
    assert r2_score(LATER_Y, ensemble.predict(LATER_X, verbose=0)) > 0.5


def test_a_very_large_table_gets_less_weight_decay():
    decays = [default_decay(rows) for rows in (100, 80_000, 480_000)]
    assert decays == pytest.approx([0.6, 0.6, 0.1])


def test_spellings_of_one_label_are_one_group():
    labels = ["Acme", "7", " ACME ", 7, "Bolt", 7.0, "acme", 2**60, 2**60 + 1]
    assert read_groups(None, pd.Series(labels), 9).tolist() == [0, 1, 0, 1, 2, 1, 0, 3, 4]


def test_groups_that_leave_nothing_to_hold_out_are_reported():
    classes = np.arange(400) % 3
    with pytest.warns(kne.TrainingWarning, match="No group could be held out"):
        kne.NumEmbedClassifier(**SMALL | {"max_steps": 2}).fit(X, classes, groups=classes)


def test_a_refit_learns_a_column_that_only_the_later_rows_vary(recwarn):
    before, after = np.c_[X, np.zeros(400)], np.c_[X, np.arange(400) % 2]
    later_y = Y + 3 * after[:, 3]
    regressor = kne.NumEmbedRegressor(**SMALL, refit=True)
    assert regressor.fit(before, Y, X_val=after, y_val=later_y).score(after, later_y) > 0.7
    assert not any("nothing is learned" in str(one.message) for one in recwarn)


@pytest.mark.parametrize("class_weight", [None, "balanced"])
def test_a_refit_learns_a_class_that_only_the_later_rows_hold(class_weight):
    labels = np.where(np.median(Y) < Y, "high", "low")
    later_x, later_labels = np.r_[X[:100], LATER_X[:100]], np.r_[labels[:100], ["new"] * 100]
    classifier = kne.NumEmbedClassifier(**SMALL, class_weight=class_weight)
    with pytest.raises(ValueError, match="only labels that training has"):
        classifier.fit(X, labels, X_val=later_x, y_val=later_labels)

    classifier.set_params(refit=True).fit(X, labels, X_val=later_x, y_val=later_labels)
    assert list(classifier.classes_) == ["high", "low", "new"]
    assert classifier.score(later_x, later_labels) > 0.85
    assert min(classifier.history_["val_loss"]) < np.log(2)  # The known classes alone judge.


def test_a_refit_takes_no_labels_in_another_spelling_for_new_classes():
    classifier, codes = kne.NumEmbedClassifier(**SMALL, refit=True), np.arange(400) % 2
    with pytest.raises(ValueError, match="only labels that training has"):
        classifier.fit(X, codes, X_val=X, y_val=np.where(codes, "yes", "no"))


def test_a_refits_quantiles_cover_the_training_rows_as_the_validated_fits_did():
    """The later rows lie higher, so the refit's own quantiles would be too high for the others."""
    x, y = table(1200)
    y = y + np.random.default_rng(1).normal(size=len(y)) + (np.arange(len(y)) >= 600) * 0.5
    shares = []
    for refit in (False, True):
        regressor = kne.NumEmbedRegressor(**SMALL | {"max_steps": 48}, loss="quantile", refit=refit)
        regressor.fit(x[:600], y[:600], X_val=x[600:], y_val=y[600:])
        quantiles = regressor.predict_quantiles(x[:600], [0.1, 0.5, 0.9])
        shares.append((y[:600, None] < quantiles).mean(axis=0))
    np.testing.assert_allclose(*shares, atol=0.02)


@pytest.mark.parametrize("shops", [["a", "b", "new"], [1, 2, 3]], ids=["names", "numbers"])
def test_a_refit_learns_a_shop_that_only_the_later_rows_hold(shops):
    rng = np.random.default_rng(0)
    shop = np.r_[rng.integers(2, size=400), rng.choice([0, 1, 2, 2], 100)]
    frame = pd.DataFrame({"shop": np.array(shops)[shop], "price": rng.normal(size=500)})
    y = np.where(shop == 2, -2, 1) * frame.price.to_numpy() + rng.normal(0, 0.1, 500)
    regressor = kne.NumEmbedRegressor(**SMALL | {"max_steps": 96}, refit=True, scoring="r2")
    regressor.fit(frame[:400], y[:400], X_val=frame[400:], y_val=y[400:])
    assert regressor.score(frame[400:], y[400:]) > 0.85
