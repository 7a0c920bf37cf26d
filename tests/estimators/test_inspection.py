"""An estimator's importances, vectors, callbacks and pictures."""

import copy
import pickle
from unittest import mock

import keras
import numpy as np
import pandas as pd
import pytest
from sklearn.feature_selection import SelectFromModel
from sklearn.neighbors import KNeighborsRegressor

import keras_numembed as kne
from tests.estimators.tables import SMALL

plt = pytest.importorskip("matplotlib.pyplot")
pytestmark = pytest.mark.filterwarnings("ignore::keras_numembed.ColumnWarning")
RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "$size$": np.where(RNG.random(6000) < 0.1, np.nan, RNG.uniform(-2, 2, 6000)),
        "plan": RNG.choice(["$a$", "b", None], 6000),
        "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(RNG.integers(300, size=6000), "D"),
        "noise": RNG.normal(size=6000),
        "code": [f"c{number}" for number in RNG.integers(2000, size=6000)],
    }
)
TERMS = np.c_[
    FRAME["$size$"].fillna(3) ** 2 / 2, 2 * (FRAME.plan == "b"), FRAME.day.dt.day_of_week / 3
]
Y = TERMS.sum(axis=1) + RNG.normal(0, 0.1, 6000)


@pytest.fixture(scope="module")
def fitted():
    return kne.NumEmbedRegressor(**SMALL | {"max_steps": 200}).fit(FRAME, Y)


def test_additive_terms_are_found_and_noise_gets_no_credit(fitted):
    found = kne.explain(fitted, FRAME[:300])
    for column in range(3):
        assert np.corrcoef(found.values[:, column], TERMS[:300, column])[0, 1] > 0.98
    shares = fitted.feature_importances_
    assert shares.sum() == pytest.approx(1) and shares[3:].max() < 0.03
    selector = SelectFromModel(fitted, prefit=True, threshold=0.05)
    assert selector.get_support().tolist() == [True, True, True, False, False]


def test_vectors_find_neighbours_and_both_survive_saving(fitted, tmp_path):
    vectors = fitted.embed(FRAME[:1000])
    assert KNeighborsRegressor().fit(vectors[:800], Y[:800]).score(vectors[800:], Y[800:1000]) > 0.9
    fitted.save(tmp_path / "file")
    for one in (kne.NumEmbedRegressor.load(tmp_path / "file"), pickle.loads(pickle.dumps(fitted))):
        np.testing.assert_allclose(one.feature_importances_, fitted.feature_importances_)
        np.testing.assert_allclose(one.embed(FRAME[:1000]), vectors)
    assert not hasattr(kne.NumEmbedRegressor(), "feature_importances_")


def test_callbacks_watch_the_fit():
    seen = []
    watcher = keras.callbacks.LambdaCallback(on_epoch_end=lambda _, logs: seen.append(logs["loss"]))
    regressor = kne.NumEmbedRegressor(**SMALL).fit(FRAME[:200], Y[:200], callbacks=[watcher])
    assert seen == regressor.history_["loss"]
    with pytest.raises(ValueError, match="`callbacks` must list"):
        regressor.fit(FRAME, Y, callbacks=[print])


def ticks(axis):
    axis.axes.figure.canvas.draw()
    assert not any(text.get_parse_math() for text in axis.get_ticklabels())
    return [text.get_text() for text in axis.get_ticklabels()]


def test_the_pictures_show_the_models_own_numbers_and_the_tables_own_words(fitted):
    ax = kne.plots.plot_importance(fitted, max_columns=4)
    assert ticks(ax.yaxis)[::3] == ["$size$", "2 other columns"]
    assert sum(bar.get_width() for bar in ax.patches) == pytest.approx(100)

    row = FRAME[FRAME["$size$"].isna()][:1]
    ax = kne.plots.plot_explanation(fitted, row)
    assert ticks(ax.yaxis)[0] == "$size$ = missing"
    assert ax.lines[1].get_xdata()[0] == pytest.approx(fitted.predict(row)[0], rel=1e-4)

    size, plan, day = kne.plots.plot_effect(fitted, FRAME[:200], ["$size$", "plan", "day"])
    for line, cell in zip(size.lines, (size.lines[0].get_xdata()[0], np.nan), strict=True):
        rows = FRAME[:200].assign(**{"$size$": cell})
        with pytest.warns() if np.isnan(cell) else np.errstate():
            assert line.get_ydata()[0] == pytest.approx(fitted.predict(rows).mean(), rel=1e-4)
    assert set(ticks(plan.yaxis)) == {"$a$", "b", "missing"} and day.get_xlabel() == "day"

    ax = kne.plots.plot_training(fitted)
    assert list(ax.lines[1].get_ydata()) == fitted.history_["val_loss"]
    plt.close("all")


def test_the_numbers_of_an_explanation_keep_clear_of_long_names(fitted):
    found = kne.explain(fitted, FRAME[:1])
    found.values[0] = [7.3, 1.5, -0.598, 0.1, -0.0453]
    ax = kne.plots.plot_explanation(found, ax=plt.subplots(figsize=(2, 3))[1])
    ax.figure.canvas.draw()
    assert [text.get_text() for text in ax.texts] == ["+7.3", "+1.5", "-0.598", "+0.1", "-0.0453"]
    assert all(text.get_window_extent().x0 > ax.get_window_extent().x0 for text in ax.texts)
    plt.close("all")


def test_the_plots_of_shap_take_an_explanation(fitted):
    shap = pytest.importorskip("shap")
    found = kne.explain(fitted, FRAME[:20]).to_shap()
    for draw, given in ((shap.plots.waterfall, found[0]), (shap.plots.beeswarm, found)):
        assert "plan" in str(draw(given, show=False).get_yticklabels())
        plt.close("all")


def test_showing_an_estimator_in_a_notebook_runs_no_model(fitted, monkeypatch):
    fresh = copy.copy(fitted)
    monkeypatch.setattr(kne.TableModel, "__call__", mock.Mock(side_effect=AssertionError))
    assert "NumEmbedRegressor" in fresh._repr_html_()
    assert not {"model_", "_importances", "_embedder"} & set(vars(fresh))
