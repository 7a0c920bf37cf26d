"""What the target says of each category, and of pairs of categories."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from keras import ops

from keras_numembed.backends import read_eagerly
from keras_numembed.binning import level_means
from keras_numembed.binning.level_means import ALL_ROWS, NUM_FOLDS, LevelMeans, keys_of
from keras_numembed.data.rows import Rows
from keras_numembed.data.sampling import limit_rows
from keras_numembed.layers.adaptive import AdaptiveLayer
from keras_numembed.layers.base import Shape, Tensor, flatten_features, pick_features, register

_MAX_ROWS_FOR_PAIRS = 60_000
_NO_CODE = 2.0**25  # Above every code, so that spare places sort last.


@register
class TargetEncoding(AdaptiveLayer):
    """Gives each category the mean target of its training rows, and their number.

    It does the same for the pairs of columns that `adapt` finds most telling. A training row must
    not see its own target, so `train` replaces this layer's output with `cross_fit`'s.

    Args:
        positions, cardinalities: The columns to encode, and their numbers of categories.
        num_targets: How many of y's columns, or of its classes, get a mean.
        num_pairs: The most pairs of columns.
        capacity: The most pairs of categories that each keeps.

    Shapes:
        (rows, features) codes to (rows, (len(positions) + num_pairs) * (num_targets + 1)).

    Reference:
        Micci-Barreca (2001); for the pairs, Prokhorenkova et al. (2018), CatBoost.
    """

    is_embedding = False
    uses_target = True
    output_dtype = "float32"

    def __init__(
        self,
        positions: Sequence[int],
        *,
        cardinalities: Sequence[int],
        num_targets: int,
        num_pairs: int,
        capacity: int,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.positions, self.cardinalities = list(positions), list(cardinalities)
        self.num_targets, self.num_pairs, self.capacity = num_targets, num_pairs, capacity

    @property
    def width(self) -> int:
        return (len(self.positions) + self.num_pairs) * (self.num_targets + 1)

    def build_features(self, num_features: int) -> None:
        levels, values = sum(self.cardinalities) + len(self.positions), self.num_targets + 1
        self.scaling = self.add_state("scaling", (2, self.width))
        self.singles = self.add_state("singles", (levels, values))
        if self.num_pairs:
            # Which two columns each pair reads; its codes, sorted; and their values.
            self.columns = self.add_state("columns", (2, len(self.positions), self.num_pairs))
            self.keys = self.add_state("keys", (self.num_pairs * self.capacity, 2))
            self.pairs = self.add_state("pairs", (self.num_pairs * self.capacity, values))

    def compute_state(self, rows: Rows, task: str | None) -> list[np.ndarray]:
        if rows.y is None:
            raise ValueError("Target encoding needs the target `y`. Received: y=None")
        pairs, sample = [], limit_rows(rows, _MAX_ROWS_FOR_PAIRS)
        if self.num_pairs:
            targets = level_means.summarize_target(sample, task, self.num_targets)
            given = self._codes(sample.x), targets, sample.weight, draw_folds(len(sample))
            pairs = level_means.choose_pairs(*given, self.num_pairs, self.capacity)
        folds = draw_folds(len(rows))
        terms = self._fit_terms(rows, task, folds, pairs)
        encoded = self._encode(terms, rows.x, folds)
        floor = np.tile([0.1] * self.num_targets + [0.5], self.width // (self.num_targets + 1))
        scaling = np.stack([encoded.mean(axis=0), np.maximum(encoded.std(axis=0), floor)])

        singles = [
            terms[index,].look_up(keys_of(np.arange(-1, count)[:, None], [0]), np.array(ALL_ROWS))
            for index, count in enumerate(self.cardinalities)
        ]
        if not self.num_pairs:
            return [scaling, np.vstack(singles)]
        columns = np.zeros((2, len(self.positions), self.num_pairs))
        keys = np.full((self.num_pairs, self.capacity, 2), _NO_CODE)
        values = np.zeros((self.num_pairs, self.capacity, self.num_targets + 1))
        for slot, pair in enumerate(pairs):
            columns[[0, 1], pair, slot], count = 1, len(terms[pair].keys)
            keys[slot, :count] = level_means.split_keys(terms[pair].keys)
            values[slot, :count] = terms[pair].values[ALL_ROWS]
        return [
            scaling,
            np.vstack(singles),
            columns,
            np.vstack(list(keys)),
            np.vstack(list(values)),
        ]

    def cross_fit(self, rows: Rows, task: str | None, folds: np.ndarray) -> Callable[..., Any]:
        """Returns a function from codes and their folds to outputs learned from the other folds."""
        columns: Any = np.asarray(read_eagerly(self.columns)).T if self.num_pairs else []
        pairs = [tuple(one.argmax(axis=0).tolist()) for one in columns if one.any()]
        terms = self._fit_terms(rows, task, folds, pairs)
        center, spread = np.asarray(read_eagerly(self.scaling))
        return lambda x, folds: (self._encode(terms, x, folds) - center) / spread

    def transform(self, x: Tensor) -> Tensor:
        counts = np.array([self.cardinalities], "float32")
        codes = pick_features(x, list(self.positions))
        codes = ops.where(ops.logical_and(codes >= 0, ops.less(codes, counts)), codes, -1.0)
        starts = (np.cumsum(counts + 1, axis=1) - counts).astype("int32")
        blocks = [ops.take(self.singles, ops.add(ops.cast(codes, "int32"), starts), axis=0)]
        if self.num_pairs:
            blocks.append(self._look_up_pairs(codes))
        scaling = ops.convert_to_tensor(self.scaling)
        return (flatten_features(ops.concatenate(blocks, axis=1)) - scaling[0]) / scaling[1]

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape[0], self.width

    def get_config(self) -> dict[str, Any]:
        return {
            **super().get_config(),
            "positions": list(self.positions),
            "cardinalities": list(self.cardinalities),
            "num_targets": self.num_targets,
            "num_pairs": self.num_pairs,
            "capacity": self.capacity,
        }

    def _look_up_pairs(self, codes: Tensor) -> Tensor:
        """Bisects each pair's sorted codes."""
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
        return ops.take(self.pairs, index, axis=0) * ops.cast(is_found, "float32")[..., None]

    def _codes(self, x: np.ndarray) -> np.ndarray:
        codes = x[:, list(self.positions)].astype(np.int64)
        return np.where((codes >= 0) & (codes < list(self.cardinalities)), codes, -1)

    def _fit_terms(
        self, rows: Rows, task: str | None, folds: np.ndarray, pairs: Sequence[tuple[int, ...]]
    ) -> dict[tuple[int, ...], LevelMeans]:
        codes = self._codes(rows.x)
        targets = level_means.summarize_target(rows, task, self.num_targets)
        capacities = {(index,): count + 1 for index, count in enumerate(self.cardinalities)}
        return {
            term: LevelMeans(keys_of(codes, term), targets, rows.weight, folds, capacity)
            for term, capacity in (capacities | dict.fromkeys(pairs, self.capacity)).items()
        }

    def _encode(self, terms: dict[Any, LevelMeans], x: np.ndarray, folds: np.ndarray) -> np.ndarray:
        codes = self._codes(x)
        found = np.hstack([one.look_up(keys_of(codes, t), folds) for t, one in terms.items()])
        return np.pad(found, [(0, 0), (0, self.width - found.shape[1])])


def draw_folds(count: int) -> np.ndarray:
    """Returns a fold for each row, the same on every call."""
    # Not from a common seed: codes simulated from that one would each fall in a single fold.
    return np.random.default_rng([*b"folds", count]).integers(NUM_FOLDS, size=count)
