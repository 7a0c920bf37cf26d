"""Mistakes in a table or its target change what is done: they are mended, or refused."""

import io

import numpy as np
import pandas as pd
import pytest

import keras_numembed as kne

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
RNG = np.random.default_rng(0)
X = pd.DataFrame({"size": RNG.lognormal(size=300).round(2), "town": RNG.choice([*"abc"], 300)})
AMOUNTS = RNG.lognormal(9, 1, 300).round(2)
BANDS = np.digitize(AMOUNTS, [5000, 20_000])


def test_a_saved_index_is_left_out_unless_it_is_named():
    frame = pd.read_csv(io.StringIO(X.to_csv())).sample(200, random_state=0)
    schema = kne.Schema.from_config(kne.Schema.infer(frame).get_config())
    assert schema.feature_names == ("size", "town") and "left out" in repr(schema)
    np.testing.assert_equal(schema.transform(frame), schema.transform(frame[["town", "size"]]))
    assert kne.Schema.infer(frame, numerical_features=["Unnamed: 0"]).num_features == 3


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("ticket", RNG.permutation(450)[:300] + 10_000),
        ("CustomerID", RNG.choice(10**9, 300, replace=False)),
        ("customer", [f"C{n:05}" for n in range(300)]),
    ],
)
def test_ids_are_left_out_and_named(name, cells):
    with pytest.warns(kne.ColumnWarning, match=rf"\['{name}'\].*left out"):
        assert kne.Schema.infer(X.assign(**{name: cells})).num_features == 2


def test_amounts_a_count_of_days_and_an_only_column_stay():
    frame = X.assign(price=RNG.choice(10**6, 300, replace=False), day=range(300))
    assert kne.Schema.infer(frame).num_features == 4
    assert kne.Schema.infer({"x": range(300)}).num_features == 1


@pytest.mark.parametrize(
    ("column", "y"),
    [
        (AMOUNTS, AMOUNTS),
        ([f"{one:,.2f}" for one in AMOUNTS], AMOUNTS),
        (AMOUNTS, np.log(AMOUNTS)),
        (AMOUNTS, pd.Series(AMOUNTS / 7 - 1, name="answer")),
        (np.where(AMOUNTS > 9000, "yes", "no"), AMOUNTS > 9000),
        (BANDS, np.array([*"cab"])[BANDS]),
    ],
)
def test_the_target_among_the_columns_is_refused(column, y):
    frame = X.assign(answer=column)
    with pytest.raises(ValueError, match=r"Columns \['answer'\] hold the target"):
        kne.Schema.infer(frame, y)
    kne.Schema.infer(frame, RNG.permutation(y))


def test_a_column_that_only_may_be_the_target_is_named():
    frame = X.assign(answer=AMOUNTS)
    for x, y, options in [
        (frame, AMOUNTS, {"numerical_features": ["answer"]}),
        (frame, 2 * AMOUNTS + 1, {}),
        (np.c_[X["size"], AMOUNTS], AMOUNTS, {}),
    ]:
        with pytest.warns(kne.LeakWarning, match="give the target away"):
            kne.Schema.infer(x, y, **options)


def test_rows_in_another_order_are_refused():
    with pytest.raises(ValueError, match=r"index of `x` in another order.*\.loc\[x.index\]"):
        kne.Schema.infer(X.sort_values("size"), pd.Series(AMOUNTS))


@pytest.mark.parametrize(
    ("town", "is_shuffled"), [("Total", False), (None, False), ("TOTAL", True)]
)
def test_a_row_of_totals_is_refused(town, is_shuffled):
    frame = X.assign(y=AMOUNTS)
    frame.loc[300] = [X["size"].sum(), town, AMOUNTS.sum()]
    frame = frame.drop(range(60)).sample(frac=1, random_state=0) if is_shuffled else frame
    with pytest.raises(ValueError, match=r"holds the totals of \['size', 'y'\]"):
        kne.Schema.infer(frame[["size", "town"]], frame.y)


@pytest.mark.parametrize(("code", "scale"), [(-200, 1e-3), (-200, 0.1), (-999, 1e-3), (9999, 1e-3)])
def test_a_code_for_a_missing_target_is_refused(code, scale):
    y = np.where(np.arange(300) % 6, AMOUNTS * scale, code)
    with pytest.raises(ValueError, match=f"`y` is {code} in 50 rows"):
        kne.Schema.infer(X, y)
    kne.Schema.infer(X, y + 0.5)


