"""A search around the recipe, on a clock, and the ensemble of its trials."""

import json

import keras
import keras_tuner
import numpy as np
import pytest
from sklearn.metrics import root_mean_squared_error

import keras_numembed as kne
from keras_numembed.tuning import clock
from keras_numembed.tuning.recipe_space import Pruning
from keras_numembed.tuning.selection import choose_members
from tests.shop import FRAME, NEW, NEW_PRICE, PRICE
from tests.tuning.searches import FIT, X, Y, hypermodel, narrow

SCHEMA = kne.Schema.infer(FRAME, PRICE)


def test_the_first_trial_is_the_recipe():
    searched, recipe = kne.tuning.NumEmbedHyperModel(SCHEMA, space="recipe"), kne.Recipe()
    hp, seen = keras_tuner.HyperParameters(), []

    class Look(keras.callbacks.Callback):
        def on_epoch_begin(self, epoch, logs=None):
            shapes = [weight.shape for weight in self.model.weights]
            seen.append([shapes, self.params, {**self.model.optimizer.get_config(), "name": ""}])
            raise KeyboardInterrupt

    fit = {"validation_data": (NEW, NEW_PRICE), "callbacks": [Look()], "verbose": 0}
    with pytest.raises(KeyboardInterrupt):
        searched.fit(hp, searched.build(hp), FRAME, PRICE, **fit)
    with pytest.raises(KeyboardInterrupt):
        recipe.train(recipe.build(SCHEMA), FRAME, PRICE, **fit)
    np.testing.assert_equal(*seen)
    with pytest.raises(ValueError, match="needs a `Schema`"):
        kne.tuning.NumEmbedHyperModel(3, space="recipe")


def test_the_best_ensemble_is_no_worse_than_the_best_trial_and_saves(tmp_path):
    hp = keras_tuner.HyperParameters()
    for name, value in {"num_members": 2, "block_dim": 16, "steps_factor": 0.1}.items():
        hp.Fixed(name, value)
    searched = kne.tuning.NumEmbedHyperModel(SCHEMA, space="recipe")
    tuner = kne.tuning.TPETuner(
        searched, max_trials=3, hyperparameters=hp, seed=0, directory=tmp_path
    )
    tuner.search(FRAME, PRICE, validation_data=(NEW, NEW_PRICE), verbose=0)

    def rmse(model):
        return root_mean_squared_error(NEW_PRICE, model.predict(NEW, verbose=0))

    best = tuner.oracle.get_best_trials()[0].score
    assert rmse(kne.tuning.best_ensemble(tuner, NEW, NEW_PRICE, max_size=1)) == pytest.approx(
        best, 1e-4
    )
    kne.tuning.best_ensemble(tuner, NEW, NEW_PRICE).save(tmp_path / "model.keras")
    assert rmse(keras.saving.load_model(tmp_path / "model.keras")) <= best * (1 + 1e-6)


@pytest.mark.parametrize("kind", ["TPETuner", "RandomSearch"])
def test_the_time_limit_holds_across_a_resume(kind, tmp_path, monkeypatch):
    now = [0.0]
    monkeypatch.setattr(clock.time, "monotonic", lambda: now[0])

    class Tick(keras.callbacks.Callback):
        def on_epoch_begin(self, epoch, logs=None):
            now[0] += 1
            if now[0] == 6:
                raise KeyboardInterrupt

    def search():
        model, options = hypermodel(embedding="L"), {"hyperparameters": narrow(), "seed": 1}
        tuner = getattr(kne.tuning, kind)(
            model, model.objective, time_limit=15, directory=tmp_path, **options
        )
        tuner.search(X, Y, **FIT | {"epochs": 4}, callbacks=[Tick()])
        return tuner

    with pytest.raises(KeyboardInterrupt):
        search()
    tuner = search()
    assert 14 <= now[0] <= 15 and tuner.oracle.max_trials is None
    assert list(kne.tuning.results_table(tuner).status) == ["COMPLETED"] * 3
    assert len(search().oracle.trials) == 3


