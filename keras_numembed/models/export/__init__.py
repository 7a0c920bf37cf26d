"""Files that take a table's raw columns, and run without this package."""

import os
import tempfile
from pathlib import Path
from typing import Any

from keras_numembed.models.export.plan import ExportPlan
from keras_numembed.models.export.routes import check_raw_route, exporter_options


def export_raw(
    plan: ExportPlan, path: str | os.PathLike[str], format: str, verbose: Any = None, **options: Any
) -> None:
    """Has Keras export the graph, and puts the schema before it and the decoding after it."""
    check_raw_route(plan.model, format)
    options = exporter_options(plan.model, path, format, options)
    if format == "onnx":
        from keras_numembed.models.export.onnx_file import write
    else:
        from keras_numembed.models.export.saved_model import names_in_file, write

        names_in_file(plan)  # Refuses a collision before the slow part.
    with tempfile.TemporaryDirectory() as folder:
        inner = str(Path(folder, "graph.onnx" if format == "onnx" else "graph"))
        plan.graph().export(inner, format, verbose=False, **options)
        write(inner, os.fspath(path), plan)
    if verbose:
        print(f"Saved artifact at '{path}'.")
