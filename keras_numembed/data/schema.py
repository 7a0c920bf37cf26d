"""What a table's columns and its target are, and how they become a model's input."""

import functools
import json
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from keras_numembed.data import inference
from keras_numembed.data.categories import Vocabulary
from keras_numembed.data.class_order import Examples, find_order, make_examples
from keras_numembed.data.drift import DriftCheck
from keras_numembed.data.identifiers import LeftOut
from keras_numembed.data.inference import Encoding
from keras_numembed.data.numeric_columns import NumericColumn
from keras_numembed.data.reader import UNKNOWN
from keras_numembed.data.streams import check_stream_arguments, is_stream, iterate_batches
from keras_numembed.data.summaries import Summary
from keras_numembed.data.tables import Column, read_known_columns
from keras_numembed.data.targets import Target
from keras_numembed.data.text import TextColumn
from keras_numembed.migrations.configs import upgrade_schema

FORMAT_VERSION = 3
_EXAMPLES = 1024


class Feature(NamedTuple):
    """One column of `Schema.transform`'s result."""

    name: str
    cardinality: int
    """Its number of categories, or 0 for a number."""
    column: Any
    """The encoding of the table's column that it comes from."""
    is_derived: bool
    """Whether it is one of several that a column gives, as a date's weekday or a text's topic."""


