"""Columns of free text, as a few numbers: topics, and a linear model's guess at the target."""

import functools
import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import Ridge
from sklearn.utils.extmath import randomized_svd

from keras_numembed.data import reader
from keras_numembed.data.categories import MAX_SMALL_VOCABULARY
from keras_numembed.data.reader import TextEncoder
from keras_numembed.data.tables import Column
from keras_numembed.data.value_counts import ValueCounts

MAX_FITTED_ROWS = 50_000
_MAX_FITTED_CHARACTERS = 8_000_000
_MAX_TERMS = 20_000
_TOPICS, _MAX_SCORES, _FOLDS = 16, 4, 10
_RIDGE_PENALTY = 3.0
_MIN_REPEATED_SHARE = 0.05
_TYPICAL_ROWS = 32
_SURVEYED = 500
_MIN_TEXTS, _MIN_LONE_SHARE = 20, 0.1
_WORDS_IN_A_NAME, _WORDS_IN_A_SENTENCE = 1.5, 6


@dataclass(frozen=True)
class TextColumn:
    """How one column of free text is encoded. It holds hashes of the words, and no text."""

    name: str | int
    encoder: str
    """A packed `TextEncoder`."""
    typical: tuple[tuple[float, ...], ...] = ()
    """The features of some training rows, which explanations compare with."""
    kind = "text"

    @classmethod
    def infer(
        cls,
        counts: ValueCounts,
        sample: Column,
        y: np.ndarray | None,
        groups: np.ndarray | None,
        max_levels: int,
    ) -> "TextColumn":
        """Fits the encoder on a bounded sample.

        Args:
            counts: Of the whole column.
            sample, y, groups: Rows of it, with their targets as (rows, outputs) numbers.
        """
        cells, positions = sample.factorize()
        cells = np.append(cells.astype(object), "")
        rows = _choose_rows(cells, positions)
        terms, idf, tf_idf = _count_terms(cells[positions[rows]])
        topics, scores = np.zeros((len(terms), 1)), np.zeros((1, len(terms), 0))
        if len(terms):
            topics = randomized_svd(tf_idf, min(_TOPICS, *tf_idf.shape), random_state=0)[2].T
        if len(terms) and y is not None:
            scores = _fit_scores(tf_idf, y[rows], _is_held_out(cells, positions, rows, groups))
        weights = {"idf": idf, "topics": topics, "scores": scores}
        packed = TextEncoder.pack(
            repeats=_find_repeats(counts, max_levels),
            terms=terms,
            **{name: one.astype(np.float16) for name, one in weights.items()},
        )
        typical = TextEncoder(packed).encode(list(cells[positions[rows[:_TYPICAL_ROWS]]]))
        return cls(counts.name, packed, tuple(map(tuple, typical.tolist())))

    @property
    def features(self) -> dict[str, int]:
        """Each feature's name, and its number of categories: 0 for a number."""
        own = self._encoder
        names = [f"{self.name} (topic {n + 1})" for n in range(own.topics.shape[1])]
        names += [f"{self.name} (score {n + 1})" for n in range(own.scores.shape[2])]
        category = {str(self.name): len(own.repeats)} if len(own.repeats) else {}
        return category | dict.fromkeys(names, 0)

    def encode(self, column: Column) -> np.ndarray:
        """Returns (rows, features)."""
        cells, positions = column.factorize()
        return self._encoder.encode([*cells, ""])[positions]

    def describe(self) -> str:
        """Says what the column is taken for."""
        own = self._encoder
        repeats = f", and {len(own.repeats):,} texts that repeat" if len(own.repeats) else ""
        return f"{own.topics.shape[1] + own.scores.shape[2]} numbers from its words{repeats}"

    @functools.cached_property
    def _encoder(self) -> TextEncoder:
        return TextEncoder(self.encoder)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_encoder"}


