"""The members of packs as keras-tuner's trials."""

import keras
import keras_tuner
import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

import keras_numembed as kne
from keras_numembed.training.pack import limits
from keras_numembed.training.pack.trainer import PackTrainer
from tests.tuning.searches import FIT, VALIDATION, X, Y, make_pack_tuner

pytestmark = pytest.mark.filterwarnings("ignore::keras_numembed.TrainingWarning")


def rmse(model, x=VALIDATION[0], y=VALIDATION[1]):
    return np.sqrt(np.mean((model.predict(x, verbose=0)[:, 0] - y) ** 2))


@pytest.fixture(autouse=True)
def packs_of_four(monkeypatch):
    monkeypatch.setattr(limits, "count_members", lambda *_: 4)


@pytest.fixture
def packs(monkeypatch):
    """Lists each pack's trainer and number of trials."""
    found, run = [], PackTrainer.run

    def counted(trainer, members, callbacks):
        found.append((trainer, len(members)))
        return run(trainer, members, callbacks)

    monkeypatch.setattr(PackTrainer, "run", counted)
    return found


@pytest.mark.tensorflow
def test_each_member_is_an_ordinary_trial(tmp_path, packs):
    hp = keras_tuner.HyperParameters()
    hp.Fixed("num_blocks", 2)
    hp.Float("sigma", 0.2, 0.3)
    tuner = make_pack_tuner(tmp_path, 6, hyperparameters=hp)
    tuner.search(X, Y, **FIT)
    assert packs == [(packs[0][0], 4), (packs[0][0], 2)]
    table = kne.tuning.results_table(tuner)
    assert list(table.status) == ["COMPLETED"] * 6 and table.val_rmse.is_unique
    assert set(table.num_blocks) == {2} and table.sigma.between(0.2, 0.3).all()
    assert rmse(tuner.get_best_models()[0]) == pytest.approx(table.val_rmse[0], rel=1e-4)
    default = keras.saving.load_model(f"{tuner.project_dir}/default_model.keras")
    assert (
        rmse(kne.tuning.best_ensemble(tuner, *VALIDATION, max_size=4))
        <= min(table.val_rmse[0], rmse(default)) + 1e-6
    )


class Interrupt(keras.callbacks.Callback):
    packs = 0

    def on_train_begin(self, logs=None):
        Interrupt.packs += 1
        if Interrupt.packs == 2:
            raise KeyboardInterrupt


@pytest.mark.parametrize("is_new_tuner", [False, True])
def test_an_interrupted_search_ends_as_a_whole_one(tmp_path, is_new_tuner):
    Interrupt.packs = 0
    whole, tuner = make_pack_tuner(tmp_path / "a", 8), make_pack_tuner(tmp_path / "b", 8)
    whole.search(X, Y, **FIT)
    with pytest.raises(KeyboardInterrupt):
        tuner.search(X, Y, **FIT, callbacks=[Interrupt()])
    tuner = make_pack_tuner(tmp_path / "b", 8) if is_new_tuner else tuner
    tuner.search(X, Y, **FIT)
    found, expected = map(kne.tuning.results_table, (tuner, whole))
    np.testing.assert_allclose(found.val_rmse, expected.val_rmse, rtol=1e-4)
    make_pack_tuner(tmp_path / "b", 8, overwrite=True)
    assert not [*tmp_path.glob("b/*/trial_*"), *tmp_path.glob("b/*/*.keras")]


def test_a_diverging_trial_fails_alone(tmp_path):
    hp = keras_tuner.HyperParameters()
    hp.Choice("learning_rate", [0.01, 1e30])
    tuner = make_pack_tuner(tmp_path, 8, hyperparameters=hp)
    tuner.search(X, Y, **FIT | {"epochs": 3})
    table = kne.tuning.results_table(tuner)
    assert list(table.status == "COMPLETED") == list(table.learning_rate < 1)
    assert "diverged" in table.reason.iloc[-1] and table.status[0] == "COMPLETED"


