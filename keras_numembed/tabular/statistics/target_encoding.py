"""What the target says of each category, and of crosses of categories."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from keras import ops

from keras_numembed.data.rows import Rows
from keras_numembed.data.sampling import limit_rows
from keras_numembed.layers.base.adaptive import AdaptiveLayer
from keras_numembed.layers.base.interception import watchable
from keras_numembed.layers.base.layer import (
    Shape,
    Tensor,
    flatten_features,
    pick_features,
    register,
)
from keras_numembed.tabular.statistics import level_means, seen_rows
from keras_numembed.tabular.statistics.crosses import Cross, choose_crosses, keys_of, multipliers_of
from keras_numembed.tabular.statistics.folds import NUM_FOLDS, Folds, fit_folds, hash_to_folds
from keras_numembed.tabular.statistics.level_means import ALL_ROWS, LevelMeans, join_keys

_MAX_ROWS_FOR_PAIRS = 60_000
_NO_CODE = 2.0**25  # Above every code, so that spare places sort last.


@register
class TargetEncoding(AdaptiveLayer):
    """Gives each category the mean target of its training rows, and their number.

    It does the same for the crosses of two to four columns that `adapt` finds most telling. A
    cross is looked up by a pair of numbers, each made from the codes of one or two of its columns.
    A training row must not see its own target, so in training it gets the statistics of the folds
    that it is not in. Its fold is a hash of its features, which is why the layer takes them all.
    Out of training, so does each row that `adapt` saw, since `fit` may hold it out for validation.

    Args:
        positions, cardinalities: The columns to encode, and their numbers of categories.
        num_targets: How many of y's columns, or of its classes, get a mean.
        num_pairs: The most crosses.
        capacity: The most combinations of categories that each keeps.
        num_rows: About how many rows `adapt` will see. With 0, it remembers none.
        unhashed: The columns that take no part in a hash. A monotone rule holds along them.

    Shapes:
        (rows, features) to (rows, (len(positions) + num_pairs) * (num_targets + 1)).

    Reference:
        Micci-Barreca (2001); for the crosses, Prokhorenkova et al. (2018), CatBoost.
    """

    _is_embedding = False
    _uses_target = True
    _output_dtype = "float32"

    def __init__(
        self,
        positions: Sequence[int],
        *,
        cardinalities: Sequence[int],
        num_targets: int,
        num_pairs: int,
        capacity: int,
        num_rows: int = 0,
        unhashed: Sequence[int] = (),
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.positions, self.cardinalities = list(positions), list(cardinalities)
        self.num_targets, self.num_pairs, self.capacity = num_targets, num_pairs, capacity
        self.num_rows, self.unhashed = num_rows, list(unhashed)

    @property
    def width(self) -> int:
        return (len(self.positions) + self.num_pairs) * (self.num_targets + 1)

    @property
    def num_levels(self) -> int:
        """The rows of the table of single columns. Each column has one for an unknown level."""
        return sum(self.cardinalities) + len(self.positions)

    def _build_features(self, num_features: int) -> None:
        values, cells = self.num_targets + 1, self.num_pairs * self.capacity
        self.scaling = self._add_state("scaling", (2, self.width))
        self.singles = self._add_state("singles", (self.num_levels, values))
        if self.num_pairs:
            # Each cross's multipliers; its keys, sorted; and their values.
            self.columns = self._add_state("columns", (2, len(self.positions), self.num_pairs))
            self.keys = self._add_state("keys", (cells, 2))
            self.pairs = self._add_state("pairs", (cells, values))
        # For each fold in turn: the rows of `singles`, then of `pairs`.
        self.hash_scales = self._add_state("hash_scales", (num_features,), 0)
        shape = (NUM_FOLDS * (self.num_levels + cells), values)
        self.by_fold = self._add_state("by_fold", shape, 0, dtype="float16")
        if self.num_rows:
            self.seen_scales = self._add_state("seen_scales", (num_features,), 0)
            self.seen = self._add_state("seen", (seen_rows.count_words(self.num_rows),), 0)

    def _compute_state(self, rows: Rows, task: str | None) -> list[np.ndarray]:
        if rows.y is None:
            raise ValueError("Target encoding needs the target `y`. Received: y=None")
        pairs = []
        if self.num_pairs:
            sample = limit_rows(rows, _MAX_ROWS_FOR_PAIRS)
            targets = level_means.summarize_target(sample, task, self.num_targets)
            codes = self._codes(sample.x)
            pairs = choose_crosses(
                codes, self.cardinalities, targets, sample.weight, self.num_pairs, self.capacity
            )
        rows = self._without_unhashed(rows)
        scales, folds, terms = self._fit_terms(rows, task, pairs)

        codes = self._codes(rows.x)
        found = np.hstack(
            [
                one.look_up(keys_of(codes, term, self.cardinalities), folds.numbers)
                for term, one in terms.items()
            ]
        )
        found = np.pad(found, [(0, 0), (0, self.width - found.shape[1])])
        floor = np.tile([0.1] * self.num_targets + [0.5], self.width // (self.num_targets + 1))
        scaling = np.stack([found.mean(axis=0), np.maximum(found.std(axis=0), floor)])

        columns = np.zeros((2, len(self.positions), self.num_pairs))
        keys = np.full((self.num_pairs, self.capacity, 2), _NO_CODE)
        for slot, pair in enumerate(pairs):
            columns[:, :, slot] = multipliers_of(pair, self.cardinalities)
            keys[slot, : len(terms[pair].keys)] = level_means.split_keys(terms[pair].keys)
        tables = self._tabulate(terms, pairs, keys)
        singles, pair_values = np.split(tables[ALL_ROWS], [self.num_levels])
        of_pairs = [columns, keys.reshape(-1, 2), pair_values] if self.num_pairs else []
        state = [scaling, singles, *of_pairs, scales, np.concatenate(tables[:NUM_FOLDS])]
        if self.num_rows:
            words, has_repeats = seen_rows.count_words(self.num_rows), folds.groups is not None
            state += seen_rows.fit_filter(rows.x, list(self.positions), words, has_repeats)
        return state

    def forget_rows(self) -> None:
        """Gives every row the statistics of all rows out of training: none of them is held out."""
        if self.num_rows:
            self.seen.assign(np.zeros(self.seen.shape, "float32"))

    @watchable
    def call(self, inputs: Tensor, training: bool = False) -> Tensor:
        self._check_state()
        x = ops.cast(inputs, "float32")
        counts = np.array([self.cardinalities], "float32")
        codes = pick_features(x, list(self.positions))
        codes = ops.where(ops.logical_and(codes >= 0, ops.less(codes, counts)), codes, -1.0)
        starts = (np.cumsum(counts + 1, axis=1) - counts).astype("int32")
        level_rows = ops.add(ops.cast(codes, "int32"), starts)

        pair_rows, is_found = self._find_pairs(codes) if self.num_pairs else (None, None)

        def look_up(singles: Any, pairs: Any, start: Tensor = 0, pair_start: int = 0) -> Tensor:
            values = ops.cast(ops.take(singles, level_rows + start, axis=0), "float32")
            if not self.num_pairs:
                return flatten_features(values)
            of_pairs = ops.cast(ops.take(pairs, pair_rows + start + pair_start, axis=0), "float32")
            of_pairs = of_pairs * ops.cast(is_found, "float32")[..., None]
            return flatten_features(ops.concatenate([values, of_pairs], axis=1))

        def without_own_fold() -> Tensor:
            folds = hash_to_folds(x, ops.convert_to_tensor(self.hash_scales), ops)
            start = ops.expand_dims(folds, 1) * (self.by_fold.shape[0] // NUM_FOLDS)
            return look_up(self.by_fold, self.by_fold, start, self.num_levels)

        if training:
            values = without_own_fold()
        else:
            values = look_up(self.singles, getattr(self, "pairs", None))
            if self.num_rows:
                scales, words = map(ops.convert_to_tensor, (self.seen_scales, self.seen))
                is_seen = seen_rows.is_seen(x, scales, words, ops)
                values = ops.where(is_seen, without_own_fold(), values)
        scaling = ops.convert_to_tensor(self.scaling)
        return (values - scaling[0]) / scaling[1]

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape[0], self.width

    def _find_pairs(self, codes: Tensor) -> tuple[Tensor, Tensor]:
        """Bisects each cross's sorted keys. Returns the rows of `keys`, and whether they match."""
        columns = ops.convert_to_tensor(self.columns)
        # A sum and not a product of matrices, which a GPU would round.
        first, second = (ops.sum(ops.expand_dims(codes, -1) * columns[i], axis=1) for i in (0, 1))
        starts = np.arange(self.num_pairs, dtype="int32") * self.capacity
        index, span = ops.add(ops.zeros_like(first, dtype="int32"), starts), self.capacity
        while span > 1:
            key = ops.take(self.keys, index + span // 2, axis=0)
            is_tied = ops.logical_and(ops.equal(first, key[..., 0]), second >= key[..., 1])
            index = ops.where(
                ops.logical_or(first > key[..., 0], is_tied), index + span // 2, index
            )
            span -= span // 2
        key = ops.take(self.keys, index, axis=0)
        is_found = ops.logical_and(ops.equal(first, key[..., 0]), ops.equal(second, key[..., 1]))
        return index, is_found

    def _codes(self, x: np.ndarray) -> np.ndarray:
        codes = x[:, list(self.positions)].astype(np.int64)
        return np.where((codes >= 0) & (codes < list(self.cardinalities)), codes, -1)

    def _without_unhashed(self, rows: Rows) -> Rows:
        """Multiplies those columns by 0, as the hash will."""
        if not self.unhashed:
            return rows
        with np.errstate(invalid="ignore"):
            return replace(rows, x=rows.x * ~np.isin(range(rows.x.shape[1]), list(self.unhashed)))

    def _fit_terms(
        self, rows: Rows, task: str | None, pairs: Sequence[Cross]
    ) -> tuple[np.ndarray, Folds, dict[Cross, LevelMeans]]:
        """Returns the hash's scales, each row's fold, and the means of each column and cross."""
        codes = self._codes(rows.x)
        targets = level_means.summarize_target(rows, task, self.num_targets)
        scales, folds = fit_folds(rows.x, list(self.positions), targets, rows.groups)
        capacities: dict[Cross, int] = {(i,): n + 1 for i, n in enumerate(self.cardinalities)}
        capacities |= dict.fromkeys(pairs, self.capacity)
        terms = {
            term: LevelMeans(
                keys_of(codes, term, self.cardinalities), targets, rows.weight, folds, capacity
            )
            for term, capacity in capacities.items()
        }
        return scales, folds, terms

    def _tabulate(
        self, terms: dict[Cross, LevelMeans], pairs: Sequence[Cross], keys: np.ndarray
    ) -> np.ndarray:
        """Returns (folds + 1, the rows of `singles` and then of `pairs`, values)."""
        every_fold = np.arange(NUM_FOLDS + 1)[:, None]
        blocks = [
            terms[index,].look_up(keys_of(np.arange(-1, count)[:, None], (0,), [count]), every_fold)
            for index, count in enumerate(self.cardinalities)
        ]
        blocks += [
            terms[pair].look_up(join_keys(keys[slot]), every_fold)
            for slot, pair in enumerate(pairs)
        ]
        unused = (self.num_pairs - len(pairs)) * self.capacity
        return np.pad(np.hstack(blocks), [(0, 0), (0, unused), (0, 0)])