def test_common_values_at_the_end_of_a_range_are_no_codes():
    returns = np.maximum(RNG.normal(size=300), -1)
    for y in (returns, AMOUNTS * (BANDS > 0), np.minimum(AMOUNTS, 9999), RNG.integers(-1, 99, 300)):
        assert kne.Schema.infer(X, y).task == "regression"


@pytest.mark.parametrize("is_stream", [False, True])
@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        (["calm", "calm ", "calm ", " storm", "storm", "storm"], ("calm ", "storm")),
        (["Yes.", "yes", "yes", "no", "no", "\uff2e\uff2f"], ("no", "yes")),
        (["1", "1", "1.0", "0", "0", "0"], ("0", "1")),
        (["a", "A", "b", "B", "c", "C"], ("A", "B", "C", "a", "b", "c")),
        (["None", "Mild", "Severe", "None", "NA", "-"], ("-", "Mild", "NA", "None", "Severe")),
    ],
)
def test_a_labels_spellings_are_one_class(labels, classes, is_stream):
    y = np.array(labels * 50, object)
    schema = kne.Schema.infer(*([[(X, y)]] if is_stream else [X, y]))
    assert schema.classes == classes and len(set(schema.target.encode(y))) == len(classes)


@pytest.mark.parametrize("mark", ["", " ", "?", "N/A", "NA", "-", "nan"])
def test_a_missing_label_is_refused(mark):
    with pytest.raises(ValueError, match="no missing label.*in 100 rows"):
        kne.Schema.infer(X, ["yes", "no", mark] * 100)


@pytest.mark.parametrize("form", ["${:,.2f}", "{:,.2f}", "{:.2f} kg"])
def test_a_target_is_read_as_a_column_is(form):
    y = np.array(list(map(form.format, AMOUNTS)))
    schema = kne.Schema.from_config(kne.Schema.infer(X, y).get_config())
    np.testing.assert_equal(schema.target.encode(y)[:, 0], AMOUNTS)
    assert kne.Schema.infer(X, y, task="multiclass").task == "multiclass"
    with pytest.raises(ValueError, match="no missing.*'-'"):
        kne.Schema.infer(X, [*y[1:], "-"])


def test_names_are_matched_where_only_one_column_can_be_meant():
    schema = kne.Schema.infer(X)
    expected = schema.transform(X)
    np.testing.assert_equal(schema.transform(X.set_axis(["SIZE", " town"], axis=1)), expected)
    records = X.to_dict("records")
    records[1] = {"Size": records[1]["size"], "town": records[1]["town"]}
    np.testing.assert_equal(schema.transform(records), expected)
    assert kne.Schema.infer(records) == schema
    with pytest.raises(ValueError, match=r"none of \['size'\]"):
        schema.transform(X.rename(columns={"size": "SIZE"}).assign(Size=1))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (X.to_csv(sep=";", index=False), "sep=';'"),
        (X.to_csv(sep=";", decimal=",", index=False), "sep=';'"),
        (X.to_csv(sep="\t", index=False), r"sep='\\t'"),
        ("sep=;\n" + X.to_csv(sep=";", index=False), "skiprows=1"),
        ("sep=,\n" + X.to_csv(index=False), "skiprows=1"),
        ("Sales,,\n" + X.assign(more=1).to_csv(index=False), "title.*skiprows"),
        ("Sales\n" + X.assign(more=1).to_csv(index=False), "title.*skiprows"),
        ("Sales\n" + X[["town", "size"]].to_csv(index=False), "title.*skiprows"),
    ],
    ids=range(8),
)
def test_a_misread_file_names_the_argument_that_mends_it(text, cause):
    frame = pd.read_csv(io.StringIO(text))
    for call in (kne.Schema.infer, kne.Schema.infer(X).transform):
        with pytest.raises(ValueError, match=cause):
            call(frame)


def test_a_repeated_header_is_refused():
    with pytest.raises(ValueError, match="Row 300 of `x` repeats the header"):
        kne.Schema.infer(pd.read_csv(io.StringIO(X.to_csv(index=False) * 2)))
