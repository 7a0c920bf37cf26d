"""What a table's columns and its target are, and how they become a model's input."""

import functools
import json
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment

from keras_numembed.data import inference
from keras_numembed.data.categories import UNKNOWN, Vocabulary
from keras_numembed.data.drift import DriftCheck
from keras_numembed.data.hints import warn_about_leaks
from keras_numembed.data.quantities import Quantity, Shift
from keras_numembed.data.streams import check_stream_arguments, is_stream, iterate_batches
from keras_numembed.data.summaries import Summary
from keras_numembed.data.tables import Column, has_text_names, match_columns, read_columns
from keras_numembed.data.tallies import Tally
from keras_numembed.data.targets import Target

FORMAT_VERSION = 2
_EXAMPLES = 1024
_MIN_AGREEMENT = 0.9


class Feature(NamedTuple):
    """One column of `Schema.transform`'s result."""

    name: str
    cardinality: int
    """Its number of categories, or 0 for a number."""
    column: Any
    """The encoding of the table's column that it comes from."""
    is_cycle: bool


@dataclass(frozen=True, repr=False)
class Schema:
    """Each column's kind and encoding, and the target's task and classes.

    Make one with `Schema.infer`, and print it to see what each column was taken for. It is
    immutable, and `get_config` gives it as plain JSON.

    Attributes:
        num_features, feature_names: The columns of `transform`'s result, in the table's order.
            A date gives several.
        task: The target's task, a dict of them for several outputs, or None without y.
        classes: The labels in the order of their codes, or a dict of those.
        num_rows: The rows that it was inferred from.

    Example:
        >>> table = {"age": [41, None, 29], "plan": ["basic", "plus", "basic"]}
        >>> schema = Schema.infer(table, ["stays", "leaves", "stays"])
        >>> schema
        Schema of 3 rows
        column  kind      details
        age     number    has gaps
        plan    category  2 levels: 'basic', 'plus'
        (y)     binary    'leaves', 'stays'
        >>> schema.transform([{"plan": "plus", "age": 35}]).tolist()
        [[35.0, 1.0]]
    """

    columns: tuple[Quantity | Vocabulary, ...]
    outputs: tuple[tuple[str | None, Target], ...] = ()
    num_rows: int = 0
    # Format 1 has neither. They change no encoding, so they do not tell two schemas apart.
    summaries: tuple[Summary, ...] = field(default=(), compare=False, kw_only=True)
    has_text_names: bool = field(default=True, compare=False, kw_only=True)
    # The class of some training rows, by a hash of the row. It is not saved.
    _examples: tuple[tuple[int, int], ...] = field(default=(), compare=False, kw_only=True)

    @classmethod
    def infer(
        cls,
        table: Any,
        y: Any = None,
        *,
        task: Any = None,
        categorical_features: Any = None,
        numerical_features: Any = None,
        max_categories: int | None = None,
        steps: int | None = None,
    ) -> "Schema":
        """Works out what each column holds. Give it training rows.

        Args:
            table: A pandas, Polars or PyArrow frame, a dict of columns, a list of records or an
                array, of numbers, text, bools and dates, with any gaps. Or a stream of tables,
                or of (table, y) batches, which is read once in bounded memory.
            y: The target, or a dict of them for a model with several outputs.
            task: `"regression"`, `"binary"`, `"multiclass"` or `"multilabel"`, or a dict of them.
                By default text, bools and integers with at most 32 values are classes.
            categorical_features, numerical_features: Names or positions of columns whose kind is
                not to be detected, such as integer codes.
            max_categories: The most levels that a column keeps: 100,000 by default.
            steps: The most batches to read from a stream. An endless one needs it.
        """
        streaming = is_stream(table, y)
        check_stream_arguments(streaming, y, None, steps)
        if streaming:
            tallies, targets = inference.tally_batches(iterate_batches(table, steps), task)
        else:
            columns = read_columns(table)
            tallies = inference.tally_columns(columns)
            targets = inference.read_targets(table, y, task, tallies[0].rows)
            for target in targets.values():
                warn_about_leaks(columns, target)
        schema = cls.from_tallies(tallies, categorical_features, numerical_features, max_categories)
        outputs = inference.infer_targets(targets, task)
        schema = replace(schema, outputs=outputs, has_text_names=has_text_names(table))
        if streaming or len(outputs) != 1 or schema.target.task not in ("binary", "multiclass"):
            return schema
        if schema.target.classes == tuple(range(len(schema.target.classes))):
            return schema  # The labels are codes themselves, so they have no other order.
        chosen = np.unique(np.linspace(0, schema.num_rows - 1, _EXAMPLES).astype(int))
        features = schema._encode([column.take(chosen) for column in columns], checks_drift=False)
        hashes = _hash_rows(schema._as_array(features, len(chosen)))
        codes = schema.target.encode(next(iter(targets.values()))[chosen])
        return replace(schema, _examples=tuple(zip(hashes.tolist(), codes.tolist(), strict=True)))

    @classmethod
    def from_tallies(cls, tallies: list[Tally], *options: Any) -> "Schema":
        """Returns a schema with no target. The options are those of `infer_columns`."""
        columns = inference.infer_columns(tallies, *options)
        summaries = tuple(map(Summary.of, columns, tallies))
        return cls(columns, (), tallies[0].rows, summaries=summaries)

    def transform(self, table: Any) -> np.ndarray:
        """Returns float32 of shape (rows, `num_features`), which `TableEmbedding` takes.

        Columns are matched by name, or by position in an array. A category becomes its code,
        and one unseen in training -1.
        """
        if is_stream(table):
            return np.concatenate([self.transform(x) for x, _, _ in iterate_batches(table, None)])
        columns = self.match(table)
        return self._as_array(self._encode(columns), len(columns[0].values))

    def with_classes_as_coded(self, x: np.ndarray, y: np.ndarray | None) -> "Schema":
        """Returns the schema with its classes in the order in which a user's y has coded them.

        `labels == "leaves"` makes "leaves" class 1, although it sorts first. Rows of x that `infer`
        saw too show which label a code stands for.
        """
        if not self._examples or y is None or y.dtype.kind not in "biuf" or len(y) != len(x):
            return self
        (name, target), count = self.outputs[0], len(self.target.classes)
        given = y.argmax(axis=1) if y.shape[1:] == (count,) else y.ravel()
        if len(given) != len(x) or not np.isin(given, range(count)).all():
            return self
        examples = pd.DataFrame(self._examples, columns=["row", "own"])
        is_ambiguous = examples.groupby("row").own.transform("nunique") > 1
        rows = pd.DataFrame({"row": _hash_rows(x), "given": given.astype(int)})
        pairs = rows.merge(examples[~is_ambiguous].drop_duplicates())
        agreement = np.eye(count) / 2  # A class that no row shows keeps its place, if it can.
        np.add.at(agreement, (pairs.given, pairs.own), 1)
        order = linear_sum_assignment(agreement, maximize=True)[1]
        if not len(pairs) or np.mean(order[pairs.given] == pairs.own) < _MIN_AGREEMENT:
            return self
        target = replace(target, classes=tuple(target.classes[code] for code in order))
        if target == self.target:
            return self
        recoded = tuple((row, int(np.argmax(order == own))) for row, own in self._examples)
        return replace(self, outputs=((name, target),), _examples=recoded)

    def typical_rows(self, count: int) -> np.ndarray:
        """Returns made-up rows as `transform` gives them, each column drawn from its summary."""
        rng = np.random.default_rng(0)
        features: list[np.ndarray] = []
        for encoding, summary in zip(self.columns, self.summaries, strict=True):
            values = rng.permutation(summary.draw(count))
            if isinstance(encoding, Vocabulary):
                features.append(np.nan_to_num(values, nan=UNKNOWN))
            else:
                features += encoding.compute(values, np)
        return self._as_array(features, count)

    def match(self, table: Any, name: str = "x", owner: str = "the schema") -> list[Column]:
        """Returns this schema's columns of a table."""
        return match_columns(read_columns(table, name, self.names), self.names, name, owner)

    def model_inputs(self, columns: list[Column]) -> Any:
        """Encodes matched columns as a builder's graph takes them: numbers and codes apart."""
        rows, parts = len(columns[0].values), {}
        for key, dtype in (("numerical", np.float32), ("categorical", np.int32)):
            if features := getattr(self, key):
                parts[key] = np.empty((rows, len(features)), dtype)
        filled = dict.fromkeys(parts, 0)
        with np.errstate(over="ignore"):
            for feature, values in zip(self.features, self._encode(columns), strict=True):
                key = "categorical" if feature.cardinality else "numerical"
                parts[key][:, filled[key]] = values
                filled[key] += 1
        return parts if len(parts) > 1 else parts.popitem()[1]

    @property
    def names(self) -> list[str | int]:
        """The table's column names, or their positions if it had none."""
        return [column.name for column in self.columns]

    @functools.cached_property
    def features(self) -> tuple[Feature, ...]:
        """Every feature, in the table's order."""
        return tuple(
            Feature(name, cardinality, column, index > 0)
            for column in self.columns
            for index, (name, cardinality) in enumerate(column.features.items())
        )

    @property
    def numerical(self) -> list[Feature]:
        """The features that are numbers."""
        return [feature for feature in self.features if not feature.cardinality]

    @property
    def categorical(self) -> list[Feature]:
        """The features that are codes."""
        return [feature for feature in self.features if feature.cardinality]

    @property
    def num_features(self) -> int:
        return len(self.features)

    @property
    def feature_names(self) -> tuple[str, ...]:
        return tuple(feature.name for feature in self.features)

    @property
    def targets(self) -> dict[str | None, Target]:
        """Each output's target. A lone one is under None."""
        return dict(self.outputs)

    @property
    def target(self) -> Target:
        """The target of a schema that has just one."""
        ((_, target),) = self.outputs
        return target

    @property
    def task(self) -> Any:
        tasks = {name: target.task for name, target in self.outputs}
        return tasks.get(None, tasks or None)

    @property
    def classes(self) -> Any:
        classes = {name: target.classes for name, target in self.outputs}
        return classes.get(None, classes or None)

    def get_config(self) -> dict[str, Any]:
        """Returns the schema as plain JSON."""
        config = {
            "format_version": FORMAT_VERSION,
            "columns": [asdict(column) for column in self.columns],
            "outputs": [[name, target.get_config()] for name, target in self.outputs],
            "num_rows": self.num_rows,
            "summaries": [asdict(summary) for summary in self.summaries],
            "has_text_names": self.has_text_names,
        }
        return json.loads(json.dumps(config))

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> "Schema":
        """Undoes `get_config`."""
        if config["format_version"] not in (1, FORMAT_VERSION):
            raise ValueError(
                f"The schema must have format version 1 or {FORMAT_VERSION}; a later release may "
                f"have written it. Received: {config['format_version']!r}"
            )
        return cls(
            tuple(map(_column_from_config, config["columns"])),
            tuple((name, Target.from_config(target)) for name, target in config["outputs"]),
            config["num_rows"],
            summaries=tuple(Summary(**_with_tuples(one)) for one in config.get("summaries", ())),
            has_text_names=config.get("has_text_names", True),
        )

    def __repr__(self) -> str:
        lines = [("column", "kind", "details")]
        lines += [(str(column.name), column.kind, column.describe()) for column in self.columns]
        for name, target in self.outputs:
            labels = ", ".join(map(repr, target.classes[:8])) + ", ..." * (len(target.classes) > 8)
            lines.append(("(y)" if name is None else f"(y: {name})", target.task, labels))
        first, second = (max(len(line[index]) for line in lines) + 2 for index in (0, 1))
        rows = [f"{name:{first}}{kind:{second}}{details}".rstrip() for name, kind, details in lines]
        return "\n".join([f"Schema of {self.num_rows:,} rows", *rows])

    def _as_array(self, features: Iterable[np.ndarray], rows: int) -> np.ndarray:
        result = np.empty((rows, self.num_features), np.float32)
        with np.errstate(over="ignore"):
            for index, values in enumerate(features):
                result[:, index] = values
        return result

    def _encode(self, columns: list[Column], checks_drift: bool = True) -> Iterator[np.ndarray]:
        """Yields each feature's values, and then warns of columns unlike the training ones."""
        check = DriftCheck(self.summaries, self.num_rows, len(columns[0].values))
        for index, (encoding, column) in enumerate(zip(self.columns, columns, strict=True)):
            if isinstance(encoding, Vocabulary):
                codes = encoding.encode(column)
                check.add_codes(index, encoding, codes)
                yield codes
                continue
            values = encoding.read(column)
            check.add_numbers(
                index, encoding, values, column.zone if encoding.kind == "date" else None
            )
            with np.errstate(all="ignore"):
                features = encoding.compute(values, np)
            yield from features
        if checks_drift:
            check.finish()


def _hash_rows(x: np.ndarray) -> np.ndarray:
    frame = pd.DataFrame(x.reshape(len(x), -1).astype(np.float32, copy=False))
    return pd.util.hash_pandas_object(frame, index=False).to_numpy().view(np.int64)


def _with_tuples(config: dict[str, Any]) -> dict[str, Any]:
    return {key: tuple(one) if isinstance(one, list) else one for key, one in config.items()}


def _column_from_config(config: dict[str, Any]) -> Quantity | Vocabulary:
    config = _with_tuples(config)
    if "levels" in config:
        return Vocabulary(**config)
    return Quantity(**{**config, "shift": Shift(**config["shift"])})
