"""Columns of free text."""

import base64
import json
import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import roc_auc_score

import keras_numembed as kne
from keras_numembed.data import reader, text
from tests.data.reviews import VOCABULARIES, reviews

pytestmark = pytest.mark.filterwarnings("error::keras_numembed.DriftWarning")
FRAME, Y = reviews(600, 0)
SCHEMA = kne.Schema.infer(FRAME, Y)
RNG = np.random.default_rng(0)


def score(schema, table):
    return schema.transform(table)[:, schema.feature_names.index("review (score 1)")]


def auc(y, found):
    return max(value := roc_auc_score(y, found), 1 - value)


@pytest.mark.parametrize("language", VOCABULARIES)
def test_text_in_any_script_is_recognised_and_tells_the_target(language):
    schema, (new, y) = kne.Schema.infer(*reviews(600, 0, language)), reviews(300, 1, language)
    assert [column.kind for column in schema.columns] == ["text", "number"]
    assert auc(y, score(schema, new)) > 0.8


@pytest.mark.filterwarnings("ignore::keras_numembed.ColumnWarning")
@pytest.mark.parametrize(
    "form",
    ["user.{0}{1}@example.org", "INV {1} {0}7", "S{0}1 {1}AB", "{1} {0}", "https://a.org/{0}/{1}"],
)
def test_ids_addresses_and_postcodes_are_no_text(form):
    cells = [form.format("".join(RNG.choice([*"ABCDEF"], 2)), RNG.integers(99)) for _ in range(500)]
    assert kne.Schema.infer({"a": cells}).columns[0].kind == "category"


def test_names_that_all_repeat_are_a_category_unless_the_user_says_text():
    table = {
        "a": [
            f"{first} {last}" for first in VOCABULARIES["English"][0] for last in ("city", "park")
        ]
        * 9
    }
    assert kne.Schema.infer(table).columns[0].kind == "category"
    schema = kne.Schema.infer(table, text_features=["a"])
    assert schema.columns[0].kind == "text" and schema.categorical[0].cardinality == 2 * 12
    codes = schema.transform({"a": [table["a"][0], table["a"][0].upper() + ".", "new town"]})[:, 0]
    assert codes[0] == codes[1] >= 0 and codes[2] == -1
    assert kne.Schema.infer(FRAME, categorical_features=["review"]).columns[0].kind == "category"


def test_the_topics_are_sums_over_scikit_learns_tf_idf():
    options = {"min_df": 2, "sublinear_tf": True}
    oracle = TfidfVectorizer(analyzer=lambda one: reader.terms_of(reader.words_of(one)), **options)
    cells = FRAME.review.fillna("")
    expected = oracle.fit_transform(cells) @ reader.TextEncoder(SCHEMA.columns[0].encoder).topics
    topics = ["topic" in name for name in SCHEMA.feature_names]
    np.testing.assert_allclose(SCHEMA.transform(FRAME)[:, topics], expected, atol=1e-3)


def test_a_rows_own_target_does_not_reach_its_features():
    noise = RNG.normal(size=600)
    assert abs(np.corrcoef(score(kne.Schema.infer(FRAME, noise), FRAME), noise)[0, 1]) < 0.12


def test_nor_does_its_groups():
    groups = np.arange(600) // 3
    signed = FRAME.assign(
        review=[f"{one} by author{n}x{n}" for one, n in zip(FRAME.review, groups, strict=True)]
    )
    y = RNG.normal(size=200)[groups]

    def correlation(**options):
        return np.corrcoef(score(kne.Schema.infer(signed, y, **options), signed), y)[0, 1]

    assert correlation() > 0.5 and abs(correlation(groups=groups)) < 0.2


def test_a_stream_gives_the_features_of_its_table():
    batches = [(FRAME[at : at + 50], Y[at : at + 50]) for at in range(0, 600, 50)]
    np.testing.assert_allclose(kne.Schema.infer(batches).transform(FRAME), SCHEMA.transform(FRAME))


def test_a_stored_schema_reads_alike_and_holds_no_word():
    config = json.dumps(SCHEMA.get_config())
    for stored in (kne.Schema.from_config(json.loads(config)), pickle.loads(pickle.dumps(SCHEMA))):
        assert stored == SCHEMA
        np.testing.assert_equal(stored.transform(FRAME), SCHEMA.transform(FRAME))
    content = config.encode() + base64.b64decode(SCHEMA.columns[0].encoder)
    assert not any(word.encode() in content for word in VOCABULARIES["English"][0])


def test_the_size_is_bounded(monkeypatch):
    monkeypatch.setattr(text, "_MAX_TERMS", 50)
    schema = kne.Schema.infer(FRAME, np.arange(600) % 30)
    assert reader.TextEncoder(schema.columns[0].encoder).scores.shape == (10, 50, 4)


def test_empty_odd_and_very_long_cells():
    long = "great " * 2000
    cells = [None, "", np.nan, pd.NA, "🙂", 12, "\ud83d", long + "x" * 10**6, long]
    found = SCHEMA.transform(
        {"review": pd.Series(cells, dtype=object), "price": 3.0 + np.arange(9)}
    )
    assert np.isfinite(found).all() and (found[:4, :-1] == found[0, :-1]).all()
    np.testing.assert_equal(found[-1, :-1], found[-2, :-1])
    assert kne.Schema.infer({"a": ["x", "y"]}, [1.0, 2.5], text_features="a").num_features == 1
