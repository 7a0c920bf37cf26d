"""What only the files of 0.1.0 need."""

import importlib
import sys

_BLOCKS = (
    *("categorical_embedding", "categorical_encoding", "class_token", "folded_embedding"),
    *("joined_embedding", "member_dense", "member_mean", "member_scaling", "pbld_embedding"),
    *("pooled_dropout", "reglu", "standardization"),
)


def alias_old_modules() -> None:
    """Lets a pickle find each class under the module that held it then."""
    for name in _BLOCKS:
        module = importlib.import_module(f"keras_numembed.layers.blocks.{name}")
        sys.modules[f"keras_numembed.layers.{name}"] = module
