"""A model's input does not change with column order, the container, or a trip through a file."""

import io
import json
import warnings

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from keras_numembed import Schema
from keras_numembed.data import reader
from keras_numembed.models.export import plan
from tests.data import notations

ROWS = 60
KINDS = {
    "float": lambda rng: rng.normal(size=ROWS).round(3) * 10.0 ** rng.integers(-3, 9),
    "integer": lambda rng: rng.integers(-50, 10**10, ROWS),
    "bool": lambda rng: rng.random(ROWS) < 0.5,
    "word": lambda rng: rng.choice(["north", "São Paulo", "a,b", 'say "hi"', "None", "NA"], ROWS),
    "postcode": lambda rng: rng.choice(["01234", "02139", "90210"], ROWS),
    "count": lambda rng: rng.choice(["0", "1", "2", "3+"], ROWS),
    "percent": lambda rng: [f"{value:.1f}%" for value in rng.uniform(0, 99, ROWS)],
    "day": lambda rng: (
        pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(900, size=ROWS), "D")
    ),
    "time": lambda rng: pd.to_datetime(rng.integers(1.6e9, 1.7e9, ROWS), unit="s", utc=True),
    "wait": lambda rng: pd.to_timedelta(rng.integers(10**6, size=ROWS), "s"),
}


@st.composite
def tables(draw):
    rng = np.random.default_rng(draw(st.integers(0, 1000)))
    kinds = draw(st.lists(st.sampled_from(list(KINDS)), min_size=2, max_size=5, unique=True))
    columns = {f"é {kind}": pd.Series(KINDS[kind](rng)) for kind in kinds}
    gaps = {name: rng.random(ROWS) < draw(st.sampled_from([0, 0.2])) for name in columns}
    return pd.DataFrame({name: column.mask(gaps[name]) for name, column in columns.items()})


@given(tables())
def test_order_and_container(frame):
    schema = Schema.infer(frame)
    expected, arrow = schema.transform(frame), pa.Table.from_pandas(frame)
    pl = pytest.importorskip("polars")
    for other in (arrow, pl.from_arrow(arrow), frame.to_dict("list"), frame.to_dict("records")):
        assert Schema.infer(other) == schema
        np.testing.assert_equal(schema.transform(other), expected)
    np.testing.assert_equal(schema.transform(frame.iloc[:, ::-1]), expected)


@given(tables())
def test_a_trip_through_a_file_changes_nothing_or_is_reported(frame):
    schema, back = Schema.infer(frame), pd.read_csv(io.StringIO(frame.to_csv()), index_col=0)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        is_same = np.isclose(schema.transform(back), schema.transform(frame), equal_nan=True)
    for feature, same in zip(schema.features, is_same.all(axis=0), strict=True):
        assert same or any(feature.column.name in str(one.message) for one in caught), feature.name


@pytest.mark.parametrize("seed", range(100))
def test_one_table_in_any_notation_gives_one_array(seed):
    clean = notations.table(seed)
    frame = notations.written(clean, seed)
    try:
        schema = Schema.infer(frame)
    except ValueError as error:  # Only whole numbers that are all marked have two readings.
        assert "Column 'count'" in str(error) and clean["count"].min() >= 1000
        return
    found, expected = schema.transform(frame), Schema.infer(clean).transform(clean)
    np.testing.assert_equal(found[:, :-1], expected[:, :-1])
    np.testing.assert_equal(pd.factorize(found[:, -1])[0], pd.factorize(expected[:, -1])[0])

    inputs = reader.to_inputs(frame.to_dict("records"), describe(schema))
    np.testing.assert_equal(inputs["price"], clean.price.to_numpy())
    np.testing.assert_equal(inputs["count"], clean["count"].to_numpy())
    np.testing.assert_equal(pd.to_datetime(inputs["day"], unit="s").date, clean.day.dt.date.values)
    assert [town.lower() for town in inputs["town"]] == clean.town.tolist()


def describe(schema):
    inputs = [
        plan.describe_input(one.name, plan.Input(one.name, "", column=one))
        for one in schema.columns
    ]
    return json.loads(json.dumps({"inputs": inputs}))
