"""From a trial's values to each builder's arguments."""

from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import Any, NamedTuple

Values = Mapping[str, Any]


class Backbone(NamedTuple):
    """How a search uses one builder."""

    arguments: Callable[[Values], dict[str, Any]]
    optional: tuple[str, ...]
    """The names that no space has, but that a user may declare."""
    training: Values = MappingProxyType({})
    """Its own defaults for `train`."""


def _pick(values: Values, *names: str) -> dict[str, Any]:
    return {name: values[name] for name in names if name in values}


def _mlp(values: Values) -> dict[str, Any]:
    depth = values["num_layers"]
    if "hidden_dim" in values:
        widths = [values["hidden_dim"]] * depth
    else:
        middle = [values["middle_dim"]] * (depth - 2)
        widths = [values["first_dim"], *middle, values["last_dim"]][:depth]
    return {"hidden_dims": widths, "dropout": values["dropout"]}


def _resnet(values: Values) -> dict[str, Any]:
    given = _pick(values, "num_blocks", "block_dim", "hidden_dropout", "residual_dropout")
    return {**given, "hidden_dim": round(values["block_dim"] * values["hidden_factor"])}


def _transformer(values: Values) -> dict[str, Any]:
    rates = "attention_dropout", "ffn_dropout", "residual_dropout"
    given = _pick(values, "num_blocks", "num_heads", "embedding_dim", *rates)
    return {**given, "ffn_dim": round(values["embedding_dim"] * values.get("ffn_factor", 4 / 3))}


def _tabm(values: Values) -> dict[str, Any]:
    return _pick(values, "variant", "num_members", "num_blocks", "block_dim", "dropout")


BACKBONES = {
    "mlp": Backbone(_mlp, ("hidden_dim",)),
    "resnet": Backbone(_resnet, ("residual_dropout",)),
    "transformer": Backbone(_transformer, ("residual_dropout", "ffn_factor", "num_heads")),
    "tabm": Backbone(_tabm, ("variant", "num_members"), {"global_clipnorm": 1.0}),
}
