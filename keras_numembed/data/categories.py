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

from keras_numembed.data.cells import MISSING_TEXT, read_object, to_text
from keras_numembed.data.dates import MAX_VALUE_LENGTH, YEAR, looks_like_date, parse_dates
from keras_numembed.data.tables import Column
from keras_numembed.data.value_counts import ValueCounts

UNKNOWN = -1
"""The code of a level outside the vocabulary. The models take it for no category."""
MAX_LEVELS = 100_000
MAX_SMALL_VOCABULARY = 32
_WHOLE_NUMBER = re.compile(r"^(-?\d+)\.0+$")
_NUMBER = re.compile(r"([+-]?)0*(\d+)(?:\.(\d*?)0*)?")
_SECONDS = re.compile(r"(-?\d+\.\d+) s")
_BOOLEANS = {"true": "1", "false": "0"}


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
    def infer(cls, value_counts: ValueCounts, max_levels: int) -> "Vocabulary":
        """Keeps the most frequent levels. Among many, one seen once could only be memorised."""
        names = list(map(read_level, value_counts.cells))
        counts = cls.count_levels(value_counts, names)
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

    @staticmethod
    def count_levels(
        value_counts: ValueCounts, names: list[str] | None = None
    ) -> collections.Counter[str]:
        """Returns each level's rows. `names` are the levels of the counted cells, if known."""
        counts = collections.Counter({"": value_counts.missing} if value_counts.missing else {})
        for level, count in zip(
            names or map(read_level, value_counts.cells), value_counts.counts, strict=True
        ):
            counts[level] += int(count)
        return counts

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
        known = self._codes
        levels = [c if isinstance(c, str) and c in known else read_level(c) for c in cells]
        others = [level for level in levels if level not in known]
        meant = {
            level: self._codes_by_meaning.get(meaning, UNKNOWN)
            for level, meaning in zip(others, _meanings(others), strict=True)
        }
        return [known[level] if level in known else meant[level] for level in levels]

    def exact_codes(self, levels: Sequence[str]) -> list[int]:
        """Returns the codes of levels as `read_level` names them."""
        return [self._codes.get(level, UNKNOWN) for level in levels]

    def code_of(self, cell: Any) -> int:
        """The same for one cell."""
        return self.codes_of([cell])[0]

    def lost_level(self, codes: np.ndarray) -> str | None:
        """Names a level such as "None" if the rows have gaps in its place, as after `read_csv`."""
        if "" not in self._codes or np.sum(codes == self._codes[""]) < 8:
            return None
        lost = [one for one in self._levels_like_gaps if self._codes[one] not in codes]
        return lost[0] if lost else None

    def text_codes(self) -> dict[str, int]:
        """Returns the code of each spelling that a lookup of exact text should know."""
        texts = {*MISSING_TEXT, "NA", "N/A", "None", "NULL", "NaN", *self.spellings}
        texts |= {"True", "False", "true", "false", "TRUE", "FALSE"}
        texts |= set(_meanings(self.levels))
        for level in self.levels:
            texts |= {level, level.lower(), level.upper(), level.title()}
            texts |= {unicodedata.normalize("NFD", level)}
            texts |= {f"{level}.0"} if level.lstrip("-").isdigit() else set()
        codes = dict(zip(sorted(texts), self.codes_of(sorted(texts)), strict=True))
        known = {text: code for text, code in codes.items() if code != UNKNOWN or not text}
        for meaning, code in self._codes_by_meaning.items():
            if (readable := _readable(meaning)) != meaning:
                time = datetime.datetime.fromisoformat(readable)
                forms = readable, str(time), f"{time}+00:00", time.isoformat().lower()
                for form in (*forms, time.isoformat()):
                    known.setdefault(form, code)
        return known

    def ambiguous_spellings(self) -> list[str]:
        """Returns what several levels have in common, as "Yes" and "yes" have "yes"."""
        return [meaning for meaning, code in self._codes_by_meaning.items() if code == UNKNOWN]

    def readable_levels(self) -> list[str]:
        """Returns the levels, with those that were dates written as dates."""
        return [_readable(level) for level in self.levels]

    def describe(self) -> str:
        """Says what the column is taken for."""
        shown = ", ".join(repr(level[:20]) for level in self.levels[:4])
        return f"{len(self.levels):,} levels: {shown}{', ...' * (len(self.levels) > 4)}"

    @functools.cached_property
    def _codes(self) -> dict[str, int]:
        return {level: code for code, level in enumerate(self.levels)}

    @functools.cached_property
    def _codes_by_meaning(self) -> dict[str, int]:
        codes: dict[str, int] = {}
        for code, meaning in enumerate(_meanings(self.levels)):
            codes[meaning] = UNKNOWN if meaning in codes else code
        return codes

    @functools.cached_property
    def _levels_like_gaps(self) -> list[str]:
        return [one for one in self.levels if one not in ("", "?") and one.lower() in MISSING_TEXT]


def read_level(cell: Any) -> str:
    """Returns a category's name, under which 1, 1.0, "1" and True are equal."""
    if not isinstance(cell, str | bytes):
        kind, value = read_object(cell)
        if kind in ("date", "duration"):
            return f"{value} s"
        if kind == "number" and value.is_integer():
            return str(int(cell))
    text = unicodedata.normalize("NFC", to_text(cell).strip())
    return _BOOLEANS.get(text.lower()) or _WHOLE_NUMBER.sub(r"\1", text)


def _readable(level: str) -> str:
    """`read_level` names a date by its seconds. Under a year, it is taken for a duration."""
    match = _SECONDS.fullmatch(level)
    if not match or not YEAR < abs(float(match[1])) < 1000 * YEAR:
        return level
    time = datetime.datetime(1970, 1, 1) + datetime.timedelta(seconds=float(match[1]))
    return str(time).removesuffix(" 00:00:00")


def _meanings(levels: Sequence[str]) -> list[str]:
    """Returns what is left of each level after any trip through a file or a spreadsheet."""
    texts = np.array([" ".join(level.split()) for level in levels], object)
    if dates := [index for index, text in enumerate(texts) if looks_like_date(text)]:
        # Each is read by itself: it must mean one day, whether the day or the month comes first.
        first, second = (parse_dates(texts[dates], day_first) for day_first in (True, False))
        for index, least, most in zip(
            dates, np.fmin(first, second), np.fmax(first, second), strict=True
        ):
            if least == most:
                texts[index] = f"{least} s"
    return list(map(_plain_spelling, texts))


def _plain_spelling(text: str) -> str:
    if len(text) <= MAX_VALUE_LENGTH and (number := _NUMBER.fullmatch(text)):
        return f"{number[1].strip('+')}{number[2]}.{number[3] or ''}".rstrip(".")
    return "" if text.lower() in MISSING_TEXT else text.casefold()
