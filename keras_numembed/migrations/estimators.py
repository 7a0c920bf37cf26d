"""The estimators of 0.1.0, which kept an encoder and a target beside a model with no schema."""

from dataclasses import replace
from types import SimpleNamespace
from typing import Any

import numpy as np

from keras_numembed.data.categories import Vocabulary
from keras_numembed.data.numeric_columns import NumericColumn, OffsetScale
from keras_numembed.data.schema import Schema
from keras_numembed.data.targets import Target
from keras_numembed.migrations.configs import upgrade_numeric_column
from keras_numembed.models.table_model import TableModel
from keras_numembed.tabular.heads.readout import Readout


def upgrade_pickle(state: dict[str, Any]) -> dict[str, Any]:
    """Returns the estimator's attributes, with a `table_model_`."""
    if "encoder_" not in state:
        return state
    state = dict(state)
    parts = [state.pop(name) for name in ("model_", "encoder_", "target_")]
    return state | {"table_model_": _table_model(*parts)}


def upgrade_file(state: dict[str, Any], model: Any) -> tuple[dict[str, Any], TableModel]:
    """Returns a file's state and model. Format 2 only lacks parameters, which have defaults."""
    if state["format_version"] != 1:
        return state, model
    parameters = dict(state["parameters"])
    if isinstance(pairs := parameters.get("class_weight"), list):
        parameters["class_weight"] = dict(pairs)
    encoder, target = SimpleNamespace(**state["encoder"]), SimpleNamespace(**state["target"])
    encoder.categorical = [Vocabulary(**one) for one in encoder.categorical]
    encoder.numerical = [
        NumericColumn.from_config(upgrade_numeric_column(one)) for one in encoder.numerical
    ]
    if state["task"] == "regression":
        target.shifts = [OffsetScale(**one) for one in target.shifts]
    else:
        target.labels = np.array(target.labels, target.dtype)
    return state | {"parameters": parameters}, _table_model(model, encoder, target)


def _table_model(model: Any, encoder: Any, old: Any) -> TableModel:
    columns = {one.name: one for one in encoder.numerical}
    columns |= {one.name: replace(one, levels=tuple(one.levels)) for one in encoder.categorical}
    output = model.output
    if hasattr(old, "shifts"):
        target = Target("regression", len(old.shifts), is_flat=old.is_flat)
        output = (readout := Readout(name="readout", dtype="float32"))(output)
        readout._set_state(readout.state_of(old.shifts))
    else:
        count = len(old.labels)
        task, units = ("binary", 1) if count == 2 else ("multiclass", count)
        target = Target(task, units, tuple(old.labels.tolist()), old.labels.dtype.str)
    schema = Schema(tuple(columns[name] for name in encoder.names), ((None, target),))
    # This is the model as 0.2.0 would have stored it.
    with_two_inputs = TableModel(model.input, output, model.name)
    config = with_two_inputs.get_config() | {"schema": schema.get_config()}
    del config["format_version"]
    upgraded = TableModel.from_config(config)
    upgraded.set_weights(with_two_inputs.get_weights())
    return upgraded
