"""What a model is trained for: each output's loss and metrics, and the rows as they take them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import keras
import numpy as np

from keras_numembed.binning.scaling import moments
from keras_numembed.data.labels import check_one_weight_a_row, read_class_weight
from keras_numembed.data.rows import Rows, flatten
from keras_numembed.models.encoding import encode_rows, encode_target, target_label
from keras_numembed.models.losses import (
    DEFAULT_LOSS,
    DEFAULT_LOSS_NAME,
    LOSSES,
    TargetLoss,
    with_loggable_names,
)
from keras_numembed.models.outputs import describe_outputs, pack
from keras_numembed.tabular.heads.output import Output
from keras_numembed.training import targets
from keras_numembed.training.metrics import make_metrics, score_name
from keras_numembed.training.settings import Settings


@dataclass(frozen=True)
class CompilePlan:
    """A model's outputs, each with its task and loss settled."""

    outputs: list[Output]

    @classmethod
    def infer(
        cls, outputs: Sequence[Output], rows: Rows | None = None, settings: Settings | None = None
    ) -> "CompilePlan":
        """Settles what the model's last layers have declared, by the settings and the rows."""
        settings = settings or Settings()
        if rows is not None:
            _check_every_target(outputs, rows, "")
        tasks = for_each_output(outputs, "task", settings.task)
        losses = for_each_output(outputs, "loss", settings.loss)
        from_logits = for_each_output(outputs, "from_logits", settings.from_logits)
        class_weights = _class_weights(outputs, settings.class_weight)
        return cls(
            [
                targets.settle_output(
                    output,
                    None if rows is None else rows.y[index],
                    task=tasks[index],
                    loss=losses[index],
                    from_logits=from_logits[index],
                    has_class_weight=class_weights[index] is not None,
                )
                for index, output in enumerate(outputs)
            ]
        )

    @property
    def only_output(self) -> Output | None:
        """The output of a model that has one, whose metrics then carry no output's name."""
        return self.outputs[0] if self.outputs[0].name is None else None

    @property
    def score(self) -> str:
        """The paper's score, or the loss where that has none."""
        output = self.only_output
        return score_name(output) if output and output.loss in (None, DEFAULT_LOSS) else "loss"

    @property
    def monitor(self) -> str:
        """What picks the best epoch. Accuracy can stand still while a model improves."""
        return "val_rmse" if self.score == "rmse" else "val_loss"

    def with_layers_of(self, model: keras.Model) -> "CompilePlan":
        """Returns the same plan for another model, whose outputs mean the same."""
        return CompilePlan(
            [
                replace(
                    one, members=own.members, readout=own.readout, target_layers=own.target_layers
                )
                for one, own in zip(self.outputs, describe_outputs(model), strict=True)
            ]
        )

    def check(self, rows: Rows, prefix: str = "") -> Rows:
        """Returns the rows with each target in the shape that its loss takes."""
        _check_every_target(self.outputs, rows, prefix)
        checked = []
        for output, y, weight in zip(self.outputs, rows.y, rows.weight, strict=True):
            if output.target_form != "unchecked":
                check_one_weight_a_row(weight, prefix)
            checked.append(targets.check_target(output, y, target_label(output.name, prefix)))
        return replace(rows, y=checked)

    def encode(self, rows: Rows, class_factors: Sequence[np.ndarray | None] = ()) -> Rows:
        """Encodes checked rows, with each one's weight multiplied by its class's."""
        weights = list(rows.weight)
        for index, factors in enumerate(class_factors):
            if factors is not None:
                by_class = factors[targets.class_codes(rows.y[index])]
                weights[index] = by_class if weights[index] is None else by_class * weights[index]
        return encode_rows(self.outputs, replace(rows, weight=weights))

    def class_factors(self, class_weight: Any, rows: Rows) -> list[np.ndarray | None]:
        """Returns each class's weight, for the outputs that `class_weight` is about."""
        found: list[np.ndarray | None] = []
        for index, given in enumerate(_class_weights(self.outputs, class_weight)):
            output = self.outputs[index]
            if given is None:
                found.append(None)
                continue
            if not output.has_classes:
                raise _class_weight_error(class_weight)
            labels = output.target.classes if output.target else range(max(output.units, 2))
            codes = targets.class_codes(rows.y[index])
            found.append(read_class_weight(given, labels, codes, rows.weight[index]))
        return found

    def losses(self, rows: Rows | None = None) -> list[Any]:
        """Returns each output's Keras loss. The training rows give each target's unit."""
        return [
            make_loss(output, rows and rows.for_output(index), is_alone=len(self.outputs) == 1)
            for index, output in enumerate(self.outputs)
        ]

    def metrics(self, given: Any) -> list[list[Any]]:
        """Returns each output's metrics: the paper's score, and then those given."""
        return list(map(make_metrics, self.outputs, metrics_of_each(self.outputs, given)))

    def smooth_labels(self, amount: float) -> None:
        """Sets the label smoothing of the members of each `build_tabm` classifier."""
        for output in self.outputs:
            if output.members is not None:
                is_log_loss = output.has_classes and output.loss is None
                output.members.label_smoothing = amount if is_log_loss else 0.0

    def compile_arguments(self, metrics: Any, rows: Rows | None = None) -> dict[str, Any]:
        """Returns `compile`'s loss and metrics."""
        return {
            "loss": with_loggable_names(pack(self.outputs, self.losses(rows))),
            "weighted_metrics": pack(self.outputs, self.metrics(metrics)),
        }


