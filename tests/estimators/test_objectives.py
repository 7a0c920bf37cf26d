"""The estimators' losses, scorers and clock, and what they share with the Keras path."""

import json
import os
import zipfile

import numpy as np
import pandas as pd
import pytest
import sklearn
from sklearn.compose import TransformedTargetRegressor
from sklearn.metrics import f1_score, root_mean_squared_error
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import StandardScaler

import keras_numembed as kne
from keras_numembed.data import tables
from keras_numembed.data.schema import Schema
from tests.estimators.tables import SMALL, messy
from tests.helpers import table

X, Y = table(2000)
FRAME, FRAME_Y = messy()


def test_one_fit_encodes_its_rows_once(monkeypatch):
    reads, encodings = [], []
    read, encode = tables._read_column, Schema.transform
    monkeypatch.setattr(tables, "_read_column", lambda *a: reads.append(a[0]) or read(*a))
    monkeypatch.setattr(
        Schema, "transform", lambda *a, **k: encodings.append(len(a[1])) or encode(*a, **k)
    )
    regressor = kne.NumEmbedRegressor(**SMALL | {"max_steps": 2}).fit(FRAME, FRAME_Y)
    assert reads == 2 * list(FRAME) and encodings == [len(FRAME)]  # Once for the schema.
    reads.clear(), encodings.clear()
    kne.train(regressor.table_model_, FRAME, FRAME_Y, validation_split=0.2, epochs=2, verbose=0)
    assert reads == list(FRAME) and encodings == [len(FRAME)]


def test_the_bare_graph_between_the_encoder_and_the_target():
    regressor = kne.NumEmbedRegressor(**SMALL | {"max_steps": 2}).fit(FRAME, FRAME_Y + 1e12)
    outputs = regressor.model_.predict(regressor.encoder_.transform(FRAME), verbose=0)
    expected = regressor.predict(FRAME)
    np.testing.assert_allclose(regressor.target_.decode(outputs), expected, atol=1e-3, rtol=0)
    assert regressor.encoder_.columns[1].levels == ("Lima", "Oslo", "Pune")


def test_the_weekday_is_learned():
    days = pd.DataFrame({"day": pd.date_range("2020-01-01", periods=1500)})
    y = np.array([3.0, -1, 4, 1, -5, 9, 2])[days.day.dt.day_of_week]
    regressor = kne.NumEmbedRegressor(**SMALL | {"max_steps": 120}).fit(days[:1200], y[:1200])
    assert root_mean_squared_error(y[1200:], regressor.predict(days[1200:])) < y.std() / 5


@pytest.mark.filterwarnings("ignore:Columns .*junk.* hold far more")
def test_many_levels_are_learned_and_their_targets_do_not_leak():
    rng = np.random.default_rng(0)
    codes, effects = rng.integers(600, size=6000), rng.normal(size=600)
    frame = pd.DataFrame({"code": codes, "junk": rng.permutation(6000) // 2}).astype("category")
    y = effects[codes] + rng.normal(0, 0.5, 6000)
    regressor = kne.NumEmbedRegressor(**SMALL).fit(frame[:5000], y[:5000])
    assert root_mean_squared_error(y[5000:], regressor.predict(frame[5000:])) < 0.6


def test_quantiles_cover_and_never_cross():
    y = Y + np.random.default_rng(0).normal(size=2000) * np.where(X[:, 1] > 0, 1, 0.2)
    regressor = kne.NumEmbedRegressor(
        **SMALL | {"max_steps": 120, "embedding": "auto"}, loss="quantile"
    )
    regressor.fit(X[:1400], y[:1400])
    low, high = regressor.predict_quantiles(X[1400:], [0.05, 0.95]).T
    assert np.mean((low < y[1400:]) & (y[1400:] < high)) == pytest.approx(0.9, abs=0.05)
    assert np.mean((high - low)[X[1400:, 1] > 0]) > 1.5 * np.mean((high - low)[X[1400:, 1] < 0])
    assert (np.diff(regressor.predict_quantiles(X * 9, np.linspace(1e-4, 1 - 1e-4, 99))) >= 0).all()
    assert regressor.score(X[1400:], Y[1400:]) > 0.8
    with pytest.raises(ValueError, match="`levels`.*1.5"):
        regressor.predict_quantiles(X, [1.5])


def test_several_labels_a_row():
    y = X[:, :2] > 0
    classifier = kne.NumEmbedClassifier(**SMALL).fit(X, y.astype(int))
    assert classifier.predict_proba(X).shape == (2000, 2) and classifier.score(X, y) > 0.9


def test_labels_that_are_intervals(tmp_path):
    bands = pd.cut(pd.Series(Y), [-9, 0.5, 9])
    kne.NumEmbedClassifier(**SMALL).fit(X, bands).save(tmp_path / "file")
    assert kne.NumEmbedClassifier.load(tmp_path / "file").score(X, bands) > 0.85


def test_a_scorer_picks_the_round():
    classifier = kne.NumEmbedClassifier(**SMALL, scoring="f1")
    classifier.fit(X[:300], Y[:300] > 1, X_val=X[300:], y_val=Y[300:] > 1)
    assert f1_score(Y[300:] > 1, classifier.predict(X[300:])) == max(
        classifier.history_["val_score"]
    )
    with pytest.raises(ValueError, match="`scoring`.*'f2'"):
        classifier.set_params(scoring="f2").fit(X, Y > 1)


def test_validation_rows_in_other_units_are_reported_and_can_be_routed():
    x, regressor = 500 + 50 * X, kne.NumEmbedRegressor(**SMALL)
    steps, held_out = [("scale", StandardScaler()), ("fit", regressor)], (x[1500:], Y[1500:])
    with pytest.warns(UserWarning, match="features lie far.*X_val.*transform_input"):
        Pipeline(steps).fit(x[:1500], Y[:1500], fit__validation_data=held_out)
    with pytest.warns(UserWarning, match="targets lie far"):
        outer = TransformedTargetRegressor(regressor, transformer=StandardScaler())
        outer.fit(x, Y + 500, X_val=x, y_val=Y + 500)
    with sklearn.config_context(enable_metadata_routing=True):
        regressor.set_fit_request(X_val=True, y_val=True)
        pipeline = Pipeline(steps, transform_input=["X_val"])
        pipeline.fit(x[:1500], Y[:1500], X_val=held_out[0], y_val=held_out[1])
    assert pipeline.score(*held_out) > 0.9


def test_saving_keeps_the_mode_and_the_link_and_a_lost_key_is_damage(tmp_path):
    options = {"monotonic_cst": {0: 1}, "embedding": {1: "L", ...: "PLR"}, "max_steps": 1}
    regressor = kne.NumEmbedRegressor(**SMALL | options).fit(X, Y)
    path, link = tmp_path / "file", tmp_path / "link"
    path.touch(0o600)
    link.symlink_to(path)
    regressor.save(link)
    assert link.is_symlink() and os.stat(path).st_mode & 0o777 == 0o600
    assert kne.NumEmbedRegressor.load(path).get_params() == regressor.get_params()
    with zipfile.ZipFile(path) as archive:
        state, model = json.loads(archive.read("estimator.json")), archive.read("model.keras")
    for key in state:
        with zipfile.ZipFile(path, "w") as archive:
            archive.writestr("estimator.json", json.dumps({k: state[k] for k in state if k != key}))
            archive.writestr("model.keras", model)
        with pytest.raises(ValueError, match="file is damaged"):
            kne.NumEmbedRegressor.load(path)
