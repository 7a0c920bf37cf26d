"""Training tables that hint at a mistake, and the process around reading them."""

import concurrent.futures
import warnings
from unittest import mock

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import keras_numembed as kne
from keras_numembed.data import categories
from keras_numembed.files import write_atomically

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
RNG = np.random.default_rng(0)
X = pd.DataFrame({"size": RNG.normal(size=300)})
AMOUNTS = RNG.lognormal(7, 1, 300).round(2)
BIRTHS = pd.Series(pd.date_range("1950-01-31", "1999-12-31", periods=300))
DAYS = pd.Series(pd.date_range("2014-01-01", periods=30).repeat(10))
WORDS = ["the", "soup", "was", "cold", "but", "good", "and", "we", "will", "come", "again"]


def test_every_warning_is_public_and_has_a_kind():
    kinds = kne.NumEmbedWarning.__subclasses__()
    assert kinds and all(getattr(kne, kind.__name__) is kind for kind in kinds)
    assert issubclass(kne.NumEmbedWarning, UserWarning)


@pytest.mark.parametrize("is_stream", [False, True])
def test_labels_that_differ_in_outer_spaces_merge_into_the_commonest(is_stream):
    y = np.array(["calm", "calm ", "calm ", " storm", "storm", "storm"] * 50, object)
    with pytest.warns(kne.TargetWarning, match="outer spaces"):
        schema = kne.Schema.infer(*([[(X, y)]] if is_stream else [X, y]))
    assert (schema.task, schema.classes) == ("binary", ("calm ", "storm"))
    assert schema.target.encode(np.array(["calm   ", "storm "], object)).tolist() == [0, 1]


def test_labels_that_differ_in_case_stay():
    with pytest.warns(kne.TargetWarning, match=r"\['Yes', 'yes'\] differ only in case"):
        assert kne.Schema.infer(X, ["Yes", "yes", " no"] * 100).classes == (" no", "Yes", "yes")


@pytest.mark.parametrize("form", ["${:,.2f}", "{:.2f}", "{:.0f} kg"])
def test_amounts_as_text_are_no_classes(form):
    y = list(map(form.format, AMOUNTS))
    with pytest.raises(ValueError, match="`y` holds numbers as text"):
        kne.Schema.infer(X, y)
    assert kne.Schema.infer(X, y, task="multiclass").task == "multiclass"


@pytest.mark.parametrize(
    ("column", "y"),
    [
        (AMOUNTS, AMOUNTS),
        (np.log(AMOUNTS), AMOUNTS),
        (np.where(AMOUNTS > 900, "yes", "no"), AMOUNTS > 900),
        (np.digitize(AMOUNTS, [500, 2000]), np.array([*"cab"])[np.digitize(AMOUNTS, [500, 2000])]),
    ],
)
def test_the_target_among_the_columns(column, y):
    with pytest.warns(kne.LeakWarning, match=r"Columns \['answer'\]"):
        kne.Schema.infer(X.assign(answer=column), y)
    kne.Schema.infer(X.assign(answer=column), RNG.permutation(y))


@pytest.mark.parametrize(
    ("column", "kind", "message"),
    [
        (["Yes", "yes", "No", "no"] * 75, "category", "only in case"),
        (RNG.permutation(450)[:300] + 10_000, "number", "IDs"),
        (BIRTHS.dt.strftime("%d/%m/%y"), "date", "century"),
        (BIRTHS.dt.strftime("%d-%b-%y"), "date", "century"),
        (DAYS.dt.strftime("%d-%m-%y"), "category", "look like dates.*pd.to_datetime"),
        (BIRTHS[::10].dt.strftime("%Y-%m").repeat(10), "category", "dates without a day"),
        ([f"{n % 24}:05" for n in range(300)], "category", "times of day.*pd.to_timedelta"),
        ([" ".join(RNG.choice(WORDS, 9)) for _ in range(300)], "category", "free text.*TF-IDF"),
    ],
)
def test_a_suspect_column_is_named_and_read_as_before(column, kind, message):
    with pytest.warns(kne.ColumnWarning, match=rf"Columns \['odd'\].*{message}"):
        assert kne.Schema.infer(X.assign(odd=list(column))).columns[1].kind == kind


def test_ordinary_columns_get_no_hint():
    frame = X.assign(price=RNG.integers(10**6, size=300), day=list(DAYS.dt.strftime("%d/%m/%y")))
    assert [one.kind for one in kne.Schema.infer(frame).columns] == ["number", "number", "date"]
    kne.Schema.infer(X.assign(step=range(300)), numerical_features=["step"])


def test_threads_leave_the_warning_filters_alone():
    frame = pd.DataFrame({"when": DAYS.dt.strftime("%d %b %Y 10:00")})
    schema, before = kne.Schema.infer(frame), list(warnings.filters)
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        list(pool.map(schema.transform, [frame] * 100))
    assert warnings.filters == before
    with pytest.raises(ValueError, match="taken for dates"):
        schema.transform({"when": ["31 Jan 2024 10:00 EST"]})


def test_too_many_columns_are_refused():
    with pytest.raises(ValueError, match="at most 65,536 columns. Received: 65,537"):
        kne.NumEmbedRegressor().fit(np.zeros((100, 65_537), "float32"), np.arange(100))


def test_unseen_levels_that_look_like_dates_are_parsed_together():
    days = pd.Series(pd.date_range("2024-01-13", periods=500))
    schema = kne.Schema.infer({"day": days[:2]}, categorical_features=["day"])
    with (
        mock.patch.object(categories, "parse_dates", wraps=categories.parse_dates) as parse,
        pytest.warns(kne.DriftWarning),
    ):
        codes = schema.transform({"day": days.dt.strftime("%d/%m/%Y")})
    assert codes[:3, 0].tolist() == [0, 1, -1] and parse.call_count == 2


def test_a_bare_arrow_dictionary_is_a_category():
    assert kne.Schema.infer({"code": pa.array([3, 5, 3]).dictionary_encode()}).categorical


def test_a_failed_write_names_the_users_path(tmp_path):
    path = tmp_path / "model.kne"
    path.write_bytes(b"old")
    path.chmod(0o444)
    with pytest.raises(PermissionError, match="model.kne"):
        write_atomically(path, b"new")
    assert path.read_bytes() == b"old"
    with pytest.raises(FileNotFoundError, match="nowhere/model.kne"):
        write_atomically(tmp_path / "nowhere" / "model.kne", b"new")
