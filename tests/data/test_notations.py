"""Cells as people write them: the one reading that fits, or a refusal that names the cause."""

import json

import numpy as np
import pandas as pd
import pytest

import keras_numembed as kne
from keras_numembed.data.tables import Column

pytestmark = [
    pytest.mark.filterwarnings("error::UserWarning"),
    pytest.mark.filterwarnings("ignore::keras_numembed.DriftWarning"),
]
NAN = np.nan
MANY = [str(n) for n in range(100, 700)]
DAYS = pd.Series(pd.date_range("2021-03-01", periods=200, freq="5D"))


def infer(cells, **options):
    config = kne.Schema.infer({"a": cells}, **options).get_config()
    return kne.Schema.from_config(json.loads(json.dumps(config)))


def read(trained, later=None):
    (column,) = infer(trained).columns
    cells = pd.Series(trained if later is None else later).to_numpy()
    return column.read(Column("a", cells))


def seconds(times):
    return (pd.to_datetime(times, utc=True) - pd.Timestamp(0, tz="UTC")) / pd.Timedelta("1s")


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["13,6", "7", "-0,25"], [13.6, 7, -0.25]),
        (["12,5kg", "3 kg", "1,250 kg"], [12.5, 3, 1.25]),
        (["1.250 €", "950 €"], [1250, 950]),
        (["1.250,50 €", "2.000 €"], [1250.5, 2000]),
        (["1,200", "950", "12,345"], [1200, 950, 12345]),
        (["1.250", "12.375"], [1.25, 12.375]),
        (["1 200", "3", "1\u00a0000\u00a0000,5"], [1200, 3, 1000000.5]),
        (["CHF 1'200.50", "CHF 7"], [1200.5, 7]),
        (["₹12,34,567", "₹500"], [1234567, 500]),
        (["950", "56k", "1.2M", "3B"], [950, 56e3, 1.2e6, 3e9]),
        (["$1.5m", "$300K", "$2 billion"], [1.5e6, 3e5, 2e9]),
        (["56k", "7.5k"], [56e3, 7500]),
        (["5 m", "7.5m"], [5, 7.5]),
        (["300 K", "273.15 K"], [300, 273.15]),
        (["1 day", "3 days"], [1, 3]),
        (["12%", "0", "35"], [12, 0, 35]),
        (["($1,200)", "$30", "45-", "\u22122"], [-1200, 30, -45, -2]),
        (["$4,100,000[b]", "$900*", "$12 [3]"], [4.1e6, 900, 12]),
        (["1", "2", "-", "#DIV/0!", "n.a.", "\u2014", "#VALUE!"], [1, 2, *[NAN] * 5]),
        (["\uff11\uff12\uff0e\uff15", "3"], [12.5, 3]),
        (["1", "2", "pending"], [1, 2, NAN]),
        ([*MANY, "007"], [*range(100, 700), 7]),
        (["13:05", "9:30"], [47_100, 34_200]),
        (["1:05 PM", "12:30 am"], [47_100, 1800]),
        (["1:23.5", "61:00.0"], [83.5, 3660]),
        (["-1 days +23:00:00", "2 days 00:00:01"], [-3600, 172_801]),
    ],
)
def test_a_column_has_one_reading(cells, expected):
    np.testing.assert_allclose(read(cells), expected, rtol=1e-12)


@pytest.mark.parametrize(
    ("trained", "later", "expected"),
    [
        (["12.50", "999.00"], ["1,204.50", "1,204"], [1204.5, 1204]),
        ([12.5, 999.0], ["1,204.50", "13,6", "-", "1.250"], [1204.5, 13.6, NAN, 1.25]),
        (["13,6", "7"], ["1.250", "1,250", 2.5, "2.5"], [1250, 1.25, 2.5, 2.5]),
        (["56k", "7k"], ["950", 950, "1.2M"], [950, 950, 1.2e6]),
        (["12%", "3%"], [14.9, "0.5%"], [14.9, 0.5]),
    ],
)
def test_new_rows_are_read_by_what_training_showed(trained, later, expected):
    np.testing.assert_allclose(read(trained, later), expected)


@pytest.mark.parametrize(
    ("trained", "later", "cause"),
    [
        (["1,200", "35,500"], None, "decimals or the thousands"),
        (["1.250 €", "1.899 €"], None, "decimals or the thousands"),
        (["13,6", "12.5", "1,250"], None, "decimals or the thousands"),
        (["950 €", "20 €"], ["1.250 €"], "decimals or the thousands"),
        (["12%", "7%", "0.5"], None, "could be a fraction"),
        (["12%", "7%"], [0.5], "could be a fraction"),
        ([0.12, 0.07], ["12%"], "like 1234.5"),
        (["1.5 kg", "R$ 3,50"], None, "like 1234.5"),
        (["5 cm", "7 cm"], ["2 m"], "like 1234.5 cm"),
        ([*(f"{n} g" for n in MANY), *(f"{n} kg" for n in range(99))], None, "like 1234.5 g"),
        ([*MANY, "<5"], None, "'<5'"),
        ([1, 2, 3], ["many"], "'many'"),
        (["01/02/2024", "03/04/2024"], None, "the day or the month"),
        ([f"01/{month:02}/2023" for month in range(1, 13)], None, "the day or the month"),
        (["31/01/2024", "01/02/2024"], ["04/25/2024"], "like 2024-01-31"),
        ([f"{day}. März 2023" for day in range(1, 29)], None, "like 2024-01-31"),
        (["45:10", "1:02:33"], None, "hours or minutes"),
        (["2024-01-05 10:00+01:00", "2024-07-05 10:00+02:00"], ["2024-08-01 10:00"], "zones"),
    ],
)
def test_a_cell_with_two_readings_or_none_is_refused(trained, later, cause):
    with pytest.raises(ValueError, match=f"Column 'a'.*{cause}"):
        read(trained, later)
    if later is None:
        assert infer(trained, categorical_features="a").columns[0].kind == "category"


