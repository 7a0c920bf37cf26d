import ast
import graphlib
import re

import pytest

import keras_numembed as kne
from tests.helpers import ROOT, run_python


@pytest.mark.slow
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


def names_imported(source):
    """Returns the dotted names that some source imports, in any spelling and at any depth."""
    paths = []
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            paths += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, "Imports are absolute."
            paths += [f"{node.module}.{alias.name}" for alias in node.names]
    return paths


def packages_imported(source):
    ours = [name for name in names_imported(source) if name.startswith("keras_numembed.")]
    return {name.split(".")[1] for name in ours}


@pytest.mark.parametrize(
    "source",
    [
        "import keras_numembed.plots.bins as bins",
        "from keras_numembed import plots",
        "def late():\n    from keras_numembed.plots.bins import plot_bins",
    ],
)
def test_every_spelling_of_an_import_is_seen(source):
    assert packages_imported(source) == {"plots"}


def test_imports_point_one_way():
    levels = ["data", "binning", "layers", "tabular", "models", "training", "tuning estimators"]
    levels.append("datasets plots")
    level = {name: index for index, names in enumerate(levels) for name in names.split()}
    upward = [
        f"{path} imports {imported}"
        for package in level
        for path in (ROOT / "keras_numembed" / package).rglob("*.py")
        for imported in packages_imported(path.read_text("utf-8"))
        if imported != package and level.get(imported, -1) >= level[package]
    ]
    assert upward == []


def test_no_files_import_each_other_in_a_circle():
    files = {
        ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
        for path in (ROOT / "keras_numembed").rglob("*.py")
    }
    graph = {}
    for module, path in files.items():
        names = names_imported(path.read_text("utf-8"))
        graph[module] = {one if one in files else one.rpartition(".")[0] for one in names}
    graphlib.TopologicalSorter(graph).prepare()
    assert "keras_numembed.layers.periodic" in graph["keras_numembed"]


def test_only_one_file_uses_private_names_of_other_libraries_or_swaps_methods():
    sources = {path: path.read_text("utf-8") for path in (ROOT / "keras_numembed").rglob("*.py")}
    del sources[ROOT / "keras_numembed" / "internals.py"]
    everything = "\n".join(sources.values())
    ours = {"_replace", *re.findall(r"(?:def |self\.|    )(_\w+)(?:\(| =|:|,)", everything)}
    assert set(re.findall(r"[\w)\]]\.(_[a-z]\w*)", everything)) - ours == set()
    assert set(re.findall(r"attr\([\w.]+, \"(_[a-z]\w*)", everything)) - ours == set()
    assert re.findall(r"keras\w*\.src|vars\(\w+\)\[\"call", everything) == []


def test_every_warning_is_public_and_has_a_kind():
    kinds = kne.NumEmbedWarning.__subclasses__()
    assert kinds and all(getattr(kne, kind.__name__) is kind for kind in kinds)
    assert issubclass(kne.NumEmbedWarning, UserWarning)
