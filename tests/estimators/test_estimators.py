import io
import json
import pickle
import random
import zipfile

import joblib
import keras
import numpy as np
import pandas as pd
import pytest
from sklearn.exceptions import NotFittedError
from sklearn.metrics import log_loss

import keras_numembed as kne
from tests.estimators.tables import SMALL, messy
from tests.helpers import table, values

FRAME, Y = messy()
NEW, NEW_Y = messy(200, seed=1)
LABELS = np.where(np.median(Y) < Y, "high", "low").astype(object)
LABELS[0] = "rare"


@pytest.fixture(scope="module")
def regressor():
    return kne.NumEmbedRegressor(**SMALL).fit(FRAME, Y + 1e12)


@pytest.fixture(scope="module")
def classifier():
    options = {"class_weight": {"rare": 2}, "embedding": kne.NumericalEmbedding("Q-L", num_bins=4)}
    return kne.NumEmbedClassifier(**SMALL | options).fit(FRAME, pd.Series(LABELS))


def test_it_learns_from_a_messy_frame_and_a_far_target(regressor):
    assert regressor.score(NEW, NEW_Y + 1e12) > 0.9
    assert list(regressor.feature_names_in_) == list(FRAME)


def test_labels_are_the_users_own(classifier):
    assert classifier.classes_.tolist() == ["high", "low", "rare"]
    assert classifier.score(NEW, np.where(np.median(Y) < NEW_Y, "high", "low")) > 0.8
    np.testing.assert_allclose(classifier.predict_proba(NEW).sum(axis=1), 1, rtol=1e-12)
    assert not classifier.embedding.built


@pytest.mark.parametrize("name", ["regressor", "classifier"])
def test_saving_and_pickling(name, request, tmp_path):
    estimator = request.getfixturevalue(name)
    method = "predict" if name == "regressor" else "predict_proba"
    estimator.save(tmp_path / "file")
    joblib.dump(estimator, tmp_path / "dump")
    loaded = type(estimator).load(tmp_path / "file")
    for copy in (loaded, pickle.loads(pickle.dumps(estimator)), joblib.load(tmp_path / "dump")):
        np.testing.assert_array_equal(getattr(copy, method)(NEW), getattr(estimator, method)(NEW))
    assert {**loaded.get_params(), "embedding": 0} == {**estimator.get_params(), "embedding": 0}
    assert type(loaded.embedding) is type(estimator.embedding)
    with zipfile.ZipFile(tmp_path / "file") as archive:
        assert archive.namelist() == ["estimator.json", "model.keras"]
        inner = zipfile.ZipFile(io.BytesIO(archive.read("model.keras"))).namelist()
    assert sorted(inner) == ["config.json", "metadata.json", "model.weights.h5"]


def test_a_bad_file_is_explained_and_a_failed_save_keeps_the_old_one(
    regressor, tmp_path, monkeypatch
):
    path = tmp_path / "file"
    regressor.save(path)
    content = path.read_bytes()
    monkeypatch.setattr("os.fsync", lambda _: (_ for _ in ()).throw(OSError("disk full")))
    with pytest.raises(OSError, match="disk full"):
        regressor.save(path)
    assert [file.read_bytes() for file in tmp_path.iterdir()] == [content]
    with pytest.raises(ValueError, match="holds a NumEmbedRegressor"):
        kne.NumEmbedClassifier.load(path)
    path.write_bytes(content[:-40])
    with pytest.raises(ValueError, match="must be a whole file"):
        kne.NumEmbedRegressor.load(path)
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("estimator.json", json.dumps({"format_version": 4}))
    with pytest.raises(ValueError, match="format version 3 or less.*Received: 4"):
        kne.NumEmbedRegressor.load(path)


def test_the_size_does_not_grow_with_the_rows():
    options = {**SMALL, "max_steps": 1, "embedding": "Q-L"}
    small, large = (
        len(pickle.dumps(kne.NumEmbedRegressor(**options).fit(*table(rows))))
        for rows in (300, 30_000)
    )
    assert large < 1.01 * small


def global_state():
    state = [random.getstate(), np.random.get_state()[1].tolist(), np.random.get_state()[2]]
    if keras.backend.backend() == "torch":
        import torch

        state.append(torch.random.get_rng_state().tolist())
    return [*state, keras.config.dtype_policy().name, values(keras.random.normal(())).item()]


