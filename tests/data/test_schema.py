import datetime
import decimal
import json
import warnings
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import scipy.sparse
from hypothesis import given
from hypothesis import strategies as st

import keras_numembed as kne
from keras_numembed import Schema
from keras_numembed.training.holdout import hold_out
from tests.estimators.tables import messy

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
FRAME = messy()[0]


def fit(x, y=None, **options):
    return Schema.from_config(json.loads(json.dumps(Schema.infer(x, y, **options).get_config())))


def one(values):
    return pd.DataFrame({"a": values})


def encode(fitted_on, values, **options):
    return fit(one(fitted_on), **options).transform(one(values))[:, 0].tolist()


def test_kinds_are_detected_or_given():
    def kinds(**options):
        encoder = fit(FRAME.assign(code=pd.Categorical([3, 4] * 200), n=[3, 4] * 200), **options)
        found = {column.name: column.kind for column in encoder.columns}
        categories = [name for name in found if found[name] == "category"]
        return {name: found[name] for name in found if name not in categories}, categories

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
        encoder.transform(FRAME.rename(columns={"size": "Sizes"}))
    doubled = pd.concat([FRAME, FRAME[["city"]]], axis=1)
    for call in (fit, encoder.transform):
        with pytest.raises(ValueError, match=r"several of \['city'\]"):
            call(doubled)
    pd.testing.assert_frame_equal(FRAME, before)


def test_every_container_gives_what_pandas_does():
    columns = {
        "n": [1, None, 3],
        "text": ["a", None, "b"],
        "flag": [True, None, False],
        "day": [datetime.date(2020, 1, 1), None, datetime.date(2021, 1, 1)],
        "wait": [datetime.timedelta(days=1), None, datetime.timedelta(seconds=2)],
        "code": ["7", "8", None],
    }
    pl = pytest.importorskip("polars")
    ours = pl.DataFrame(columns).with_columns(pl.col("code").cast(pl.Categorical))
    theirs = pd.DataFrame(columns).astype({"n": "Int64", "flag": "boolean", "code": "category"})
    for other in (ours, ours.to_arrow(), pa.Table.from_pandas(theirs)):
        assert fit(other) == fit(theirs)
        np.testing.assert_equal(fit(theirs).transform(other), fit(other).transform(theirs))
    for other in (columns, ours.to_dicts(), [theirs[:1], theirs[1:]]):
        assert fit(other, categorical_features=["code"]) == fit(theirs)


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
    with pytest.warns(UserWarning, match=r"\['a'\] hold far more unseen categories"):
        assert encode(["a", "b"] * 9, ["c"] + ["b"] * 9) == [-1] + [1] * 9


@pytest.mark.parametrize(
    ("trained", "later", "codes"),
    [
        (["01234", "02139"], [2139, 1234], [1, 0]),
        (["01234", "02139"], [2139.0], [1]),
        (["north", "south"], ["North", "SOUTH "], [0, 1]),
        (["None", "Some"], [np.nan, "Some"], [0, 1]),
    ],
)
def test_another_spelling_is_matched_where_only_one_level_can_be_meant(trained, later, codes):
    assert encode(trained, later) == codes


def test_a_spelling_that_could_mean_two_levels_is_unknown():
    with pytest.warns(UserWarning, match="unseen categories"):
        assert encode(["ab", "AB"], ["Ab", "Ab", "AB"], categorical_features="a") == [-1, -1, 0]


def test_an_id_column_is_capped():
    ids = [f"id{n}" for n in range(2000)] + [f"id{n}" for n in range(100)]
    encoder = fit(one(ids), max_categories=50)
    assert len(encoder.columns[0].levels) == 50
    assert encoder.transform(one(["new"])).tolist() == [[-1]]


def test_numbers_as_text_are_parsed():
    cells = ["1.5", " -2e3 ", "", "NA", None, 4, decimal.Decimal("0.5")]
    np.testing.assert_equal(encode(cells, cells), [1.5, -2000, np.nan, np.nan, np.nan, 4, 0.5])


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1248 CC", "998 CC", None], [1248, 998, np.nan]),
        (["14.90%", "7 %"], [14.9, 7]),
        (["74 bhp", "88.5 bhp"], [74, 88.5]),
        (["$3", "-$4.50", "$1,200"], [3, -4.5, 1200]),
    ],
)
def test_numbers_that_share_a_unit(cells, expected):
    np.testing.assert_allclose(encode(cells, cells), expected, rtol=1e-6)


@pytest.mark.parametrize("form", ["%d/%m/%Y", "%d.%m.%Y", "%m/%d/%Y", "%d %b %Y", "%Y/%m/%d %H:%M"])
def test_dates_in_any_spelling_that_the_column_settles(form):
    days = pd.Series(pd.date_range("2024-01-01", periods=60))
    schema, later = fit(one(days.dt.strftime(form))), pd.Series(pd.to_datetime(["2024-04-03"]))
    np.testing.assert_equal(
        schema.transform(one(later.dt.strftime(form))), fit(one(days)).transform(one(later))
    )


def test_the_calendars_cycles_are_those_that_the_span_supports():
    times = pd.Series(pd.date_range("2023-02-20", periods=2000, freq="11h"))
    schema = fit(one(times))
    assert schema.feature_names == (
        "a",
        "a (hour)",
        "a (weekday)",
        "a (day of month)",
        "a (season)",
    )
    found = schema.transform(one(times))
    np.testing.assert_allclose(found[:, 1:4].T, [times.dt.hour, times.dt.day_of_week, times.dt.day])
    in_2024 = (times.dt.year == 2024).to_numpy()
    np.testing.assert_equal(found[in_2024, 4], times.dt.day_of_year[in_2024])
    assert fit(one(times.dt.normalize()[:30])).feature_names == ("a", "a (weekday)")


