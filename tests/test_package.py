import pytest

from tests.helpers import run_python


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
