"""A builder's outputs: what each is for, and its last layers."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import keras

from keras_numembed.arguments import check_choice, check_int
from keras_numembed.data.schema import Schema
from keras_numembed.data.targets import Target
from keras_numembed.layers.base.layer import Tensor, dense
from keras_numembed.layers.nlinear import NLinear
from keras_numembed.models.losses import DEFAULT_LOSS, LOSSES, check_power
from keras_numembed.models.tasks import decide_task
from keras_numembed.tabular.backbones.backbone import Signs
from keras_numembed.tabular.backbones.monotone_dense import MonotoneDense
from keras_numembed.tabular.heads.member_blend import MemberBlend
from keras_numembed.tabular.heads.member_mean import MemberMean
from keras_numembed.tabular.heads.output import Output
from keras_numembed.tabular.heads.readout import LEVELS, Readout
from keras_numembed.tabular.heads.target_link import TargetLink
from keras_numembed.tabular.target_scaling import TargetScaling


def add_head(
    x: Tensor,
    output: Output,
    prefix: str,
    *,
    signs: Signs,
    has_schema: bool,
    blend: bool,
    target_link: str,
) -> Tensor:
    """Adds one output's last layers to a backbone's vector, or to each member's.

    `signs` are those of a monotone backbone, and `prefix` starts the layers' names.
    """

    def named(name: str) -> dict[str, Any]:
        return {"name": prefix + name, "dtype": "float32"}

    link = LOSSES[output.loss].link if output.loss else None
    has_members = len(x.shape) == 3
    units = len(LEVELS) if link == "quantiles" else output.units
    if signs is not None:
        layer = MonotoneDense(
            units, signs=signs, constrained_units=units, is_head=True, **named("head")
        )
    elif link in (None, "identity"):
        head = named("head")
        layer = NLinear(units, **head) if has_members else dense(units, x.shape[-1], **head)
    else:  # It starts at the target's base rate.
        zeros = {"kernel_initializer": "zeros", "bias_initializer": "zeros", **named("head")}
        layer = (NLinear if has_members else keras.layers.Dense)(units, **zeros)
    x = layer(x)

    if link is None:
        activation = "softmax" if output.task == "multiclass" else "sigmoid"
        x = keras.layers.Activation(activation, **named("probabilities"))(x)
    elif link == "identity":
        x = TargetScaling(link=target_link, name=f"{prefix}target_scaling")(x)
    else:
        loss: dict[str, Any] = {"loss_name": output.loss, "tweedie_power": output.tweedie_power}
        x = TargetLink(link, **loss, **named("target_scaling"))(x)
    if has_members and blend:
        x = MemberBlend(str(output.task), **named("mean"))(x)
    elif has_members:
        x = MemberMean(**named("mean"))(x)
    if link == "quantiles" or (has_schema and link in ("identity", "median")):
        x = Readout(has_quantiles=link == "quantiles", **named("readout"))(x)
    return x


def read_outputs(
    schema: Schema | None, task: Any, output_dim: Any, loss: Any, tweedie_power: float
) -> tuple[list[Output], Schema | None]:
    """Returns the outputs that a builder's arguments ask for, and the schema as they read y."""
    targets, power = schema.targets if schema else {}, check_power(tweedie_power)
    given = {"task": task, "output_dim": output_dim, "loss": loss}
    mappings = {key: value for key, value in given.items() if isinstance(value, Mapping)}
    names = list(targets or dict.fromkeys(n for one in mappings.values() for n in one) or [None])
    for argument, mapping in mappings.items():
        if not set(mapping) <= set(names):
            raise ValueError(
                f"`{argument}` must name outputs of the schema's y, {names}. "
                f"Received: {list(mapping)}"
            )
    outputs, kept = [], []
    for name in names:
        own = {key: one.get(name) if key in mappings else one for key, one in given.items()}
        target = targets.get(name)
        task = decide_task(Output(shape=(), target=target), own["task"])
        if len(names) > 1 and "loss" not in mappings and task not in (None, "regression"):
            own["loss"] = None  # One loss for several outputs is for those that are numbers.
        output, target = _read_output(target, **own)
        outputs.append(replace(output, name=name, is_in_dict=name is not None, tweedie_power=power))
        kept += [(name, target)] if target else []
    return outputs, schema and replace(schema, outputs=tuple(kept))


def _read_output(
    target: Target | None, task: Any, output_dim: Any, loss: Any
) -> tuple[Output, Target | None]:
    check_choice("loss", loss, (*LOSSES, None))
    task = decide_task(Output(shape=(), target=target), task, loss=loss) or "regression"
    if loss and task != "regression":
        raise ValueError(f"loss={loss!r} is for regression. Received: task={task!r}")
    if target and target.task != task:
        target = _retasked(target, task)
    units = (target.output_dim if target else 1) if output_dim is None else output_dim
    units, rule = check_int("output_dim", units), ""
    if task in ("binary", "multiclass") and (units == 1) != (task == "binary"):
        rule = "1" if task == "binary" else "the number of classes"
    elif target and units != target.output_dim:
        rule = f"{target.output_dim}, as the schema's y has"
    elif loss == "quantile" and units != 1:
        rule = "1 under loss='quantile'; give several targets as named outputs"
    if rule:
        raise ValueError(
            f"For task={task!r}, `output_dim` must be {rule}. Received: output_dim={units}"
        )
    loss = (loss or DEFAULT_LOSS) if task == "regression" else None
    return Output(shape=(units,), task=task, loss=loss), target


def _retasked(target: Target, task: str) -> Target:
    """Returns the target under another task than the one that was inferred, if it can have it."""
    width = 1 if target.is_flat or target.task == "binary" else target.output_dim
    are_numbers = all(isinstance(label, int | float) for label in target.classes)
    if task == "regression" and are_numbers:
        return Target(task, width, is_flat=target.is_flat)
    if task == "multilabel" and not target.is_flat:
        return Target(task, width, tuple(range(width)), "<i8", is_flat=False)
    if task == "binary" and target.task == "regression" and width == 1:
        return Target(task, 1, (0, 1), "<i8", target.is_flat)
    if task == "multiclass" and target.task == "binary":
        return replace(target, task=task, output_dim=2)
    raise ValueError(
        f"The schema took y for {target.task}. Give `Schema.infer` the task. "
        f"Received: task={task!r}"
    )