def test_odd_containers_and_names():
    frame = pd.DataFrame({"collect": [1.0, 2.0], "shape": ["a", "b"], "columns": [0, 3]})
    assert fit(frame).transform(frame).tolist() == [[1, 0, 0], [2, 1, 3]]
    sparse = scipy.sparse.csr_matrix(np.eye(3))
    np.testing.assert_equal(fit(sparse).transform(sparse), np.eye(3))
    with pytest.raises(ValueError, match="sparse `x` is filled in"):
        fit(scipy.sparse.csr_matrix((10**6, 10**4)))


def test_the_target_gives_the_task_and_the_classes_but_no_statistic():
    x, bands = one([1, 2, 3, 4]), pd.cut(pd.Series([1.0, 2, 8, 9]), [0, 5, 10])
    assert fit(x, bands).classes == tuple(bands.cat.categories)
    assert fit(x, [1.5, 2, 3, 4]) == fit(x, [9.5, 7, 1e9, 0])
    both = fit(x, {"price": [1.5, 2, 3, 4], "kind": list("abca")})
    assert both.task == {"price": "regression", "kind": "multiclass"}
    assert fit(x, [0.0, 1.0, 0.0, 1.0]).task == "binary"


def test_dates_have_one_unit():
    times = pd.Series(pd.to_datetime(["2024-01-01 12:00:00", "2024-01-01 12:00:01", None]))
    in_tokyo = times.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo")
    forms = [times.astype(f"datetime64[{unit}]") for unit in ("s", "ms", "ns")]
    for form in [*forms, times.astype(object), times.astype(str)]:
        np.testing.assert_equal(encode(times, form), [0, 1, np.nan])
        np.testing.assert_equal(encode(form, times), [0, 1, np.nan])
    for form in (in_tokyo, in_tokyo.astype(object)):
        np.testing.assert_equal(encode(times, form), [0, 1, np.nan])
        np.testing.assert_equal(encode(form, times.dt.tz_localize("UTC")), [0, 1, np.nan])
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
    assert np.isnan(encode([1.0, 2.0, 9.0, None], [None])).all()


def test_columns_that_numpy_would_misread():
    assert fit([["a", 1], [np.nan, 2]]).columns[0].levels == ("", "a")
    assert fit(one([True, None])).columns[0].levels == ("", "1")
    ids = pd.array([2**60 + 1, 2**60 + 2, None], "Int64")
    assert encode(ids, ids, categorical_features="a") == [1, 2, 0]
    days = pd.period_range("2020-01-01", periods=3, freq="D")
    assert encode(days[:1], days) == [0, 86_400, 172_800]
    times = np.append(np.zeros(30), 1.7e9 + np.arange(70))
    assert len(set(encode(times, times))) == 71
    assert encode([np.nan, np.nan], ["text", None]) == [0, 0]
    numbered = pd.DataFrame({1: [5, 6], 2: [7, 8]})
    assert fit(numbered, categorical_features=[1]).columns[0].levels == ("5", "6")


def test_a_cell_that_is_a_list_is_refused():
    with pytest.raises(TypeError, match="column 'a'"):
        fit(one([[1], [2]]))


@given(st.lists(st.integers(1, 60), min_size=2, max_size=30), st.floats(0.01, 0.99))
def test_holding_out_leaves_every_class_in_training(counts, fraction):
    classes = np.repeat(np.arange(len(counts)), counts)
    kept, held = hold_out(np.arange(len(classes)), fraction, seed=0, classes=classes)
    assert sorted([*kept, *held]) == list(range(len(classes)))
    assert len(set(classes[kept])) == len(counts) and len(held) <= max(fraction * len(classes), 16)


@pytest.mark.filterwarnings("ignore::keras_numembed.ColumnWarning")
@pytest.mark.parametrize("part", ["1", "0", "1,", "1 ", "1.", " ", "1:", "jan "])
def test_a_very_long_cell_is_a_category_whatever_it_repeats(part):
    cells = [
        "1" + part * 200_000 + "x",
        "0" + part * 200_000 + "!",
        "2",
    ]  # No pattern may backtrack.
    schema = kne.Schema.infer({"code": cells})
    assert sorted(schema.transform({"code": cells})[:, 0]) == [0, 1, 2]


def test_too_many_columns_are_refused():
    with pytest.raises(ValueError, match="at most 65,536 columns. Received: 65,537"):
        kne.NumEmbedRegressor().fit(np.zeros((100, 65_537), "float32"), np.arange(100))


def test_a_bare_arrow_dictionary_is_a_category():
    assert kne.Schema.infer({"code": pa.array([3, 5, 3]).dictionary_encode()}).categorical


def test_threads_leave_the_warning_filters_alone():
    frame = pd.DataFrame(
        {"when": pd.date_range("2014-01-01", periods=30).strftime("%d %b %Y 10:00")}
    )
    schema, before = kne.Schema.infer(frame), list(warnings.filters)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(schema.transform, [frame] * 100))
    assert warnings.filters == before
    with pytest.raises(ValueError, match="taken for dates"):
        schema.transform({"when": ["31 Jan 2024 10:00 EST"]})