@pytest.mark.parametrize(("loss", "epochs"), [(1.1, 9), (2.0, 3)])
def test_only_a_hopeless_trial_is_stopped(loss, epochs, tmp_path):
    for number, other in enumerate([1.0, 1.2, 1.4]):
        (tmp_path / f"trial_{number}").mkdir()
        (tmp_path / f"trial_{number}" / "curve.json").write_text(
            json.dumps({"curve": [[1, other]]})
        )
    (tmp_path / "trial_3").mkdir()
    fix = keras.callbacks.LambdaCallback(on_epoch_end=lambda _, logs: logs.update(val_loss=loss))
    model, hooks = (
        kne.build_mlp(3, embedding=None, hidden_dims=[]),
        [fix, Pruning(tmp_path / "trial_3")],
    )
    history = kne.train(model, X, Y, **FIT | {"epochs": 9}, callbacks=hooks)
    assert history.epoch == list(np.arange(epochs))


def test_each_trial_around_the_recipe_starts_from_weights_of_its_own():
    def first_kernel(**fixed):
        hp = keras_tuner.HyperParameters()
        for name, value in fixed.items():
            hp.Fixed(name, value)
        model = kne.tuning.NumEmbedHyperModel(SCHEMA, space="recipe").build(hp)
        return model.get_layer("dense_1").get_weights()[0].tobytes()

    kernels = [first_kernel(learning_rate=rate) for rate in (0.012, 0.01, 0.02, 0.02)]
    assert kernels[0] == first_kernel() and kernels[2] == kernels[3] and len(set(kernels)) == 3


def test_a_few_validation_rows_do_not_mislead_the_ensemble():
    def true_errors(seed):
        """Eight equal models with independent errors, which are best all together."""
        rng = np.random.default_rng(seed)
        own_errors, noise = rng.normal(0, 0.5, (8, 40)), rng.normal(size=40)
        ours = choose_members(
            own_errors, lambda own: (np.mean((np.mean(own, 0) - noise) ** 2),), 8, 40
        )
        greedy, losses = [], []
        for _ in range(8):
            tried = [np.mean((own_errors[[*greedy, i]].mean(0) - noise) ** 2) for i in range(8)]
            greedy.append(np.argmin(tried))
            losses.append(min(tried))
        greedy = greedy[: np.argmin(losses) + 1]
        return [np.sum((np.bincount(one) / len(one)) ** 2) for one in (ours, greedy)]

    ours, greedy = np.mean([true_errors(seed) for seed in range(50)], axis=0)
    assert ours < 0.8 * greedy


def test_many_validation_rows_keep_a_poor_trial_out():
    errors = np.random.default_rng(0).normal(size=(4, 5000)) * np.array([[1], [1], [4], [1]])
    chosen = choose_members(errors, lambda own: (np.mean(np.mean(own, 0) ** 2),), 8, 5000)
    assert sorted(chosen) == [0, 1, 3]


def test_a_users_own_build_function_gets_the_clock_resuming_and_the_ensemble(tmp_path):
    x, new = SCHEMA.transform(FRAME), (SCHEMA.transform(NEW), np.asarray(NEW_PRICE))

    def build(hp):
        layers = [kne.TableFeatures(SCHEMA), kne.TabM(1, hidden_dims=[16]), kne.TargetScaling()]
        model = keras.Sequential([keras.Input(x.shape[1:]), *layers])
        kne.adapt(model, x, PRICE)
        model.compile(kne.Muon(12, hp.Float("rate", 0.01, 0.05)), "mse")
        return model

    for trials in (1, 2):
        options = {"max_trials": trials, "time_limit": 600, "seed": 0, "directory": tmp_path}
        tuner = kne.tuning.TPETuner(build, "val_loss", **options)
        swap = keras.callbacks.SwapEMAWeights(swap_on_epoch=True)
        tuner.search(x, np.asarray(PRICE), validation_data=new, callbacks=[swap], verbose=0)
    assert list(kne.tuning.results_table(tuner).status) == ["COMPLETED"] * 2
    assert 0 < tuner.clock.before < tuner.clock.spent
    predicted = kne.tuning.best_ensemble(tuner, *new).predict(new[0], verbose=0)
    best = tuner.oracle.get_best_trials()[0].score
    assert root_mean_squared_error(new[1], predicted) ** 2 <= best * (1 + 1e-4)