def is_text(counts: ValueCounts) -> bool:
    """Tells sentences, and names of which many are seen once, from categories and codes."""
    cells = counts.cells
    if cells.dtype != object or len(cells) < _MIN_TEXTS:
        return False
    words = np.mean([_count_words(cell) for cell in cells[:: len(cells) // _SURVEYED + 1]])
    if np.sum(counts.counts == 1) >= _MIN_LONE_SHARE * counts.counts.sum():
        return bool(words >= _WORDS_IN_A_NAME)
    return bool(words >= _WORDS_IN_A_SENTENCE) and len(cells) > MAX_SMALL_VOCABULARY


def _count_words(cell: Any) -> float:
    """A part of an ID, a postcode, an e-mail address or a path is no word."""
    text = reader.to_text(cell)[:500]
    parts = [part for part in re.split(r"[\s,;|]+", text) if not re.search(r"[\d@_]", part)]
    spaced = sum(sum(map(str.isalpha, part)) > 1 for part in parts)
    return max(spaced, len(reader.UNSPACED.findall(text)) / 3)


def _key(cell: Any) -> int:
    return reader.hash_text(" ".join(reader.words_of(cell)))


def _choose_rows(cells: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """Returns random rows, as many as can be fitted in some seconds."""
    rows = np.random.default_rng(0).permutation(len(positions))[:MAX_FITTED_ROWS]
    lengths = [
        min(len(reader.to_text(one)), reader.MAX_TEXT_LENGTH) for one in cells[positions[rows]]
    ]
    return rows[np.cumsum(lengths) <= _MAX_FITTED_CHARACTERS]


def _count_terms(cells: np.ndarray) -> tuple[np.ndarray, np.ndarray, Any]:
    """Returns the commonest terms of those that several rows have, their weights, and TF-IDF."""
    vectorizer = TfidfVectorizer(
        analyzer=lambda cell: reader.terms_of(reader.words_of(cell)),
        min_df=2,
        max_features=_MAX_TERMS,
        sublinear_tf=True,
    )
    try:
        tf_idf = vectorizer.fit_transform(map(reader.to_text, cells))
    except ValueError:  # No term repeats.
        return np.zeros(0, np.uint32), np.zeros(0), None
    return np.array(sorted(vectorizer.vocabulary_), np.uint32), vectorizer.idf_, tf_idf


def _is_held_out(
    cells: np.ndarray, positions: np.ndarray, rows: np.ndarray, groups: np.ndarray | None
) -> np.ndarray:
    """Returns (folds, rows) flags: the texts that read a fold, and all others of their groups."""
    if groups is None:
        return np.arange(_FOLDS)[:, None] == [_key(one) % _FOLDS for one in cells[positions[rows]]]
    folds = np.array([_key(cell) % _FOLDS for cell in cells])[positions]
    return np.array([np.isin(groups[rows], groups[folds == fold]) for fold in range(_FOLDS)])


def _fit_scores(tf_idf: Any, y: np.ndarray, is_held_out: np.ndarray) -> np.ndarray:
    """Returns (folds, terms, scores). Many outputs are mixed into those that terms tell best."""
    y = np.clip((y - y.mean(axis=0)) / (y.std(axis=0) + 1e-30), -5, 5)
    if y.shape[1] > _MAX_SCORES:
        y = y @ randomized_svd(tf_idf.T @ y, _MAX_SCORES, random_state=0)[2].T
    scores = np.zeros((_FOLDS, tf_idf.shape[1], y.shape[1]))
    for fold, kept in enumerate(~is_held_out):
        if kept.any():
            ridge = Ridge(_RIDGE_PENALTY, fit_intercept=False, solver="lsqr", tol=1e-3)
            scores[fold] = np.atleast_2d(
                ridge.fit(tf_idf[kept], y[kept] - y[kept].mean(axis=0)).coef_
            ).T
    return scores


def _find_repeats(counts: ValueCounts, max_levels: int) -> np.ndarray:
    """Returns the hashes of the texts that repeat, gaps included, if enough rows have one."""
    rows = pd.Series([*counts.counts, counts.missing])
    rows = rows.groupby([*map(_key, counts.cells), _key("")]).sum()
    repeated = rows[rows > 1].nlargest(max_levels)
    is_worthwhile = repeated.sum() >= _MIN_REPEATED_SHARE * counts.rows
    return np.sort(repeated.index.to_numpy(np.uint32))[: len(repeated) * is_worthwhile]
