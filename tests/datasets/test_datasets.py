import csv
import gzip
import json
import urllib.error

import numpy as np
import pandas as pd
import pytest
import sklearn.datasets
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.utils import Bunch

from keras_numembed.datasets import load
from tests.helpers import TABLES, needs_tables

CSV = "a,city,y,split\n1.5,Oslo,no,train\n,,yes,train\n3,Rome,yes,val\n4,Oslo,no,test\n"


def folder(path, text=CSV, **changes):
    entry = {"file": "t.csv", "task": "binary", "target": "y", "numerical": ["a"]}
    entry |= {"categorical": ["city"], **changes}
    (path / "index.json").write_text(json.dumps({"t": entry}))
    (path / "t.csv").write_bytes(text if isinstance(text, bytes) else text.encode())
    return path


def test_the_synthetic_task_is_fixed_and_easy_for_trees():
    data = load("synthetic")
    np.testing.assert_array_equal(data.test[1], load("synthetic").test[1])
    assert data.train[0].shape == (10_000, 8)
    assert HistGradientBoostingRegressor(max_iter=50).fit(*data.train).score(*data.test) > 0.6


@pytest.mark.parametrize(
    "text",
    [
        *(CSV.replace(",", separator) for separator in ",;\t"),
        "\ufeff" + CSV.replace("\n", "\r\n\r\n").replace(",", ", "),
        CSV.replace("city", "City").replace("train", "Train") + ",,,\n",
    ],
)
def test_a_folder_named_by_the_environment(text, tmp_path, monkeypatch):
    monkeypatch.setenv("KERAS_NUMEMBED_DATA", str(folder(tmp_path, text)))
    data = load("t")
    np.testing.assert_array_equal(data.train[0]["numerical"], [[1.5], [np.nan]])
    assert data.train[0]["categorical"].tolist() == [[1], [0]]
    assert data.val[0]["categorical"].tolist() == [[-1]]
    assert (data.cardinalities, data.classes) == ((2,), ("no", "yes"))
    assert data.train[1].tolist() == [0, 1]


@pytest.mark.parametrize(
    ("text", "changes", "message"),
    [
        (CSV.replace("1.5", '"1,234"'), {}, "Column 'a' in line 2.*'1,234'"),
        ("Sales, 2024\n" + CSV, {}, "header in its first line"),
        (CSV.replace("val", "dev"), {}, "Column 'split' in line 4"),
        (CSV.replace("val", "test"), {}, r"none in \['val'\]"),
        (CSV.replace("Rome,", ""), {}, "Line 4.*4 cells"),
        (CSV.replace("yes,val", ",val"), {}, "Column 'y' in line 4"),
        (CSV.encode("utf-16"), {}, "UTF-8"),
        (CSV, {"task": "regression"}, "Column 'y' in line 2.*a number"),
        (CSV, {"numerical": ["b"]}, r"\['b'\]"),
    ],
)
def test_a_bad_file_is_refused_by_line_and_column(text, changes, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        load("t", folder(tmp_path, text, **changes))


def test_a_frame_keeps_text_gaps_dates_and_labels(tmp_path):
    days = ["day", "31/01/2024", "", "01/02/2024", "02/02/2024"]
    text = "".join(f"{line},{day}\n" for line, day in zip(CSV.split(), days, strict=True))
    data = load("t", folder(tmp_path, text, dates=["day"]), as_frame=True)
    x, y = data.train
    assert (
        x.iloc[0].tolist() == [1.5, "Oslo", pd.Timestamp("2024-01-31")] and x.iloc[1].isna().all()
    )
    assert y.tolist() == ["no", "yes"] and data.val[0].day.item() == pd.Timestamp("2024-02-01")


def offline(**_):
    raise urllib.error.URLError("offline")


@needs_tables
def test_california_comes_from_openml_when_its_own_host_refuses(monkeypatch):
    """The messy table has OpenML's columns: the totals for each district."""
    totals = pd.read_csv(TABLES / "california_messy.csv.gz")
    monkeypatch.setattr(sklearn.datasets, "fetch_california_housing", offline)
    monkeypatch.setattr(sklearn.datasets, "fetch_openml", lambda **_: Bunch(frame=totals))
    with pytest.warns(UserWarning, match="OpenML"):
        tables = load("california"), load("california", TABLES)
    found, stored = (
        np.sort(np.vstack([np.column_stack(s) for s in (one.train, one.val, one.test)]), axis=0)
        for one in tables
    )
    whole = ~np.isnan(found).any(axis=0)  # This copy has gaps in one column.
    np.testing.assert_allclose(found[:, whole], stored[:, whole], rtol=1e-5)
    assert whole.sum() == 8


def test_errors_say_where_to_get_a_table(tmp_path, monkeypatch):
    monkeypatch.setattr(sklearn.datasets, "fetch_california_housing", offline)
    monkeypatch.setattr(sklearn.datasets, "fetch_openml", offline)
    for name, message in (("churn", "kaggle.com.*KERAS_NUMEMBED_DATA"), ("california", "offline")):
        with pytest.raises(FileNotFoundError, match=message):
            load(name)
    with pytest.raises(FileNotFoundError, match="index.json"):
        load("california", tmp_path)
    with pytest.raises(ValueError, match="'california'.*Received: name='calif'"):
        load("calif")


@needs_tables
@pytest.mark.parametrize("name", ["california", "house", "gesture", "adult"])
def test_a_download_gets_the_papers_split(name, monkeypatch):
    """The downloader is replaced by one that gives the stored rows, as scikit-learn shapes them."""
    entry = json.loads((TABLES / "index.json").read_text())[name]
    with gzip.open(TABLES / entry["file"], "rt") as file:
        rows = list(csv.DictReader(file))
    if name == "adult":
        rows.sort(key=lambda row: row["split"] != "test")
    levels = {key: sorted({row[key] for row in rows} - {""}) for key in entry["categorical"]}

    def cell(row, key):
        if key not in levels:
            return float(row[key])
        return levels[key].index(row[key]) if row[key] else np.nan

    names = entry["numerical"] + entry["categorical"]
    bunch = Bunch(
        data=np.array([[cell(row, key) for key in names] for row in rows]),
        target=np.array(
            [r[entry["target"]] for r in rows], object if "classes" in entry else float
        ),
        feature_names=names,
        categories=levels,
    )
    monkeypatch.setattr(sklearn.datasets, "fetch_california_housing", lambda: bunch)
    monkeypatch.setattr(sklearn.datasets, "fetch_openml", lambda **_: bunch)
    fetched, stored = load(name), load(name, TABLES)
    for split, size in entry["sizes"].items():
        np.testing.assert_equal(getattr(fetched, split), getattr(stored, split))
        assert len(getattr(stored, split)[1]) == size
