import datetime
import decimal
import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from keras_numembed.estimators.frames import read_columns
from keras_numembed.estimators.table_encoder import TableEncoder
from keras_numembed.training.holdout import hold_out
from tests.estimators.tables import messy

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
FRAME = messy()[0]
DEFAULTS = {"categorical_features": None, "numerical_features": None, "max_categories": 256}


def fit(x, **options):
    encoder = TableEncoder.fit(read_columns(x), **{**DEFAULTS, "keep_missing": True, **options})
    return TableEncoder.from_json(json.loads(json.dumps(encoder.to_json())))


def one(values):
    return pd.DataFrame({"a": values})


def encode(fitted_on, values, **options):
    return fit(one(fitted_on), **options).transform(one(values))[:, 0].tolist()


def test_kinds_are_detected_or_given():
    def kinds(**options):
        encoder = fit(FRAME.assign(code=pd.Categorical([3, 4] * 200), n=[3, 4] * 200), **options)
        return {q.name: q.kind for q in encoder.numerical}, [v.name for v in encoder.categorical]

    numbers = {"size": "number", "when": "date", "price $": "number"}
    assert kinds() == ({**numbers, "n": "number"}, ["city", "flag", "code"])
    given = kinds(categorical_features=[6], numerical_features=["flag", "code"])
    assert given == ({**numbers, "flag": "number", "code": "number"}, ["city", "n"])
    with pytest.raises(ValueError, match=r"`categorical_features`.*\['town', 9\]"):
        kinds(categorical_features=["town", 9])
    with pytest.raises(ValueError, match="Column 'city'.*Received: '(Oslo|Lima|Pune)'"):
        kinds(numerical_features="city")


def test_columns_are_matched_by_name():
    encoder, before = fit(FRAME), FRAME.copy(deep=True)
    expected = encoder.transform(FRAME)
    np.testing.assert_equal(encoder.transform(FRAME.assign(new="x").iloc[:, ::-1]), expected)
    with pytest.warns(UserWarning, match="no column names"):
        np.testing.assert_equal(encoder.transform(FRAME.to_numpy()), expected)
    with pytest.raises(ValueError, match=r"none of \['size'\]"):
        encoder.transform(FRAME.rename(columns={"size": "Size"}))
    doubled = pd.concat([FRAME, FRAME[["city"]]], axis=1)
    for call in (fit, encoder.transform):
        with pytest.raises(ValueError, match=r"several of \['city'\]"):
            call(doubled)
    pd.testing.assert_frame_equal(FRAME, before)


def test_polars_gives_what_pandas_does():
    columns = {
        "n": [1, None, 3],
        "text": ["a", None, "b"],
        "flag": [True, None, False],
        "day": [datetime.date(2020, 1, 1), None, datetime.date(2021, 1, 1)],
        "wait": [datetime.timedelta(days=1), None, datetime.timedelta(seconds=2)],
        "code": ["7", "8", None],
    }
    ours = pl.DataFrame(columns).with_columns(pl.col("code").cast(pl.Categorical))
    theirs = pd.DataFrame(columns).astype({"n": "Int64", "flag": "boolean", "code": "category"})
    assert fit(ours) == fit(theirs)
    np.testing.assert_equal(fit(theirs).transform(ours), fit(ours).transform(theirs))


def test_categories_are_matched_by_value():
    levels = pd.Categorical([1, 2, 3, None], categories=[3, 2, 1])
    assert encode(levels, [1, 1.0, "1", " 1.0", True, "2", None, np.nan, 9]) == [1] * 5 + [
        2,
        0,
        0,
        -1,
    ]
    assert encode(["b", "a"], pd.Categorical(["a", "b", None], ["b", "a"])) == [0, 1, -1]
    assert encode(["café", "x"], ["cafe\u0301"]) == [0]
    assert encode(pd.Categorical(["01", "1", "1.10", "1.1"]), ["01", 1, "1.1", "1.10"]) == [
        0,
        1,
        2,
        3,
    ]
    assert encode(pd.Categorical([2**60, 2**60 + 1]), [2**60 + 1]) == [1]
    with pytest.warns(UserWarning, match=r"\['a'\] mostly hold categories unseen"):
        assert encode(["a", "b"], ["A", "B", "b"]) == [-1, -1, 1]