@dataclass(frozen=True, repr=False)
class Schema:
    """Each column's kind and encoding, and the target's task and classes.

    Make one with `Schema.infer`, and print it to see what each column was taken for. It is
    immutable, and `get_config` gives it as plain JSON, which `from_config` takes.

    Attributes:
        names, columns: The table's column names, or their positions, and each one's encoding,
            which has a `name` and a `kind`. IDs are of the kind `"left out"`, and give no feature.
        num_features, feature_names: The columns of `transform`'s result, in the table's order.
            A date or a text gives several.
        features, numerical, categorical: The same, all or of one kind, each with its `name` and,
            for a code, its `cardinality`.
        target, targets: The only target, and a dict of all by their outputs' names. A target's
            `encode(y)` gives an array of labels as class codes.
        task: The target's task, a dict of them for several outputs, or None without y.
        classes: The labels in the order of their codes, or a dict of those.
        outputs: The pairs in `targets`.
        num_rows: The rows that it was inferred from.
        summaries: Each column's range and typical values, for `DriftWarning` and `explain`.
        has_text_names: Whether the names were text in the table too.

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

    columns: tuple[Encoding, ...]
    outputs: tuple[tuple[str | None, Target], ...] = ()
    num_rows: int = 0
    # These change no encoding, so they do not tell two schemas apart.
    summaries: tuple[Summary, ...] = field(default=(), compare=False, kw_only=True)
    has_text_names: bool = field(default=True, compare=False, kw_only=True)
    # This is not saved.
    _examples: Examples = field(default=(), compare=False, kw_only=True)

    @classmethod
    def infer(
        cls,
        table: Any,
        y: Any = None,
        *,
        task: Any = None,
        pos_label: Any = None,
        categorical_features: Any = None,
        numerical_features: Any = None,
        text_features: Any = None,
        max_categories: int | None = None,
        steps: int | None = None,
        sample_weight: Any = None,
        groups: Any = None,
    ) -> "Schema":
        """Works out what each column holds. Give it training rows.

        Args:
            table: A pandas, Polars or PyArrow frame, a dict of columns, a list of records or an
                array, of numbers, text, bools and dates, with any gaps. Or a stream of tables,
                or of (table, y) batches, which is read once in bounded memory.
            y: The target, or a dict of them for a model with several outputs.
            task: `"regression"`, `"binary"`, `"multiclass"` or `"multilabel"`, or a dict of them.
                By default words, zeros and ones, and up to 32 integers are classes. With
                `"classification"` any labels are, and rows of zeros and ones are several labels.
            pos_label: Of two classes, the one that a sigmoid, an explanation, a threshold and a
                monotone rule speak of, or a dict of those. It comes last in `classes`.
            categorical_features, numerical_features, text_features: Names or positions of columns
                whose kind is not to be detected, such as integer codes. None of them is left out.
            max_categories: The most levels that a column keeps: 100,000 by default.
            steps: The most batches to read from a stream. An endless one needs it.
            sample_weight: One weight a row. A row of weight 0 is left out.
            groups: As in `train`. A text's features then owe nothing to its group's targets.
        """
        streaming = is_stream(table, y)
        check_stream_arguments(streaming, y, sample_weight, steps)
        if streaming and groups is not None:
            raise ValueError("`groups` needs a table in memory. Received: a dataset")
        if streaming:
            survey = inference.survey_stream(iterate_batches(table, steps), task)
        else:
            survey = inference.survey_table(table, y, sample_weight, groups, task)
        declared = inference.read_declared_kinds(
            survey,
            categorical_features=categorical_features,
            numerical_features=numerical_features,
            text_features=text_features,
        )
        outputs = inference.infer_targets(survey, task, pos_label)
        columns = inference.infer_columns(survey, dict(outputs), declared, max_categories)
        inference.check_rows(survey.sample, columns, dict(outputs), declared)
        schema = cls(
            columns,
            outputs,
            survey.counts[0].rows,
            summaries=tuple(map(Summary.of, columns, survey.counts)),
            has_text_names=survey.has_text_names,
        )
        if streaming or len(schema.outputs) != 1 or not schema.target.has_classes:
            return schema
        if schema.target.classes == tuple(range(len(schema.target.classes))):
            return schema  # The labels are codes themselves, so they have no other order.
        chosen = np.unique(np.linspace(0, schema.num_rows - 1, _EXAMPLES).astype(int))
        sample = [one.take(chosen) for one in survey.sample.columns]
        (labels,) = survey.sample.targets.values()
        features, codes = schema._encode(sample, False), schema.target.encode(labels[chosen])
        return replace(schema, _examples=make_examples(schema._stack(features, len(chosen)), codes))

    def transform(self, table: Any, *, name: str = "x") -> np.ndarray:
        """Returns float32 of shape (rows, `num_features`), which the table layers take.

        Columns are matched by name, or by position in an array. A category becomes its code,
        and one unseen in training -1. An error calls the table by `name`.
        """
        if is_stream(table):
            return np.concatenate([self.transform(x) for x, _, _ in iterate_batches(table, None)])
        columns = read_table(self, table, name)
        return self._stack(self._encode(columns), len(columns[0].values))

    @property
    def names(self) -> list[str | int]:
        """The table's column names, or their positions if it had none."""
        return [column.name for column in self.columns]

    @functools.cached_property
    def features(self) -> tuple[Feature, ...]:
        """Every feature, in the table's order."""
        return tuple(
            Feature(name, cardinality, column, name != str(column.name))
            for column in self.columns
            for name, cardinality in column.features.items()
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
        config = upgrade_schema(config)
        if config["format_version"] != FORMAT_VERSION:
            raise ValueError(
                f"The schema must have format version {FORMAT_VERSION} or less; a later release "
                f"may have written it. Received: {config['format_version']!r}"
            )
        return cls(
            tuple(map(_column_from_config, config["columns"])),
            tuple((name, Target.from_config(target)) for name, target in config["outputs"]),
            config["num_rows"],
            summaries=tuple(Summary(**_with_tuples(one)) for one in config["summaries"]),
            has_text_names=config["has_text_names"],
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

    def _stack(self, features: Iterable[np.ndarray], rows: int) -> np.ndarray:
        result = np.empty((rows, self.num_features), np.float32)
        with np.errstate(over="ignore"):
            for index, values in enumerate(features):
                result[:, index] = values
        return result

    def _encode(self, columns: list[Column], checks_drift: bool = True) -> Iterator[np.ndarray]:
        """Yields each feature's values, and then warns of columns unlike the training ones."""
        check = DriftCheck(self.summaries, self.num_rows, len(columns[0].values))
        for index, (encoding, column) in enumerate(zip(self.columns, columns, strict=True)):
            if isinstance(encoding, LeftOut):
                continue
            if isinstance(encoding, TextColumn):
                yield from encoding.encode(column).T
                continue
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


def read_table(schema: Schema, table: Any, name: str = "x") -> list[Column]:
    """Returns a table's columns in the schema's order. One that is left out need not be there."""
    left_out = [column.name for column in schema.columns if isinstance(column, LeftOut)]
    return read_known_columns(table, schema.names, name, left_out)


def with_classes_as_coded(schema: Schema, x: np.ndarray, y: np.ndarray | None) -> Schema:
    """Returns the schema with its classes in the order in which a user's y has coded them."""
    if not schema._examples or y is None:
        return schema
    ((name, target),) = schema.outputs
    order = find_order(schema._examples, len(target.classes), x, y)
    if order is None or order == sorted(order):
        return schema
    target = replace(target, classes=tuple(target.classes[code] for code in order))
    recoded = tuple((row, order.index(own)) for row, own in schema._examples)
    return replace(schema, outputs=((name, target),), _examples=recoded)


def typical_values(schema: Schema, count: int) -> list[np.ndarray]:
    """Returns each column's numbers or codes for made-up rows, drawn from its summary."""
    rng = np.random.default_rng(0)
    return [rng.permutation(summary.draw(count)) for summary in schema.summaries]


def typical_rows(schema: Schema, count: int) -> np.ndarray:
    """Returns those rows as `transform` gives them."""
    features: list[np.ndarray] = []
    for encoding, values in zip(schema.columns, typical_values(schema, count), strict=True):
        if isinstance(encoding, Vocabulary):
            features.append(np.nan_to_num(values, nan=UNKNOWN))
        elif isinstance(encoding, TextColumn):
            features += list(np.array(encoding.typical)[values.astype(int)].T)
        elif isinstance(encoding, NumericColumn):
            features += encoding.compute(values, np)
    return schema._stack(features, count)


def _with_tuples(config: dict[str, Any]) -> dict[str, Any]:
    return {key: tuple(one) if isinstance(one, list) else one for key, one in config.items()}


def _column_from_config(config: dict[str, Any]) -> Encoding:
    if "shift" in config:
        return NumericColumn.from_config(config)
    if "encoder" in config:
        return TextColumn(config["name"], config["encoder"], tuple(map(tuple, config["typical"])))
    return Vocabulary(**_with_tuples(config)) if "levels" in config else LeftOut(**config)
