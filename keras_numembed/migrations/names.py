"""The names under which earlier releases stored classes. Importing this makes them known."""

import importlib
import sys
import types
from typing import Any

import keras

from keras_numembed.layers.base.layer import register
from keras_numembed.models.losses import DEFAULT_LOSS, DEFAULT_LOSS_NAME, TargetLoss
from keras_numembed.training import muon
from keras_numembed.training.muon import Muon

_MOVED_LAYERS = """
    batch_normalization categorical_embedding categorical_encoding category_vectors class_token
    detail_gate folded_embedding gap_filling grouped_embedding joined_embedding level_gate
    member_blend member_dense member_mean member_scaling monotone_dense plain_value pooled_dropout
    readout reglu relevance robust_scaling selection standardization table_embedding table_features
    tabm target_encoding target_link target_scaling
"""
_MOVED_CLASSES = {
    "data.quantities": {
        "Quantity": "data.numeric_columns.NumericColumn",
        "Shift": "data.numeric_columns.OffsetScale",
    },
    "estimators.quantities": {
        "Quantity": "data.numeric_columns.NumericColumn",
        "Shift": "data.numeric_columns.OffsetScale",
    },
    "estimators.categories": {"Vocabulary": "data.categories.Vocabulary"},
    "estimators.table_encoder": {"TableEncoder": "migrations.names.Fields"},
    "estimators.targets": dict.fromkeys(("Values", "Classes"), "migrations.names.Fields"),
    "layers.output": {"Output": "tabular.heads.output.Output"},
    "training.objective": {"Objective": "training.compile_plan.CompilePlan"},
    "tuning.objective": {"Score": "tuning.search_metric.SearchMetric"},
}
"""For each module that a pickle may name, where its classes are now."""


class Fields(types.SimpleNamespace):
    """Stands in for a class of which only the attributes are needed."""


class _MovedModule(types.ModuleType):
    """Finds a class where it is now, or a layer by the name that Keras has registered."""

    def __getattr__(self, name: str) -> Any:
        moved = _MOVED_CLASSES.get(self.__name__.removeprefix("keras_numembed."), {})
        if name in moved:
            module, _, new_name = moved[name].rpartition(".")
            return getattr(importlib.import_module(f"keras_numembed.{module}"), new_name)
        if layer := keras.saving.get_registered_object(f"keras_numembed>{name}"):
            return layer
        raise AttributeError(name)


class _Replaced:
    """A base for a stored class whose `from_config` gives what has replaced it."""

    def get_config(self) -> dict[str, Any]:
        raise NotImplementedError("Keras registers only a class that has this method.")


@register
class MemberLoss(_Replaced):
    """Up to 0.3.0, `train` stored a TabM's loss inside this."""

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> Any:
        return keras.saving.deserialize_keras_object(config["loss"])


@register
class StandardizedSquaredError(_Replaced):
    """Up to 0.3.0, `train`'s default loss for regression."""

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> TargetLoss:
        units = config["deviations"]
        return TargetLoss(DEFAULT_LOSS, units=units, is_standardized=True, name=DEFAULT_LOSS_NAME)


@register
class WarmMuon(Muon):
    """The name under which 0.2.0 stored `Muon`."""


vars(muon)["WarmMuon"] = WarmMuon
for _name in (*_MOVED_LAYERS.split(), "pbld_embedding"):
    _MOVED_CLASSES[f"layers.blocks.{_name}"] = {}
for _name in (*_MOVED_CLASSES, *(f"layers.{name}" for name in _MOVED_LAYERS.split())):
    sys.modules[f"keras_numembed.{_name}"] = _MovedModule(f"keras_numembed.{_name}")
