import types

import keras
import keras_tuner
import numpy as np
import pandas as pd
import pytest

import keras_numembed as kne
from tests.estimators.tables import SMALL, messy
from tests.helpers import equation_1, table, values

pyplot = pytest.importorskip("matplotlib.pyplot")
X, Y = table(600)
X = X * [1, 1e-4, 1e3] + [0, 0, 5e4]


@pytest.fixture(autouse=True)
def _draw_and_close():
    yield
    for number in pyplot.get_fignums():
        pyplot.figure(number).canvas.draw()
    pyplot.close("all")


def edges_drawn(axes):
    return [segment[0, 0] for segment in axes.collections[1].get_segments()]


@pytest.mark.parametrize("normalization", ["quantile", "standard", "keras", None])
def test_edges_are_in_the_features_own_units(normalization):
    layer = keras.layers.Normalization() if normalization == "keras" else normalization
    embedding = kne.NumericalEmbedding("Q-L", num_bins=4)
    model = kne.build_mlp(3, cardinalities=[2], embedding=embedding, normalization=layer)
    inputs = {"numerical": X, "categorical": np.zeros((600, 1), int)}
    kne.adapt(model, inputs, Y)
    for axes, column in zip(kne.plots.plot_bins(model, inputs, Y), X.T, strict=True):
        expected = np.quantile(column, np.linspace(0, 1, 5))
        np.testing.assert_allclose(edges_drawn(axes), expected, atol=2e-3 * column.std())
    left, right = kne.plots.plot_encoding(model, feature=2).get_xlim()
    assert 4.6e4 < left < 4.8e4 and 5.2e4 < right < 5.4e4


def test_the_local_mean_and_the_classes():
    frame = pd.DataFrame({"flag": X[:, 0] > 1})
    layer = kne.PiecewiseLinearEncoding(4)
    layer.adapt(frame)
    (line,) = kne.plots.plot_bins(layer, frame, Y).lines
    means = pd.Series(Y).groupby(frame.flag).mean()
    np.testing.assert_allclose(line.get_data(), [[0, 1], means], 1e-5)
    axes = kne.plots.plot_bins(layer, frame, np.array(["_a", "$b", "c"])[np.digitize(Y, [0, 1])])
    assert [text.get_text() for text in axes.get_legend().get_texts()] == ["$b", "_a", "c"]
    np.testing.assert_allclose(sum(line.get_ydata() for line in axes.lines), 1)


def test_the_curves_are_the_layers_values():
    edges, own = [[0, 1, 3], [0, 2]], pyplot.subplot()
    encoding, linear = kne.PiecewiseLinearEncoding(bin_edges=edges), kne.NLinear(1)
    assert kne.plots.plot_encoding(encoding, feature="b", names=["a", "b"], ax=own) is own
    (line,) = own.lines
    np.testing.assert_allclose(line.get_ydata(), line.get_xdata() / 2, atol=1e-6)
    model = keras.Sequential([keras.Input((2,)), encoding, linear, keras.layers.Flatten()])
    (line,) = kne.plots.plot_embedding(model, feature=0).lines
    encoded = equation_1(line.get_xdata()[:, None], edges, 2)[:, 0]
    expected = encoded @ values(linear.kernel)[0] + values(linear.bias)[0]
    np.testing.assert_allclose(line.get_ydata(), expected[:, 0], atol=1e-5)


def test_an_estimator_shows_its_names_and_dates():
    frame, y = messy()
    regressor = kne.NumEmbedRegressor(**{**SMALL, "max_steps": 1}).fit(frame, y)
    axes = kne.plots.plot_bins(regressor, frame, y)
    assert [one.get_xlabel() for one in axes] == ["size", "when", "price $"]
    days = (frame.when - pd.Timestamp(0)) / pd.Timedelta(days=1)
    assert days.min() - 1e-7 <= min(edges_drawn(axes[1])) < days.median()
    assert len(kne.plots.plot_embedding(regressor, feature="when").lines) == 8


