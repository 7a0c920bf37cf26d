"""Explanations, against exact Shapley values and known terms."""

from dataclasses import replace

import keras
import numpy as np
import pandas as pd
import pytest
from scipy.special import logit

import keras_numembed as kne
from benchmarks.explaining import exact_values
from keras_numembed.data.schema import typical_rows
from keras_numembed.models.explaining import shapley
from tests.shop import FRAME, NEW, PRICE, QUICK, SOLD, small

pytestmark = pytest.mark.filterwarnings("ignore::keras_numembed.DriftWarning")


@pytest.fixture(scope="module")
def model():
    keras.utils.set_random_seed(0)
    model = small()
    kne.train(model, FRAME, PRICE, **QUICK)
    return model


@pytest.mark.parametrize("background", [FRAME[:5], FRAME[:60]], ids=["all starts", "some"])
def test_values_are_near_the_exact_ones_and_add_up(model, background):
    found = kne.explain(model, NEW[:20], background=background)
    exact = exact_values(lambda x: model.predict(x, verbose=0), NEW[:20], background)
    assert (
        found.feature_names == list(FRAME) and abs(found.values - exact).mean() < exact.std() / 10
    )
    total = found.values.sum(axis=1) + found.base_values
    np.testing.assert_allclose(total, model.predict(NEW[:20], verbose=0)[:, 0], rtol=1e-4)
    assert found.base_values[0] == pytest.approx(model.predict(background, verbose=0).mean(), 1e-4)


def test_one_record_needs_no_background_and_gets_the_same_values_alone(model, capsys):
    whole, one = kne.explain(model, NEW), kne.explain(model, NEW[7:8].to_dict("records"))
    np.testing.assert_allclose(one.values[0], whole.values[7], atol=0.5)
    assert whole.base_values[0] == pytest.approx(PRICE.mean(), rel=0.05)
    assert list(one.data[0, [1, 3]]) == [NEW.town[7], NEW["listed on"][7]]
    assert not capsys.readouterr().out


def test_long_work_shows_progress(model, capsys, monkeypatch):
    monkeypatch.setattr(shapley, "_QUIET_SECONDS", -1)
    kne.explain(model, NEW[:3], background=FRAME[:2])
    assert "3/3" in capsys.readouterr().out


def test_a_model_without_summaries_asks_for_a_background(model):
    old = kne.TableModel(model.input, model.output, schema=replace(model.schema, summaries=()))
    with pytest.raises(ValueError, match="as `background`"):
        kne.explain(old, NEW)


def test_a_linear_model_on_arrays_gets_its_own_terms():
    x = pd.DataFrame(np.random.default_rng(0).normal(size=(80, 3)), columns=["a", "b", "c"])
    linear = keras.Sequential([keras.Input((3,)), keras.layers.Dense(2)])
    found = kne.explain(linear, x, background=x)
    terms = (x - x.mean()).to_numpy()[:, :, None] * linear.get_weights()[0]
    np.testing.assert_allclose(found.values, terms, atol=1e-5)
    assert found.feature_names == ["a", "b", "c"] and found.data.dtype == float


def test_every_kind_of_output_adds_up_on_its_own_scale():
    y = {"price": PRICE + 1e9, "sold": SOLD, "third": np.resize(["a", "b", "c"], 512)}
    model = small(y, loss={"price": "quantile"})
    kne.adapt(model, FRAME, y)
    for weight in model.trainable_weights:
        weight.assign(np.random.default_rng(0).normal(0, 0.2, weight.shape))
    found, predicted = kne.explain(model, NEW[:9]), model.predict(NEW[:9], verbose=0)
    logs = np.log(predicted["third"])
    parts = [predicted["price"], logit(predicted["sold"]), logs - logs.mean(1, keepdims=True)]
    total = found.values.sum(axis=1) + found.base_values
    np.testing.assert_allclose(total, np.hstack(parts), rtol=1e-10, atol=1e-3)
    assert found.output_names[1:3] == ["log-odds of sold = sold", "log-probability of third = a"]


@pytest.mark.parametrize("activation", [None, "softmax"])
def test_a_plain_model_with_two_units_gives_the_log_odds_of_the_second_class(activation):
    schema = kne.Schema.infer(FRAME, SOLD)
    own = keras.Sequential([kne.TableEmbedding(schema, embedding_dim=2, flatten=True)])
    own.add(keras.layers.Dense(2, activation=activation))
    kne.adapt(own, schema.transform(FRAME))
    found, outputs = kne.explain(own, NEW[:9]), own.predict(schema.transform(NEW[:9]), verbose=0)
    expected = np.diff(np.log(outputs) if activation else outputs)[:, 0]
    np.testing.assert_allclose(found.values.sum(axis=1) + found.base_values, expected, atol=1e-4)


def test_typical_rows_keep_rare_values_gaps_and_shares():
    rng = np.random.default_rng(0)
    table = {
        "sparse": np.where(rng.random(5000) < 0.02, rng.lognormal(size=5000), 0),
        "gaps": np.where(rng.random(5000) < 0.3, np.nan, rng.normal(size=5000)),
        "level": rng.choice(["a", "b"], 5000, p=[0.9, 0.1]),
    }
    rows = typical_rows(kne.Schema.from_config(kne.Schema.infer(table).get_config()), 500)
    found = np.mean(rows[:, 0] > 0), np.isnan(rows[:, 1]).mean(), rows[:, 2].mean()
    assert found == pytest.approx((0.02, np.isnan(table["gaps"]).mean(), 0.1), abs=0.01)
    assert np.nanstd(rows[:, 1]) == pytest.approx(1, abs=0.1)


def test_a_far_date_is_shown_beside_one_with_fractional_seconds(model):
    dates = ["9999-12-31", "2024-01-31 12:00:00.25", None]
    found = kne.explain(model, NEW[:3].assign(**{"listed on": dates}), num_paths=1)
    assert list(found.data[:2, 3]) == [pd.Timestamp(date) for date in dates[:2]]
    assert found.data[2, 3] is pd.NaT


def test_a_model_with_one_input_a_column_takes_a_frame_and_keeps_its_names():
    frame = pd.DataFrame({"size": [1.0, 3.0], "age": [2.0, 6.0], "unused": ["a", "b"]})
    inputs = {name: keras.Input((1,), name=name) for name in ("size", "age")}
    model = keras.Model(inputs, inputs["size"] * 2 + inputs["age"] * 10)
    found = kne.explain(model, frame[1:], background=frame[:1])
    assert dict(zip(found.feature_names, found.values[0], strict=True)) == {"size": 4, "age": 40}
