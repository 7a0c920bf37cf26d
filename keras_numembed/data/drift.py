"""The check of new rows against what training saw.

The check looks for gross faults only. A batch may be one region or one day of a table, so its
distribution may differ from the training rows' without anything being wrong.
"""

import math
from collections.abc import Sequence

import numpy as np
from scipy.stats import binom

from keras_numembed.data.categories import MAX_SMALL_VOCABULARY, Vocabulary
from keras_numembed.data.numeric_columns import NumericColumn
from keras_numembed.data.reader import UNKNOWN
from keras_numembed.data.summaries import Summary
from keras_numembed.exceptions import DriftWarning, warn

_MAX_CHECKED_ROWS = 1000
_MIN_ROWS = 8
_MANY_ROWS = 200
_FAR = 100  # In training ranges.


class DriftCheck:
    """Collects a sample of each column while a table is encoded, and then warns once."""

    def __init__(self, summaries: Sequence[Summary], training_rows: int, rows: int) -> None:
        self.summaries = summaries
        self.training_rows = max(training_rows, 1)
        self.rows = slice(None, None, rows // _MAX_CHECKED_ROWS + 1)
        self.columns: list[tuple[NumericColumn, Summary]] = []
        self.values: list[np.ndarray] = []
        self.problems: dict[str, list[str | int]] = {}

    def add_numbers(
        self, index: int, encoding: NumericColumn, values: np.ndarray, zone: str | None
    ) -> None:
        """Takes one column as float64, before its gaps are filled."""
        if not self.summaries or not (summary := self.summaries[index]).span:
            return
        self.columns.append((encoding, summary))
        self.values.append(values[self.rows].copy())
        self._check_far_values(encoding, summary, values)
        zones = {summary.zone, zone}
        if (
            len(values) >= _MIN_ROWS
            and not encoding.notation.zone
            and "" in zones
            and not zones & {None, "UTC"}
            and len(zones) == 2
        ):
            now, before = (f"the zone {one}" if one else "no zone" for one in (zone, summary.zone))
            problem = f"have times with {now}, where training had {before}. No zone means UTC"
            self._note(f"{problem}: use `tz_localize`", encoding.name)

    def _check_far_values(
        self, encoding: NumericColumn, summary: Summary, values: np.ndarray
    ) -> None:
        """One such row is enough, so all are looked at."""
        least, most = summary.span
        margin = _FAR * (most - least)
        is_far = np.fmin.reduce(values) < least - margin or np.fmax.reduce(values) > most + margin
        if is_far and margin and encoding.kind != "date" and self.training_rows >= _MIN_ROWS:
            self._note(_RANGE, encoding.name)

    def add_codes(self, index: int, encoding: Vocabulary, codes: np.ndarray) -> None:
        """Takes one column of categories."""
        if level := encoding.lost_level(codes):
            self._note(
                f"have gaps but no {level!r}, and training had both. `read_csv` takes that level "
                "for a gap unless given `keep_default_na=False`",
                encoding.name,
            )
        if not self.summaries:
            return
        codes, summary = codes[self.rows], self.summaries[index]
        if _has_many_unknown(codes, summary, encoding):
            self._note(
                "hold far more unseen categories than training led us to expect. Check their "
                "spelling: a category that the model has not learned counts as unknown",
                encoding.name,
            )
        if summary.missing and (gap := encoding.code_of("")) != UNKNOWN:
            share = np.mean(codes == gap)
            if _has_more_gaps(share, summary.missing, len(codes)):
                self._note(_GAPS, encoding.name)

    def finish(self) -> None:
        """Gives one warning for each kind of problem, with all the columns that have it."""
        if self.values and len(self.values[0]) >= _MIN_ROWS:
            self._check_numbers(np.stack(self.values, axis=1))
        for problem, names in self.problems.items():
            warn(f"Columns {list(dict.fromkeys(names))} {problem}.", DriftWarning)

    def _check_numbers(self, values: np.ndarray) -> None:
        """Works on all columns at once, which keeps a wide table's check cheap."""
        summaries = [summary for _, summary in self.columns]
        is_date = np.array([encoding.kind == "date" for encoding, _ in self.columns])
        least, most = np.transpose([summary.span for summary in summaries])
        small, usual, large = np.transpose([one.sizes or (0, 0, np.inf) for one in summaries])
        present = np.sum(~np.isnan(values), axis=0)
        gaps = np.array([summary.missing for summary in summaries])
        has_gaps = _has_more_gaps(1 - present / len(values), gaps, len(values))

        margin = (most - least) / 100
        most = np.where(is_date, np.inf, most)  # Dates are expected to move on.
        outside = np.sum((values < least - margin) | (values > most + margin), axis=0)
        by_chance = 4 / (self.training_rows * (1 - gaps) + 1)
        is_outside = outside > present * (by_chance + np.maximum(_leeway(present), 0.1))

        # Other units need not leave the range. They put most values beyond the usual sizes.
        sizes = np.abs(values)
        sized = np.sum(sizes > 0, axis=0)
        is_few = sized < _MANY_ROWS
        low = np.where(is_few, np.minimum(small / 2, usual / 8), np.minimum(small, usual / 1.5))
        high = np.where(is_few, np.maximum(large * 2, usual * 8), np.maximum(large, usual * 1.5))
        below, above = np.sum((sizes > 0) & (sizes < low), axis=0), np.sum(sizes > high, axis=0)
        is_rescaled = np.maximum(below, above) > sized * np.maximum(_leeway(sized), 0.5)

        for index in np.flatnonzero(has_gaps | is_outside | is_rescaled):
            problem = _GAPS if has_gaps[index] else _RANGE if is_outside[index] else _UNITS
            self._note(problem, self.columns[index][0].name)

    def _note(self, problem: str, name: str | int) -> None:
        self.problems.setdefault(problem, []).append(name)


_GAPS = "have far more missing values than in training. Check how they were read or joined"
_RANGE = (
    "have values well outside the range of the training rows, where predictions are unreliable. "
    "Check their units, or train on such rows"
)
_UNITS = "have values far smaller or larger than in training, as if in other units"


def _leeway(rows: np.ndarray | int) -> np.ndarray:
    """The share of so many rows that may be odd by chance: all of 7, or 28% of 100."""
    return 2.8 / np.sqrt(np.maximum(rows, 1))


def _has_more_gaps(share: np.ndarray, before: np.ndarray | float, rows: int) -> np.ndarray:
    """Gaps often come in runs, so where training had some, it takes far more."""
    rise = np.maximum(_leeway(rows), np.where(before == 0, 0.1, 0.5))
    is_empty = (share == 1) & (before < 0.9) & (rows >= _MANY_ROWS)
    return (share > before + rise) | is_empty


def _has_many_unknown(codes: np.ndarray, summary: Summary, encoding: Vocabulary) -> bool:
    count = int(np.sum(codes == UNKNOWN))
    if len(codes) == 1 or count <= summary.has_rare_levels:
        return False
    expected = max(summary.unknown, 0.005)
    most = expected + min(max(expected, 0.02), 0.2)
    if len(encoding.levels) <= MAX_SMALL_VOCABULARY and not encoding.unknown_share:
        chance = 3 * math.sqrt(expected * (1 - expected) / len(codes))
        return count / len(codes) > min(most + chance, 0.5)
    return count > most * len(codes) and binom.sf(count - 1, len(codes), min(most, 1)) < 1e-6