def test_an_id_column_is_capped():
    ids = [f"id{n}" for n in range(2000)] + [f"id{n}" for n in range(100)]
    with pytest.warns(UserWarning, match=r"\['a'\] have many rare values"):
        encoder = fit(one(ids), max_categories=50)
    assert len(encoder.categorical[0].levels) == 50
    assert encoder.transform(one(["new"])).tolist() == [[-1]]


def test_numbers_as_text_are_parsed():
    cells = ["1.5", " -2e3 ", "", "NA", None, 4, decimal.Decimal("0.5")]
    np.testing.assert_equal(encode(cells, cells), [1.5, -2000, np.nan, np.nan, np.nan, 4, 0.5])


@pytest.mark.parametrize(
    "cells",
    [
        ["1,5", "2,5"],
        ["1", "2", "oops"],
        ["$3", "$4"],
        ["5%", "7 %"],
        ["1 200", "3"],
        ["1.5 kg", "R$ 3,50"],
    ],
)
def test_a_number_is_never_guessed(cells):
    with pytest.raises(ValueError, match="Column 'a' is taken for numbers.*categorical_features"):
        fit(one(cells))
    assert sorted(encode(cells, cells, categorical_features=["a"])) == list(range(len(cells)))


def test_dates_have_one_unit():
    times = pd.Series(pd.to_datetime(["2024-01-01 12:00:00", "2024-01-01 12:00:01", None]))
    in_tokyo = times.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo")
    forms = [times.astype(f"datetime64[{unit}]") for unit in ("s", "ms", "ns")]
    forms += [in_tokyo, in_tokyo.astype(object), times.astype(object), times.astype(str)]
    for form in forms:
        np.testing.assert_equal(encode(times, form), [0, 1, np.nan])
        np.testing.assert_equal(encode(form, times), [0, 1, np.nan])
    with pytest.raises(ValueError, match="Column 'a' is taken for dates"):
        encode(times, [1.7e9])
    with pytest.raises(ValueError, match="Column 'a' is taken for numbers"):
        encode([1.0, 2.0], times)


@given(st.sampled_from([0, 1e4, -1.7e9, 1e13]), st.integers(-200, 200))
def test_any_offset_and_scale_keeps_values_apart(offset, exponent):
    values = (offset + np.arange(50.0)) * 10.0**exponent
    encoded = np.array(encode(values, values))
    np.testing.assert_allclose(np.diff(encoded) / np.diff(encoded).mean(), 1, atol=0.01)


def test_a_missing_value_that_the_model_never_learned_is_the_median():
    assert encode([1.0, 2.0, 9.0], [None]) == [2]
    assert encode([1.0, 2.0, 9.0, None], [None], keep_missing=False) == [2]
    assert np.isnan(encode([1.0, 2.0, 9.0, None], [None])).all()


def test_columns_that_numpy_would_misread():
    assert fit([["a", 1], [np.nan, 2]]).categorical[0].levels == ["", "a"]
    assert fit(one([True, None])).categorical[0].levels == ["", "1"]
    ids = pd.array([2**60 + 1, 2**60 + 2, None], "Int64")
    assert encode(ids, ids, categorical_features="a") == [1, 2, 0]
    days = pd.period_range("2020-01-01", periods=3, freq="D")
    assert encode(days[:1], days) == [0, 86_400, 172_800]
    times = np.append(np.zeros(30), 1.7e9 + np.arange(70))
    assert len(set(encode(times, times))) == 71
    assert encode([np.nan, np.nan], ["text", None]) == [0, 0]
    numbered = pd.DataFrame({1: [5, 6], 2: [7, 8]})
    assert fit(numbered, categorical_features=[1]).categorical[0].levels == ["5", "6"]


def test_a_cell_that_is_a_list_is_refused():
    with pytest.raises(TypeError, match="column 'a'"):
        fit(one([[1], [2]]))


@given(st.lists(st.integers(1, 60), min_size=2, max_size=30), st.floats(0.01, 0.99))
def test_holding_out_leaves_every_class_in_training(counts, fraction):
    classes = np.repeat(np.arange(len(counts)), counts)
    kept, held = hold_out(np.arange(len(classes)), classes, fraction, seed=0)
    assert sorted([*kept, *held]) == list(range(len(classes)))
    assert len(set(classes[kept])) == len(counts) and len(held) <= fraction * len(classes)
