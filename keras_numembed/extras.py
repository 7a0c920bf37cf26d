"""Importing an optional dependency."""

import importlib
from types import ModuleType


def require(module: str, purpose: str, extra: str) -> ModuleType:
    """Returns the module, or raises an error that says how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ImportError(
            f"{purpose} needs {module}. Run `pip install {module}`, or "
            f'`pip install ".[{extra}]"` in a clone of keras_numembed.'
        ) from error
