"""From the JSON that earlier releases stored to today's. No function changes its argument."""

from collections.abc import Mapping
from typing import Any

Config = dict[str, Any]


def upgrade_schema(config: Config) -> Config:
    """Format 1, of 0.2.0, had no summaries of the columns, and format 2 no `Notation`."""
    if config["format_version"] == 1:
        config = {**config, "format_version": 2, "summaries": [], "has_text_names": True}
    if config["format_version"] != 2:
        return config
    columns = [upgrade_numeric_column(one) if "shift" in one else one for one in config["columns"]]
    return {**config, "format_version": 3, "columns": columns}


def upgrade_numeric_column(config: Config) -> Config:
    """Up to 0.3.0, three fields held the notation, and a point always parted the decimals."""
    if "notation" in config:
        return config
    config = dict(config)
    unit, has_thousands = config.pop("unit", ""), config.pop("has_thousands", False)
    notation = {
        "unit": unit,
        "decimal": "." if unit or has_thousands else "",
        "thousands": "," if has_thousands else "",
        "day_first": config.pop("day_first", None),
    }
    return config | {"notation": notation}


def schema_in_format_1(config: Config) -> Config:
    """Returns what a search's folder has a hash of. With the rows, it decides a model."""

    def column(config: Config) -> Config:
        if "encoder" in config:  # Its weights follow from the rows, but not to the last digit.
            return {"name": config["name"], "kind": "text"}
        if (notation := (config := dict(config)).pop("notation", None)) is None:
            return config
        old = {key: notation[key] for key in ("unit", "day_first")}
        return config | old | {"has_thousands": notation["thousands"] == ","}

    keys = "task", "output_dim", "classes", "dtype", "is_flat"
    return {
        "format_version": 1,
        "columns": list(map(column, config["columns"])),
        "outputs": [[name, {key: one[key] for key in keys}] for name, one in config["outputs"]],
        "num_rows": config["num_rows"],
    }


def upgrade_target_scaling(config: Mapping[str, Any]) -> Config:
    """Up to 0.3.0 it did not know the loss, and up to 0.2.0 it had no link."""
    return {"link": "identity", "error": None, "common": None, **config}


def upgrade_tabm(config: Mapping[str, Any]) -> Config:
    """0.3.0 kept monotone rules in `layout` alone, and had no quantizing or feature dropout."""
    return {"signs": None, "quantized_blocks": {}, "feature_dropout": None, **config}


def upgrade_manifest(stored: Config, parts: Mapping[str, Any]) -> Config:
    """Format 1 had fewer parts, and takes today's as they come.

    The recipe's space of 0.2.0 also lacked `dropout_blocks`. Its trials had the default.
    """
    if stored.get("format_version") != 1:
        return stored
    stored = stored | {"format_version": 2}
    added = parts.get("space", {}).get("dropout_blocks")
    if added is None or "space" not in stored:
        return stored
    return stored | {"space": {"dropout_blocks": added, **stored["space"]}}


def upgrade_table_model(config: Config, schema: Any) -> Config:
    """Up to 0.3.0, a builder's model with a schema had one input for numbers and one for codes.

    Each becomes a layer of the same name that picks its columns from one array. Those layers have
    no weights, so the weights and the optimizer's state keep their order.
    """
    if "format_version" in config:
        return config
    config = {"format_version": 2, "table_input": None, "column_names": None, **config}
    if schema is None or config["table_input"] is not None:
        return config
    shape = [None, schema.num_features]
    tensor = {"shape": shape, "dtype": "float32", "keras_history": ["table", 0, 0]}
    call = {"args": [{"class_name": "__keras_tensor__", "config": tensor}], "kwargs": {}}

    def picking(old_input: Config) -> Config:
        takes_codes = old_input["config"]["dtype"] == "int32"
        kind = "CategoryCodes" if takes_codes else "Selection"
        features = enumerate(schema.features)
        positions = [index for index, one in features if bool(one.cardinality) == takes_codes]
        return {
            "module": "keras_numembed.tabular.features.selection",
            "class_name": kind,
            "registered_name": f"keras_numembed>{kind}",
            "name": old_input["name"],
            "config": {"name": old_input["name"], "positions": positions},
            "inbound_nodes": [call],
        }

    table = {
        "module": "keras.layers",
        "class_name": "InputLayer",
        "name": "table",
        "config": {"name": "table", "batch_shape": shape, "dtype": "float32"},
        "inbound_nodes": [],
    }
    layers = [
        picking(one) if one["class_name"] == "InputLayer" else one for one in config["layers"]
    ]
    return config | {
        "layers": [table, *layers],
        "input_layers": ["table", 0, 0],
        "table_input": "table",
    }