def test_a_seed_repeats_a_fit_and_global_state_is_left_alone(capsys):
    def fit(random_state, global_seed):
        keras.utils.clear_session()
        keras.utils.set_random_seed(global_seed)
        expected = global_state()
        keras.utils.clear_session()
        keras.utils.set_random_seed(global_seed)
        options = {**SMALL, "max_steps": 4, "random_state": random_state, "verbose": 1}
        estimator = kne.NumEmbedRegressor(**options).fit(*table())
        predictions = estimator.predict(table()[0])
        assert global_state() == expected
        epochs = len(estimator.history_["val_loss"])  # An unseeded fit may stop after any.
        assert f"{epochs}/{epochs}" in capsys.readouterr().out
        return estimator.seed_, predictions

    seed, first = fit(None, 1)
    np.testing.assert_allclose(fit(seed, 2)[1], first, atol=1e-6)
    assert not np.allclose(fit(None, 1)[1], first, atol=1e-3)


@pytest.mark.filterwarnings("ignore:Columns", "ignore:The validation")
def test_validation_rows_and_weightless_rows_reach_nothing_fitted():
    wild = NEW.assign(size=NEW["size"] * 100, city="Rome")
    options = {**SMALL, "max_steps": 1}
    plain = kne.NumEmbedRegressor(**options, validation_fraction=None).fit(FRAME, Y)
    other = kne.NumEmbedRegressor(**options).fit(
        pd.concat([FRAME, wild]),
        np.append(Y, NEW_Y + 50),
        np.repeat([1, 0], [400, 200]),
        validation_data=(wild, NEW_Y + 50),
    )
    assert other.encoder_ == plain.encoder_
    for layer in ("normalization", "embedding", "target_scaling"):
        for ours, theirs in zip(
            *(e.model_.get_layer(layer).non_trainable_weights for e in (plain, other)), strict=True
        ):
            np.testing.assert_allclose(values(ours), values(theirs), atol=1e-6)


def test_balanced_classes_and_the_best_round():
    x, y = table(600)[0], np.where(np.arange(600) % 10, 7, -3)
    classifier = kne.NumEmbedClassifier(**SMALL, class_weight="balanced")
    classifier.fit(x[:400], y[:400], validation_data=(x[400:], y[400:]))
    probabilities = classifier.predict_proba(x[400:])
    assert probabilities[:, 0].mean() > 0.3
    loss = log_loss(y[400:], probabilities, sample_weight=np.where(y[400:] == 7, 1, 9))
    assert loss == pytest.approx(min(classifier.history_["val_loss"]), rel=1e-3)


@pytest.mark.parametrize(
    ("backbone", "embedding", "columns"),
    [
        ("mlp", None, list(FRAME)),
        ("resnet", "PLR", ["city", "flag"]),
        ("transformer", "auto", ["size", "city"]),
    ],
)
def test_other_backbones_and_embeddings(backbone, embedding, columns):
    sizes = {"mlp": {"hidden_dims": [32]}, "transformer": {"num_blocks": 1, "embedding_dim": 16}}
    options = {**SMALL, "backbone_options": sizes.get(backbone), "learning_rate": 0.01}
    regressor = kne.NumEmbedRegressor(**options | {"embedding": embedding}, backbone=backbone)
    assert regressor.fit(FRAME[columns], Y).score(NEW, NEW_Y) > 0.25
    assert regressor.model_.name == backbone


@pytest.mark.parametrize(
    ("options", "arguments", "message"),
    [
        ({}, {"y": np.where(Y > 0, 1, np.nan)}, "`y` must have no missing"),
        ({}, {"y": np.where(Y > 0, "a", None)}, "`y` must have no missing"),
        ({}, {"y": np.array([1, "1"] * 200, object)}, "mix text and numbers"),
        ({}, {"y": ["a", "b", np.nan, "a"] * 100}, "`y` must have no missing"),
        ({}, {"y": Y}, "Unknown label type"),
        ({}, {"y": LABELS[:5]}, "each of the 400 rows"),
        ({}, {"y": ["a"] * 400}, "1 class"),
        ({}, {"sample_weight": np.zeros(400)}, "all weights are zero"),
        ({}, {"validation_data": FRAME}, r"must be \(x, y\)"),
        ({}, {"validation_data": (FRAME, ["mid"] * 400)}, "only labels.*'mid'"),
        ({}, {"validation_data": (FRAME[["city"]], LABELS)}, "none of .*'size'"),
        ({"class_weight": {"hihg": 2}}, {}, "`class_weight`"),
        ({"backbone_options": {"depth": 2}}, {}, "`backbone_options`.*num_blocks"),
        ({"backbone": "cnn"}, {}, "`backbone`"),
        ({"validation_fraction": 1}, {}, "`validation_fraction`"),
        ({"weight_decay": -1}, {}, "`weight_decay`"),
    ],
)
def test_a_refused_fit_changes_nothing(options, arguments, message):
    classifier = kne.NumEmbedClassifier(**{**SMALL, **options})
    with pytest.raises(ValueError, match=message):
        classifier.fit(**{"X": FRAME, "y": LABELS, **arguments})
    with pytest.raises(NotFittedError):
        classifier.predict(FRAME)
