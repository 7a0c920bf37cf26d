import re

import pytest

from tests.helpers import ROOT, run_python


def test_jax_needs_no_tensorflow_and_submodules_load_on_first_use(tmp_path):
    pytest.importorskip("jax")
    script = """
import sys
sys.modules["tensorflow"] = None
import keras_numembed as kne
assert "keras_tuner" not in sys.modules and "keras_numembed.datasets" not in sys.modules
from tests.tuning.searches import FIT, X, Y, make_tuner
tuner = make_tuner("TPETuner", sys.argv[1], 1)
tuner.search(X, Y, **FIT)
print("SHAPE", tuner.get_best_models()[0].predict_on_batch(X).shape)
"""
    assert "SHAPE (128, 1)" in run_python("-c", script, tmp_path, KERAS_BACKEND="jax")


def test_imports_point_one_way():
    levels = [
        "data",
        "binning",
        "layers",
        "models",
        "training",
        "tuning estimators",
        "datasets plots",
    ]
    level = {name: index for index, names in enumerate(levels) for name in names.split()}
    upward = [
        f"{path} imports {imported}"
        for package in level
        for path in (ROOT / "keras_numembed" / package).rglob("*.py")
        for imported in re.findall(r"from keras_numembed\.(\w+)", path.read_text("utf-8"))
        if imported != package and level.get(imported, -1) >= level[package]
    ]
    assert upward == []
