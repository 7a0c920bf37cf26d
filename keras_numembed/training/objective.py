"""What a model is trained for: one goal an output, and their losses and metrics together."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import keras
import numpy as np

from keras_numembed.backends import with_loggable_names
from keras_numembed.data.diagnostics import warn
from keras_numembed.data.rows import Rows
from keras_numembed.data.targets import class_factors
from keras_numembed.layers import tracing
from keras_numembed.models.inputs import schema_of
from keras_numembed.models.outputs import (
    OutputEnd,
    by_name,
    describe_outputs,
    like_outputs,
    output_tensors,
)
from keras_numembed.training.goal import Goal, score_name
from keras_numembed.training.member_loss import MemberLoss
from keras_numembed.training.metrics import loss_name

_PAPERS_LOSSES = ("mse", "squared_error", "binary_crossentropy", "categorical_crossentropy", "bce")


@dataclass(frozen=True)
class Objective:
    """A model's goals, keyed as in `output_tensors`."""

    goals: dict[Any, Goal]
    structure: Any
    """An empty dict, list or tuple: how the model gives several outputs."""

    @classmethod
    def infer(
        cls,
        model: keras.Model,
        rows: Rows | None = None,
        task: Any = None,
        loss: Any = None,
        from_logits: Any = None,
    ) -> "Objective":
        """Builds the model if need be. Each argument may be a dict, with an entry an output."""
        outputs = output_tensors(model)
        if outputs is None and rows is not None:
            structure = tracing.dry_run(model, rows.x)
            outputs = output_tensors(model) or by_name(structure)
        else:
            structure = [] if isinstance(model, keras.Sequential) else model.output
        ends, names = describe_outputs(model), list(outputs or ())
        if rows is not None:
            _check_names(rows.y, names, "y")
        given = {"task": task, "loss": loss, "from_logits": from_logits}
        each = {key: _for_each(key, value, names) for key, value in given.items()}
        goals = {
            name: Goal.infer(
                ends.get(name, OutputEnd()),
                output.shape,
                None if rows is None else rows.for_output(name).y,
                *(values[name] for values in each.values()),
            )
            for name, output in (outputs or {}).items()
        }
        is_sequence = isinstance(structure, list | tuple)
        return cls(goals, type(structure)() if is_sequence else {})

    @property
    def tasks(self) -> dict[Any, str]:
        """Each output's task."""
        return {name: goal.task for name, goal in self.goals.items()}

    @property
    def score(self) -> str:
        """The paper's score, or the loss where that has none."""
        goal = self.goals.get(None)
        is_papers = goal is not None and goal.loss in (None, "squared_error")
        return score_name(goal.task) if goal and is_papers else "loss"

    @property
    def monitor(self) -> str:
        """What picks the best epoch. Accuracy can stand still while a model improves."""
        return "val_rmse" if self.score == "rmse" else "val_loss"

    def check(self, rows: Rows, prefix: str = "") -> Rows:
        """Returns the rows with each target in the shape that its loss takes."""
        _check_names(rows.y, list(self.goals), f"{prefix}y")
        y = {}
        for name, goal in self.goals.items():
            own, label = rows.for_output(name), f"{prefix}y" + f"[{name!r}]" * (name is not None)
            if own.weight is not None and own.weight.ndim != 1 and goal.form != "free":
                raise ValueError(
                    f"`{prefix}sample_weight` must have one entry for each of the {len(rows)} rows "
                    f"of `{prefix}x`. Received: shape {own.weight.shape}"
                )
            y[name] = goal.check(own.y, label)
        return replace(rows, y=y.get(None, y))

    def encode(self, rows: Rows, factors: Mapping[Any, np.ndarray] | None = None) -> Rows:
        """Returns checked rows with y, and any weights, in the form of the model's outputs."""
        y, weights = {}, {}
        for name, goal in self.goals.items():
            own = rows.for_output(name)
            y[name], weights[name] = goal.encode(own.y, "y"), own.weight
            if factors and name in factors:
                weight = 1.0 if own.weight is None else own.weight
                weights[name] = factors[name][_codes(own.y)] * weight
        if all(weight is None for weight in weights.values()):
            return Rows(rows.x, self.arrange(y))
        weights = {n: np.ones(len(rows)) if w is None else w for n, w in weights.items()}
        return Rows(rows.x, self.arrange(y), self.arrange(weights))

    def read_class_weight(self, given: Any, model: keras.Model, rows: Rows) -> dict[Any, Any]:
        """Returns each class's factor, for the outputs that `class_weight` is about."""
        if given is None:
            return {}
        each = {None: given} if None in self.goals else given
        with_classes = {n for n, task in self.tasks.items() if task in ("binary", "multiclass")}
        if not isinstance(each, Mapping) or not set(each) <= with_classes:
            raise ValueError(
                "`class_weight` is for a binary or multiclass task; with several outputs, give a "
                f"dict of them by name. Received: class_weight={given!r}"
            )
        schema, factors = schema_of(model), {}
        for name, weights in each.items():
            own, codes = rows.for_output(name), range(max(self.goals[name].units, 2))
            labels = schema.targets[name].classes if schema and name in schema.targets else codes
            if isinstance(weights, Mapping) and not set(weights) & set(labels):
                labels = codes if set(weights) <= set(codes) else labels  # As Keras takes them.
            factors[name] = class_factors(weights, list(labels), _codes(own.y), own.weight)
        return factors

    def compile_arguments(self, metrics: Any, rows: Rows | None = None) -> dict[str, Any]:
        """Returns `compile`'s loss and metrics. The training rows give each target's unit."""
        is_alone, losses, scores = len(self.goals) == 1, {}, {}
        each = _for_each("metrics", metrics or None, list(self.goals), is_list=is_alone)
        for name, goal in self.goals.items():
            own = rows and rows.for_output(name)
            y = goal.encode(own.y, "y") if own and goal.kind else None
            losses[name] = goal.make_loss(y, own and own.weight, is_alone)
            if goal.end.members is not None and rows is not None:
                losses[name] = MemberLoss(losses[name], goal.end.members.take_members)
            scores[name] = goal.make_metrics(keras.tree.flatten(each[name] or []))
        return {
            "loss": with_loggable_names(self.arrange(losses)),
            "weighted_metrics": self.arrange(scores),
        }

    def arrange(self, values: Mapping[Any, Any]) -> Any:
        """Returns one value an output, in the structure of the model's outputs."""
        return values[None] if None in values else like_outputs(self.structure, values)

    def warn_of_dropped_loss(self, model: keras.Model) -> None:
        """Warns if the model was compiled with a loss other than the one that it will get."""
        kinds = {goal.kind for goal in self.goals.values()}
        for loss in keras.tree.flatten(getattr(model, "loss", None) if model.compiled else None):
            loss = loss.loss if isinstance(loss, MemberLoss) else loss
            name = getattr(loss, "kind", loss_name(loss))
            if loss is not None and name not in kinds and not name.endswith(_PAPERS_LOSSES):
                warn(
                    f"`train` compiles the model again, and drops its loss {name!r}. "
                    "To keep it, pass it as `loss=`."
                )


