"""`preset="pack"` gives an ordinary model."""

import pickle

import keras
import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import keras_numembed as kne
from keras_numembed.models.ensembling import members_of
from keras_numembed.training.pack.trainer import PackTrainer
from tests.helpers import table

pytestmark = pytest.mark.filterwarnings("ignore::keras_numembed.TrainingWarning")
X, Y = table(300)
FRAME = pd.DataFrame(X, columns=["a", "b", "c"]).assign(plan=np.resize(["x", "y", None], 300))
VALIDATION = {"X_val": FRAME[200:], "y_val": Y[200:]}
SMALL = {"preset": "pack", "max_steps": 6, "backbone_options": {"block_dim": 16}}
QUIET = {**SMALL, "random_state": 0, "verbose": 0}


def rmse(model, x, y):
    return np.sqrt(np.mean((model.predict(x).ravel() - y) ** 2))


@pytest.fixture(scope="module")
def fitted():
    return kne.NumEmbedRegressor(**QUIET).fit(FRAME[:200], Y[:200], **VALIDATION)


def test_it_holds_the_default_model_and_is_ahead_of_it_on_the_validation_rows(fitted):
    default = clone(fitted).set_params(preset="default").fit(FRAME[:200], Y[:200], **VALIDATION)
    inside = members_of(fitted.table_model_)[0].predict(FRAME, verbose=0)[:, 0]
    np.testing.assert_allclose(inside, default.predict(FRAME), atol=1e-5)
    assert rmse(fitted, FRAME[200:], Y[200:]) < rmse(default, FRAME[200:], Y[200:])


def test_it_saves_whole_with_its_best_params(fitted, tmp_path):
    fitted.save(tmp_path / "pack.kne")
    loaded = kne.NumEmbedRegressor.load(tmp_path / "pack.kne")
    for other in (loaded, pickle.loads(pickle.dumps(fitted))):
        np.testing.assert_allclose(other.predict(FRAME), fitted.predict(FRAME), atol=1e-6)
        assert other.best_params_ == fitted.best_params_


def test_its_weights_load_into_the_same_call(fitted, tmp_path):
    fitted.table_model_.save_weights(tmp_path / "pack.weights.h5")
    model = kne.Recipe(**SMALL).build(fitted.schema_)
    model.load_weights(tmp_path / "pack.weights.h5")
    np.testing.assert_allclose(model.predict(FRAME, verbose=0)[:, 0], fitted.predict(FRAME))


def test_best_params_are_an_estimators_arguments(fitted):
    params = fitted.best_params_
    assert {"learning_rate", "weight_decay", "sigma", "backbone_options"} < set(params)
    again = kne.NumEmbedRegressor(**params, max_steps=2, verbose=0).fit(FRAME, Y)
    assert again.table_model_.get_layer("embedding").parts[1].sigma == params["sigma"]
    assert not hasattr(again, "best_params_")


@pytest.mark.slow
@pytest.mark.tensorflow
def test_it_exports_and_explains(fitted, tmp_path):
    path = tmp_path / ("pack" if keras.backend.backend() == "jax" else "pack.onnx")
    fitted.export(path)  # It runs the file against `predict`.
    assert path.exists()
    assert kne.explain(fitted, FRAME[:2]).values.shape[:2] == (2, 4)
    assert fitted.embed(FRAME[:2]).shape == (2, 16)


def test_a_refit_learns_from_rows_that_were_held_out_by_group():
    labels, groups = np.digitize(Y, [0, 1]), np.arange(300) // 3
    classifier = kne.NumEmbedClassifier(**QUIET | {"max_steps": 24}, class_weight="balanced")
    assert classifier.fit(FRAME, labels, groups=groups).score(FRAME, labels) > 0.6
    edges = [
        part.get_layer("embedding").parts[0].get_bin_edges()[0]
        for part in members_of(classifier.table_model_)
    ]
    np.testing.assert_array_equal(*edges)


def test_several_outputs_with_quantiles_and_a_far_target():
    y = {"when": Y.astype(float) * 100 + 1.7e9, "count": np.round(np.exp(Y)), "up": Y > 0.5}
    recipe = kne.Recipe(**SMALL)
    model = recipe.build(kne.Schema.infer(FRAME, y), loss={"when": "quantile", "count": "poisson"})
    recipe.train(model, FRAME, y, verbose=0)
    found = model.predict_quantiles(FRAME, [0.1, 0.9])
    low, high = found["when"].T
    assert 0.65 < np.mean((low < y["when"]) & (y["when"] < high)) < 0.95
    assert found["count"].min() > 0 and np.corrcoef(found["up"][:, 0], y["up"])[0, 1] > 0.3
    with pytest.raises(ValueError, match="trains from the start"):
        recipe.train(model, FRAME, y, verbose=0)


def test_a_table_of_categories_alone():
    frame = pd.DataFrame({"plan": np.resize(["x", "y", "z"], 300)})
    regressor = kne.NumEmbedRegressor(**QUIET).fit(frame, Y + 5 * (frame.plan == "x"))
    assert regressor.predict(frame[:1]) > regressor.predict(frame[1:2])


def test_time_buys_packs_near_the_best_and_ctrl_c_keeps_those_that_ended(monkeypatch):
    packs, run = [], PackTrainer.run

    def run_two(trainer, members, callbacks):
        if len(packs) == 2:
            raise KeyboardInterrupt
        packs.append(run(trainer, members, callbacks))
        return packs[-1]

    monkeypatch.setattr(PackTrainer, "run", run_two)
    regressor = kne.NumEmbedRegressor(**QUIET, time_limit=1e5, weight_decay=0)
    with pytest.raises(KeyboardInterrupt):
        regressor.fit(FRAME[:200], Y[:200], **VALIDATION)
    first, second = ([one.best.loss for one in pack] for pack in packs)
    assert np.median(second) < np.median(first)
    best = min((one.best for pack in packs for one in pack), key=lambda one: one.loss)
    rate = best.member.settings["learning_rate"]
    assert regressor.best_params_["learning_rate"] == pytest.approx(rate, rel=0.01)
    assert regressor.best_params_["weight_decay"] == 0


def test_with_no_time_for_a_pack_it_is_the_default_model():
    with pytest.warns(kne.TrainingWarning, match="no time for a pack"):
        regressor = kne.NumEmbedRegressor(**QUIET, time_limit=1e-3).fit(FRAME, Y)
    default = members_of(regressor.table_model_)[0].predict(FRAME, verbose=0)[:, 0]
    np.testing.assert_allclose(regressor.predict(FRAME), default, atol=1e-6)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"backbone": "resnet"}, "backbone"),
        ({"embedding": "PLR"}, "embedding"),
        ({"sigma": None}, "sigma"),
        ({"backbone_options": {"num_blocks": 2}}, "num_blocks"),
        ({"monotonic_cst": {"a": 1}}, "monotonic_cst"),
        ({"scoring": "r2"}, "scoring"),
        ({"validation_fraction": None}, "needs validation rows"),
    ],
)
def test_what_a_pack_cannot_do_is_refused_before_any_step(options, cause, monkeypatch):
    monkeypatch.delattr(kne.TableModel, "fit")
    monkeypatch.setattr(keras.Model, "fit", None)
    with pytest.raises(ValueError, match=cause):
        kne.NumEmbedRegressor(**QUIET | options).fit(FRAME, Y)
