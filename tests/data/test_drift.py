"""The check of new rows against what training saw."""

import json
import warnings

import numpy as np
import pandas as pd
import pytest

import keras_numembed as kne
from tests.helpers import TABLES, needs_tables

pytestmark = pytest.mark.filterwarnings("error::keras_numembed.DriftWarning")


def loans(rows, seed):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "loan": rng.lognormal(9, 1, rows) * (rng.random(rows) < 0.8),
            "ratio": rng.normal(34, 8, rows),
            "count": rng.integers(11, size=rows),
            "age": np.where(rng.random(rows) < 0.2, np.nan, rng.uniform(18, 80, rows)),
            "job": rng.choice(["office", "sales", None], rows),
            "seen": pd.Timestamp("2024-01-01", tz="Asia/Tokyo")
            + pd.to_timedelta(rng.uniform(0, 99, rows), "D"),
        }
    )


TRAINING, NEW = loans(2000, 0), loans(200, 1)
SCHEMA = kne.Schema.from_config(json.loads(json.dumps(kne.Schema.infer(TRAINING).get_config())))


@pytest.mark.parametrize(
    ("column", "values", "message"),
    [
        ("ratio", NEW.ratio / 100, "outside the range"),
        ("loan", NEW.loan * 1000, "outside the range"),
        ("loan", NEW.loan / 1000, "other units"),
        ("count", NEW["count"] + 11, "outside the range"),
        ("age", NEW.age.fillna(-999), "outside the range"),
        ("ratio", np.nan, "missing"),
        ("age", np.nan, "missing"),
        ("job", None, "missing"),
        ("job", NEW.job.replace("office", "bureau"), "unseen categories"),
        ("seen", NEW.seen - pd.Timedelta(days=9000), "outside the range"),
    ],
)
def test_a_changed_column_is_named(column, values, message):
    changed = NEW.assign(**{column: values})
    if column == "age" and message != "missing":
        changed = pd.concat([changed] * 2)
    with pytest.warns(kne.DriftWarning, match=rf"Columns \['{column}'\].*{message}") as caught:
        SCHEMA.transform(changed)
    assert len(caught) == 1
    if not (column == "loan" and message == "outside the range"):
        SCHEMA.transform(changed[:1])


def test_one_record_that_is_far_outside_the_range_is_named():
    with pytest.warns(kne.DriftWarning, match=r"\['ratio'\].*outside the range"):
        SCHEMA.transform(NEW[:1].assign(ratio=1000 * TRAINING.ratio.max()))


def test_times_with_a_zone_are_named_where_training_had_none():
    schema = kne.Schema.infer(TRAINING.assign(seen=TRAINING.seen.dt.tz_localize(None)))
    with pytest.warns(kne.DriftWarning, match="zone Asia/Tokyo, where training had no zone"):
        schema.transform(NEW)


def test_like_rows_later_dates_and_another_zone_are_quiet():
    later = (NEW.seen + pd.Timedelta(days=400)).dt.tz_convert("Europe/Oslo")
    assert SCHEMA.transform(NEW.assign(seen=later)).shape[0] == 200


@pytest.mark.filterwarnings("ignore::keras_numembed.ColumnWarning")
@pytest.mark.parametrize("size", [1, 10, 100, 3000])
def test_many_rare_levels_are_expected(size):
    codes = np.random.default_rng(0).integers(2000, size=8100).astype(str)
    frame = pd.DataFrame({"shop": np.char.add("s", codes)})
    schema = kne.Schema.infer(frame[:5100])
    for start in range(5100, min(5100 + 60 * size, 8100), size):
        schema.transform(frame[start : start + size])
    with pytest.warns(kne.DriftWarning, match="unseen"):
        schema.transform(frame[:200] + "x")


def test_a_schema_of_format_1_skips_the_check_and_has_the_same_digest():
    from keras_numembed.tuning.fingerprints import digest_schema

    config = SCHEMA.get_config() | {"format_version": 1}
    del config["summaries"], config["has_text_names"]
    old = kne.Schema.from_config(config)
    old.transform(NEW.assign(ratio=np.nan, loan=NEW.loan * 1000))
    assert old == SCHEMA and digest_schema(old) == digest_schema(SCHEMA)


def false_alarms(name, most_batches):
    """Returns the warnings on a real table's test rows: whole, and in batches of 1, 10 and 100."""
    data = kne.datasets.load(name, TABLES, as_frame=True)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("ignore")
        schema, rows = kne.Schema.infer(data.train[0]), data.test[0]
        warnings.simplefilter("always", kne.DriftWarning)
        for size in (len(rows), 1, 10, 100):
            starts = range(0, len(rows), size)
            for start in starts[:: len(starts) // most_batches + 1]:
                schema.transform(rows[start : start + size])
    return [str(warning.message) for warning in caught]


@needs_tables
@pytest.mark.parametrize("name", ["hmeq", "california_messy", "saratoga", "credit_g"])
def test_no_false_alarm_on_real_tables(name):
    assert false_alarms(name, 40) == []
