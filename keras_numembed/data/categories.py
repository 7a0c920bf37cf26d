"""Columns of categories, as integer codes."""

import collections
import datetime
import functools
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from keras_numembed.data.reader import DAY, MISSING_TEXT, UNKNOWN, Levels, fold, read_level, to_text
from keras_numembed.data.tables import Column
from keras_numembed.data.value_counts import ValueCounts

MAX_LEVELS = 100_000
MAX_SMALL_VOCABULARY = 32
_YEAR = 365.25 * DAY
_SECONDS = re.compile(r"(-?\d+\.\d+) s")


@dataclass(frozen=True)
class Vocabulary:
    """How one categorical column is encoded. Missing is a level like any other, named ""."""

    name: str | int
    levels: tuple[str, ...]
    unknown_share: float
    """The share of the training rows whose levels were too rare to keep."""
    lone_share: float = 0.0
    """The share whose levels were kept though seen once. As many new ones are to be expected."""
    spellings: tuple[str, ...] = ()
    """The levels' other spellings in training, which an exported file must know."""
    kind = "category"

    @classmethod
    def infer(cls, value_counts: ValueCounts, max_levels: int, is_declared: bool) -> "Vocabulary":
        """Keeps the most frequent levels. Among many, one seen once could only be memorised.

        Spellings that differ only in case are one level, except codes in a declared column.
        """
        names = list(map(read_level, value_counts.cells))
        joined = join_spellings(names, value_counts.counts)
        if not (is_declared and case_matters(names, joined)):
            names = joined
        counts = collections.Counter({"": value_counts.missing} if value_counts.missing else {})
        for level, count in zip(names, value_counts.counts.tolist(), strict=True):
            counts[level] += count
        least = 2 if len(counts) > MAX_SMALL_VOCABULARY else 1
        by_count = sorted(counts, key=lambda level: (-counts[level], level))
        kept = {level: counts[level] for level in by_count[:max_levels] if counts[level] >= least}
        pairs = zip(value_counts.cells, names, strict=True)
        texts = {to_text(c) for c, level in pairs if isinstance(c, str | bytes) and level in kept}
        return cls(
            value_counts.name,
            tuple(sorted(kept)),
            1 - sum(kept.values()) / value_counts.rows,
            sum(count == 1 for count in kept.values()) / value_counts.rows,
            tuple(sorted(texts - set(kept))),
        )

    @property
    def cardinality(self) -> int:
        """The number of codes that the model needs."""
        return max(len(self.levels), 1)

    @property
    def features(self) -> dict[str, int]:
        """The one feature's name, and its number of categories."""
        return {str(self.name): self.cardinality}

    def encode(self, column: Column) -> np.ndarray:
        """Returns each row's code."""
        cells, positions = column.factorize()
        return np.array(self.codes_of([*cells, ""]), np.int32)[positions]

    def codes_of(self, cells: Sequence[Any]) -> list[int]:
        """Returns each level's code, or else that of the only level that the cell can mean."""
        return list(map(self._index.code_of, cells))

    def code_of(self, cell: Any) -> int:
        """The same for one cell."""
        return self.codes_of([cell])[0]

    def lost_level(self, codes: np.ndarray) -> str | None:
        """Names a level such as "None" if the rows have gaps in its place, as after `read_csv`."""
        if "" not in self._index.codes or np.sum(codes == self._index.codes[""]) < 8:
            return None
        lost = [one for one in self._levels_like_gaps if self._index.codes[one] not in codes]
        return lost[0] if lost else None

    def text_codes(self) -> dict[str, int]:
        """Returns the code of each spelling that a lookup of exact text should know."""
        texts = {*MISSING_TEXT, "NA", "N/A", "None", "NULL", "NaN", *self.spellings}
        texts |= {"True", "False", "true", "false", "TRUE", "FALSE"}
        texts |= set(self._index.codes_by_meaning)
        for level in self.levels:
            texts |= {level, level.lower(), level.upper(), level.title()}
            texts |= {unicodedata.normalize("NFD", level)}
            texts |= {f"{level}.0"} if level.lstrip("-").isdigit() else set()
        codes = dict(zip(sorted(texts), self.codes_of(sorted(texts)), strict=True))
        known = {text: code for text, code in codes.items() if code != UNKNOWN or not text}
        for meaning, code in self._index.codes_by_meaning.items():
            if (readable := _readable(meaning)) != meaning:
                time = datetime.datetime.fromisoformat(readable)
                forms = readable, str(time), f"{time}+00:00", time.isoformat().lower()
                for form in (*forms, time.isoformat()):
                    known.setdefault(form, code)
        return known

    def ambiguous_spellings(self) -> list[str]:
        """Returns what several levels have in common, as "Yes" and "yes" have "yes"."""
        return [
            meaning for meaning, code in self._index.codes_by_meaning.items() if code == UNKNOWN
        ]

    def readable_levels(self) -> list[str]:
        """Returns the levels, with those that were dates written as dates."""
        return [_readable(level) for level in self.levels]

    def describe(self) -> str:
        """Says what the column is taken for."""
        shown = ", ".join(repr(level[:20]) for level in self.levels[:4])
        others = [one for one in self.spellings if read_level(one) not in self._index.codes]
        joined = f"; {others[0][:20]!r} and its like are joined with them" if others else ""
        return f"{len(self.levels):,} levels: {shown}{', ...' * (len(self.levels) > 4)}{joined}"

    @functools.cached_property
    def _index(self) -> Levels:
        return Levels(self.levels)

    @functools.cached_property
    def _levels_like_gaps(self) -> list[str]:
        return [one for one in self.levels if one not in ("", "?") and one.lower() in MISSING_TEXT]


def join_spellings(levels: Sequence[str], counts: np.ndarray) -> list[str]:
    """Returns each level's commonest spelling."""
    totals: collections.Counter[str] = collections.Counter()
    for level, count in zip(levels, counts.tolist(), strict=True):
        totals[level] += count
    commonest: dict[str, str] = {}
    for level in sorted(totals, key=lambda level: (-totals[level], level)):
        commonest.setdefault(fold(level), level)
    return [commonest[fold(level)] for level in levels]


def case_matters(levels: Sequence[str], joined: Sequence[str]) -> bool:
    """Tells whether joining would merge codes, such as "a1" and "A1", and not words."""
    pairs = {pair for pair in zip(levels, joined, strict=True) if pair[0] != pair[1]}
    spellings = [one for pair in pairs for one in pair]
    is_word = [
        (len(one) > 2 and not re.search(r"\d|[a-z][A-Z]", one)) or one.lower() == "no"
        for one in spellings
    ]
    return bool(pairs) and not any(map(all, zip(is_word[::2], is_word[1::2], strict=True)))


def _readable(level: str) -> str:
    """`read_level` names a date by its seconds. Under a year, it is taken for a duration."""
    match = _SECONDS.fullmatch(level)
    if not match or not _YEAR < abs(float(match[1])) < 1000 * _YEAR:
        return level
    time = datetime.datetime(1970, 1, 1) + datetime.timedelta(seconds=float(match[1]))
    return str(time).removesuffix(" 00:00:00")