def metrics_of_each(outputs: Sequence[Output], given: Any) -> list[list[Any]]:
    """Lists each output's metrics, from an argument such as `compile` takes."""
    is_for_one = len(outputs) == 1 and not isinstance(given, Mapping)
    return list(
        map(flatten, [given] if is_for_one else for_each_output(outputs, "metrics", given or None))
    )


def make_loss(output: Output, rows: Rows | None, is_alone: bool) -> Any:
    """Returns the Keras loss, for one output's checked rows. Beside others, it has no unit."""
    name = targets.own_loss_name(output)
    if name is None and output.loss is not None:
        return output.loss
    if name is None and output.task == "multiclass":
        return keras.losses.SparseCategoricalCrossentropy(
            output.gives_logits, name=DEFAULT_LOSS_NAME
        )
    if name is None:
        return keras.losses.BinaryCrossentropy(output.gives_logits, name=DEFAULT_LOSS_NAME)
    mean = deviation = np.ones(1)
    if rows is not None:
        mean, deviation = moments(encode_target(output, rows.y), rows.weight)
    return TargetLoss(
        name,
        units=list(mean if LOSSES[name].link == "log" else deviation),
        tweedie_power=output.tweedie_power,
        is_standardized=output.loss is None or not is_alone,
        name=DEFAULT_LOSS_NAME if output.loss is None else name,
    )


def _check_every_target(outputs: Sequence[Output], rows: Rows, prefix: str) -> None:
    if len(rows.y) == len(outputs) and all(y is not None for y in rows.y):
        return
    names = [output.name for output in outputs]
    given = [name for name, y in zip(names, rows.y, strict=False) if y is not None]
    rule = "one target" if len(names) == 1 else f"a dict with each of the outputs {names}"
    received = "one array" if len(rows.y) < len(outputs) else f"keys {given}" if given else "None"
    raise ValueError(f"`{prefix}y` must be {rule}. Received: {received}")


def _class_weights(outputs: Sequence[Output], given: Any) -> list[Any]:
    if given is None or outputs[0].name is None:
        return [given] * len(outputs)
    if not isinstance(given, Mapping) or not set(given) <= {output.name for output in outputs}:
        raise _class_weight_error(given)
    return [given.get(output.name) for output in outputs]


def _class_weight_error(given: Any) -> ValueError:
    return ValueError(
        "`class_weight` is for a binary or multiclass task; with several outputs, give a dict of "
        f"them by name. Received: class_weight={given!r}"
    )


def for_each_output(outputs: Sequence[Output], argument: str, given: Any) -> list[Any]:
    """Spreads an argument over the outputs, as `compile` does."""
    names = [output.name for output in outputs]
    if isinstance(given, list | tuple):
        if len(given) != len(names):
            raise ValueError(
                f"`{argument}` must be a dict, or list one entry for each of the outputs {names}. "
                f"Received: {len(given)} entries"
            )
        return list(given)
    if not isinstance(given, Mapping):
        return [given] * len(names)
    if names == [None] and len(given) == 1:
        return list(given.values())
    if not set(given) <= set(names):
        raise ValueError(f"`{argument}` must name outputs among {names}. Received: {list(given)}")
    return [given.get(name) for name in names]