def test_a_metric_ranks_the_trials_and_the_ensemble_is_refitted(tmp_path):
    labels, validation = Y > 0.5, (VALIDATION[0], VALIDATION[1] > 0.5)
    tuner = make_pack_tuner(tmp_path, 4, y=labels, metric="auc", kind=kne.tuning.RandomSearch)
    tuner.search(X, labels, **FIT | {"validation_data": validation})
    best = kne.tuning.results_table(tuner).val_auc[0]
    found = tuner.get_best_models()[0].predict(validation[0], verbose=0)
    assert roc_auc_score(validation[1], found) == pytest.approx(best, abs=0.01)
    options = {"refit_on": (X, labels), "refit_options": {"epochs": 2, "verbose": 0}}
    models = [kne.tuning.best_ensemble(tuner, *validation, **one) for one in ({}, options)]
    chosen, refitted = (model.predict(validation[0], verbose=0) for model in models)
    assert roc_auc_score(validation[1], chosen) > best - 0.01
    assert 0.8 < np.corrcoef(chosen[:, 0], refitted[:, 0])[0, 1] < 1 - 1e-6


def test_a_stock_tuner_and_retrain_run_members_alone(tmp_path, packs):
    tuner = make_pack_tuner(tmp_path, 2, kind=keras_tuner.RandomSearch)
    tuner.search(X, Y, **FIT)
    assert [count for _, count in packs] == [1, 1]
    best = kne.tuning.results_table(tuner).val_rmse[0]
    assert rmse(tuner.get_best_models()[0]) == pytest.approx(best, rel=1e-4)
    assert rmse(kne.tuning.best_ensemble(tuner, *VALIDATION)) <= best + 1e-6
    assert len(set(kne.tuning.retrain(tuner, X, Y, **FIT, num_seeds=2).scores)) == 2


@pytest.mark.parametrize(
    ("declare", "cause"),
    [
        (lambda hp: hp.Choice("block_dim", [8, 16]), "share their 'block_dim'"),
        (lambda hp: hp.Int("num_blocks", 1, 6), "num_blocks"),
        (lambda hp: hp.Float("dropout", 0.0, 1.0), "dropout"),
    ],
)
def test_a_space_that_members_cannot_share_is_refused(tmp_path, declare, cause):
    declare(hp := keras_tuner.HyperParameters())
    with pytest.raises(ValueError, match=cause):
        make_pack_tuner(tmp_path, 4, hyperparameters=hp)


def test_options_that_a_pack_cannot_follow_are_refused(tmp_path):
    with pytest.raises(ValueError, match="executions_per_trial"):
        make_pack_tuner(tmp_path, 4, executions_per_trial=2)
    tuner = make_pack_tuner(tmp_path, 4)
    with pytest.raises(ValueError, match="Hyperband"):
        kne.tuning.Hyperband(tuner.hypermodel, "val_loss", 4, directory=tmp_path / "h")
    with pytest.raises(ValueError, match="global_clipnorm"):
        tuner.search(X, Y, **FIT, global_clipnorm=1.0)


def test_the_ensemble_does_without_files_that_were_cut_short(tmp_path):
    tuner = make_pack_tuner(tmp_path, 4)
    tuner.search(X, Y, **FIT)
    worst = tuner.oracle.get_best_trials(4)[-1].trial_id
    for pattern in ("*/default_model.keras", f"*/trial_{worst}/checkpoint.weights.h5"):
        next(tmp_path.glob(pattern)).write_bytes(b"PK")
    with pytest.warns(kne.FileWarning, match="does without") as caught:
        model = kne.tuning.best_ensemble(tuner, *VALIDATION, max_size=2)
    assert sum(one.category is kne.FileWarning for one in caught) == 2
    assert rmse(model) <= kne.tuning.results_table(tuner).val_rmse[0] + 1e-6