@pytest.mark.filterwarnings("error:Glyph", "ignore:No installed font")
def test_names_stay_text():
    names = [r"$\nope$ in $", "цена", "价格"]
    layer = kne.Periodic(2)
    layer.build((None, 3))
    axes = kne.plots.plot_encoding(layer, names=names)
    axes[0].figure.canvas.draw()
    assert [one.get_xlabel() for one in axes[:2]] == names[:2]
    assert axes[2].get_xlabel() in ("价格", r"\u4ef7\u683c")


def test_refusals():
    layer = kne.PiecewiseLinearEncoding(bin_edges=[[0, 1]] * 3)
    mixed = keras.Sequential([keras.Input((3,)), keras.layers.Softmax(), layer])
    for source, options, message in [
        (kne.build_mlp(3, embedding=None), {}, "`source` must be"),
        (kne.build_mlp(3, normalization=None), {}, "Only the Q and T"),
        (kne.build_mlp(3, embedding="Q"), {}, "not adapted"),
        (mixed, {}, "each feature by itself"),
        (layer, {"feature": "size"}, "`feature` must be among"),
        (layer, {"names": ["a"]}, "the 3 features"),
        (layer, {"ax": pyplot.subplot()}, "each of the 3 panels"),
    ]:
        with pytest.raises(ValueError, match=message):
            kne.plots.plot_bins(source, X, **options)


def test_a_search(tmp_path):
    hp = keras_tuner.HyperParameters()
    hp.Float("sigma", 0.01, 10, sampling="log"), hp.Choice("kind", ["$a", "b"]), hp.Fixed("n", 1)
    oracle = kne.tuning.TPEOracle(keras_tuner.Objective("score", "max"), hyperparameters=hp, seed=0)
    oracle._set_project_dir(tmp_path, "search")
    tuner, scores = types.SimpleNamespace(oracle=oracle), [2, 1, None, 4, 3]
    with pytest.raises(ValueError, match="no finished trial"):
        kne.plots.plot_search_progress(tuner)
    for score in scores:
        trial = oracle.create_trial("worker")
        if score:
            oracle.update_trial(trial.trial_id, {"score": score})
        trial.status = "COMPLETED" if score else "FAILED"
        oracle.end_trial(trial)
    points, best, failed = kne.plots.plot_search_progress(tuner).lines
    assert points.get_xydata().tolist() == [[1, 2], [2, 1], [4, 4], [5, 3]]
    assert list(best.get_ydata()) == [2, 2, 4, 4] and list(failed.get_xdata()) == [3]
    sigma, kind = kne.plots.plot_hyperparameters(tuner)
    assert (sigma.get_xscale(), kind.get_xlabel()) == ("log", "kind")
    winner = oracle.trials["03"].hyperparameters
    assert sigma.lines[1].get_xydata().tolist() == [[winner["sigma"], 4]]


def test_a_schema_and_several_kinds_of_embedding():
    frame = pd.DataFrame(
        {"city": ["a", "b"] * 50, "far": 1e9 + np.arange(100.0), "b": np.arange(100)}
    )
    schema, quartiles = (
        kne.Schema.infer(frame, numerical_features=[1, 2]),
        kne.NumericalEmbedding("Q-L", num_bins=4),
    )
    model = kne.build_mlp(schema, embedding={"far": quartiles})
    layer = kne.TableEmbedding(schema, embedding_dim=16, embedding={"far": "Q-L"})
    kne.adapt(model, frame, frame.b)
    layer.adapt(frame)
    far, other = kne.plots.plot_bins(model, frame)
    cuts = [segment[0, 0] - 1e9 for segment in far.collections[-1].get_segments()]
    np.testing.assert_allclose(cuts, np.linspace(0, 99, 5), atol=0.6)
    assert (far.get_xlabel(), other.get_title("right")) == ("far", "0 bins")
    assert [len(axes.lines) for axes in kne.plots.plot_encoding(layer)] == [48, 96]


def test_bins_that_the_rows_miss_are_still_in_the_picture():
    layer = kne.PiecewiseLinearEncoding(bin_edges=[[-2, 0, 2]])
    low, high = kne.plots.plot_bins(layer, np.arange(20.0, 80)[:, None], feature=0).get_xlim()
    assert low <= -2 and high >= 78