def _codes(y: np.ndarray) -> np.ndarray:
    return y.argmax(axis=1) if y.size > len(y) else y.ravel().astype(np.intp)


def _check_names(y: Any, names: list[Any], label: str) -> None:
    found = list(y) if isinstance(y, Mapping) else [None]
    if set(found) != set(names):
        rule = "one target" if names == [None] else f"a dict with each of the outputs {names}"
        received = f"keys {found}" if isinstance(y, Mapping) else "one array"
        raise ValueError(f"`{label}` must be {rule}. Received: {received}")


def _for_each(argument: str, given: Any, names: list[Any], is_list: bool = False) -> dict[Any, Any]:
    """Spreads an argument over the outputs, as `compile` does."""
    if isinstance(given, list | tuple) and not is_list:
        if len(given) != len(names):
            raise ValueError(
                f"`{argument}` must be a dict, or list one entry for each of the outputs {names}. "
                f"Received: {len(given)} entries"
            )
        return dict(zip(names, given, strict=True))
    if not isinstance(given, Mapping):
        return dict.fromkeys(names, given)
    if names == [None] and len(given) == 1:
        return {None: next(iter(given.values()))}
    if not set(given) <= set(names):
        raise ValueError(f"`{argument}` must name outputs among {names}. Received: {list(given)}")
    return {name: given.get(name) for name in names}
