"""What only the files of earlier releases need."""

import importlib
import sys
import types
from dataclasses import replace
from typing import Any

import keras
import numpy as np

from keras_numembed.data import categories, quantities
from keras_numembed.data.schema import Schema
from keras_numembed.data.targets import Target
from keras_numembed.layers.base import register
from keras_numembed.layers.blocks.readout import Readout
from keras_numembed.models.table_model import TableModel
from keras_numembed.training import muon
from keras_numembed.training.muon import Muon

_BLOCKS = (
    *("categorical_embedding", "categorical_encoding", "class_token", "folded_embedding"),
    *("joined_embedding", "member_dense", "member_mean", "member_scaling", "pbld_embedding"),
    *("pooled_dropout", "reglu", "standardization"),
)


class _Fields(types.SimpleNamespace):
    """Stands in for a pickled `TableEncoder`, `Values` or `Classes`."""


@register
class WarmMuon(Muon):
    """The name under which 0.2.0 stored `Muon`."""


@register
class MemberLoss:
    """Up to 0.3.0, `train` stored a TabM's loss inside this."""

    def get_config(self) -> dict[str, Any]:
        raise NotImplementedError("Keras registers only a class that has this method.")

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Any:
        return keras.saving.deserialize_keras_object(config["loss"])


def alias_old_modules() -> None:
    """Lets a pickle find each class under the module that held it then."""
    for name in _BLOCKS:
        module = importlib.import_module(f"keras_numembed.layers.blocks.{name}")
        sys.modules[f"keras_numembed.layers.{name}"] = module
    vars(muon)["WarmMuon"] = WarmMuon
    stand_ins: Any = types.ModuleType("stand_ins")
    stand_ins.TableEncoder = stand_ins.Values = stand_ins.Classes = _Fields
    modules = {"quantities": quantities, "categories": categories}
    for name, module in (modules | dict.fromkeys(("table_encoder", "targets"), stand_ins)).items():
        sys.modules[f"keras_numembed.estimators.{name}"] = module


def upgrade_estimator(state: dict[str, Any]) -> dict[str, Any]:
    """Gives a pickled estimator's state its `table_model_`, if it is from before there was one."""
    if "encoder_" not in state:
        return state
    return {
        **state,
        "table_model_": _table_model(state["model_"], state["encoder_"], state["target_"]),
    }


def upgrade_file(state: dict[str, Any], model: Any) -> TableModel:
    """Returns the model of an estimator's file of format 1, and updates its parameters."""
    if isinstance(pairs := state["parameters"].get("class_weight"), list):
        state["parameters"]["class_weight"] = dict(pairs)
    encoder, target = _Fields(**state["encoder"]), _Fields(**state["target"])
    encoder.categorical = [categories.Vocabulary(**one) for one in encoder.categorical]
    encoder.numerical = [
        quantities.Quantity(**{**one, "shift": quantities.Shift(**one["shift"])})
        for one in encoder.numerical
    ]
    if state["task"] == "regression":
        target.shifts = [quantities.Shift(**one) for one in target.shifts]
    else:
        target.labels = np.array(target.labels, target.dtype)
    return _table_model(model, encoder, target)


def _table_model(model: Any, encoder: Any, old: Any) -> TableModel:
    columns = {one.name: one for one in encoder.numerical}
    columns |= {one.name: replace(one, levels=tuple(one.levels)) for one in encoder.categorical}
    output = model.output
    if hasattr(old, "shifts"):
        target = Target("regression", len(old.shifts), is_flat=old.is_flat)
        output = (readout := Readout(name="readout", dtype="float32"))(output)
        readout.set_state(readout.state_of(old.shifts))
    else:
        count = len(old.labels)
        task, units = ("binary", 1) if count == 2 else ("multiclass", count)
        target = Target(task, units, tuple(old.labels.tolist()), old.labels.dtype.str)
    schema = Schema(tuple(columns[name] for name in encoder.names), ((None, target),))
    return TableModel(model.input, output, model.name, schema=schema)