@pytest.mark.parametrize(
    "cells",
    [
        ["0", "1", "2", "3+"],
        ["+", "-"],
        [*map(str, range(2, 11)), *"JQKA"],
        ["01234", *map(str, range(10_000, 10_600))],
        [f"{row}{seat}" for row in range(1, 40) for seat in "ABCDEFK"],
        ["1st", "2nd", "3rd", "4th"],
        ["1.2.3", "1.2.10", "2.0.1", "2.1.0"],
        [f"{year}-{year % 100 + 1:02}" for year in range(2005, 2023)],
        ["< 1 year", "1 year", "2 years", "10+ years"],
        [f"10.0.{n}.{n}" for n in range(250)],
        ["Jan", "Feb", "May"],
    ],
)
def test_codes_are_categories(cells):
    assert infer(cells * 2).columns[0].kind == "category"


def test_codes_that_are_mostly_numbers_are_named():
    with pytest.warns(kne.ColumnWarning, match="'a' has numbers.*taken for codes"):
        schema = infer([*MANY, *(f"PC {n}" for n in range(120))] * 2)
    assert schema.columns[0].kind == "category"


@pytest.mark.parametrize(
    "form",
    [
        *("%d.%m.%y", "%d-%m-%y", "%m/%d/%y", "%y-%m-%d", "%y/%m/%d", "%d%b%Y", "%d/%b/%Y"),
        *("%d-%b-%y", "%c", "%A, %B %d, %Y", "%d/%b/%Y:%H:%M:%S +0000", "%m/%d/%Y %I:%M %p"),
        *("%Y年%m月%d日", "%a, %d %b %Y %H:%M:%S GMT", "%Y-%m-%dT%H:%M:%S.%fZ", "%d. %m. %Y"),
    ],
)
def test_dates_in_any_spelling(form):
    times = DAYS + pd.Timedelta("14h03min") * int("%M" in form or form == "%c")
    cells = times.dt.strftime(form).tolist()
    np.testing.assert_equal(read(cells), seconds(times).to_numpy())
    assert read(cells, cells[:1]) == seconds(times)[0]


@pytest.mark.parametrize("form", ["%Y-%m", "%b-%y", "%B %Y", "%m/%Y"])
def test_months(form):
    months = pd.Series(pd.date_range("2019-01-01", periods=60, freq="MS"))
    np.testing.assert_equal(read(months.dt.strftime(form)), seconds(months).to_numpy())


@pytest.mark.parametrize(
    ("first", "last"), [(1950, 1999), (1938, 2005), (1955, 1966), (1995, 2028)]
)
def test_a_year_of_two_digits_gets_its_century(first, last):
    days = pd.Series(pd.date_range(f"{first}-01-31", f"{last}-12-31", periods=300).normalize())
    np.testing.assert_equal(read(days.dt.strftime("%d/%m/%y")), seconds(days).to_numpy())


def test_a_century_that_is_open_is_refused():
    now = pd.Timestamp.now().year
    with pytest.raises(ValueError, match="'a' has years of two digits.*a century earlier"):
        infer([f"31/01/{year % 100:02}" for year in range(now - 3, now + 30)])


@pytest.mark.parametrize("zone", ["Asia/Tokyo", "Europe/Oslo"])
def test_a_time_with_no_zone_is_in_that_of_training(zone):
    times = pd.Series(pd.date_range("2024-03-25", periods=300, freq="h", tz=zone))
    local = times.dt.tz_localize(None)
    for trained in (times, times.astype(object)):
        schema = infer(trained)
        for later in (local, local.astype(str), local.astype(object), times.dt.tz_convert("UTC")):
            np.testing.assert_equal(schema.transform({"a": later}), schema.transform({"a": times}))


@pytest.mark.parametrize("options", [{}, {"categorical_features": "a"}])
def test_words_in_any_case_are_one_level(options):
    schema = infer(["Yes", "yes", "yes", "No", "no ", "No"], **options)
    assert schema.columns[0].levels == ("No", "yes") and "joined" in repr(schema)
    assert schema.transform({"a": ["YES", "Yes", "NO"]})[:, 0].tolist() == [1, 1, 0]


def test_a_declared_column_keeps_codes_apart():
    cells = ["a1", "A1", "b2"]
    assert infer(cells).columns[0].levels == ("A1", "b2")
    assert infer(cells, categorical_features="a").columns[0].levels == ("A1", "a1", "b2")


def test_the_print_says_how_a_column_is_read():
    table = {"kg": ["12,5 kg", "3 kg", "open"], "day": ["31.01.24", "01.02.24", "05.02.24"]}
    printed = repr(kne.Schema.infer(table))
    assert "in kg, decimal comma, has gaps, such as ['open']" in printed and "day first" in printed
