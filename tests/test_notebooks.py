"""Each notebook is stored with its outputs, and runs in quick mode on small made-up tables."""

import importlib.util
import json
import subprocess
import sys

import keras
import numpy as np
import pandas as pd
import pytest

from tests.helpers import ROOT

plt = pytest.importorskip("matplotlib.pyplot")
NOTEBOOKS = sorted((ROOT / "notebooks").glob("*.ipynb"))
HOUSING = "MedInc HouseAge AveRooms AveBedrms Population AveOccup Latitude Longitude"
COLUMNS = {
    "california": (HOUSING, ""),
    "adult": ("age education-num capital-gain capital-loss", "education occupation"),
    "gesture": ("X1 X2", ""),
}


def code_cells(path):
    return [cell for cell in json.loads(path.read_bytes())["cells"] if cell["cell_type"] == "code"]


@pytest.fixture(scope="module")
def tables(tmp_path_factory):
    folder, rng, index = tmp_path_factory.mktemp("tables"), np.random.default_rng(0), {}
    for name, kinds in COLUMNS.items():
        numbers, codes = (kind.split() for kind in kinds)
        frame = pd.DataFrame(rng.uniform(1, 9, (300, len(numbers))), columns=numbers)
        y = frame[numbers[0]] + rng.normal(size=300)
        frame = frame.assign(**{code: rng.choice(["a", "b", ""], 300) for code in codes})
        task = {"adult": "binary", "gesture": "multiclass"}.get(name, "regression")
        labels = {"binary": np.where(y > 5, "high", "low"), "multiclass": np.digitize(y, [4, 6])}
        frame["y"] = labels.get(task, y)
        frame.assign(split=["train", "val", "test"] * 100).to_csv(folder / name, index=False)
        index[name] = {"file": name, "target": "y", "numerical": numbers, "categorical": codes}
        index[name]["task"] = task
    (folder / "index.json").write_text(json.dumps(index))
    return folder


@pytest.mark.slow
@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_it_runs_and_draws_the_stored_pictures(path, tables, tmp_path, monkeypatch, capsys):
    cells = code_cells(path)
    if keras.backend.backend() == "jax" and ".onnx" in json.dumps(cells):
        pytest.skip("JAX exports no schema to ONNX")
    assert [cell["execution_count"] for cell in cells] == list(range(1, len(cells) + 1))
    monkeypatch.chdir(tmp_path)
    for name, value in {"QUICK": 1, "DATA": tables}.items():
        monkeypatch.setenv(f"KERAS_NUMEMBED_{name}", str(value))
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    names = {}
    plt.close("all")
    for cell in cells:
        exec("".join(cell["source"]), names)
        stored = sum("image/png" in output.get("data", {}) for output in cell["outputs"])
        assert len(plt.get_fignums()) == stored
        plt.close("all")
    assert "image/png" in json.dumps(cells) and "Device: " in capsys.readouterr().out


@pytest.mark.parametrize(
    ("answer", "installed"),
    [
        (None, str(ROOT / "requirements.txt")),
        (" https://example.org/copy.git", "git+https://example.org/copy.git"),
        ("git+https://example.org/copy", "git+https://example.org/copy"),
        ("uploaded.whl", "uploaded.whl"),
    ],
)
def test_the_first_cell_finds_a_clone_or_else_asks(answer, installed, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path if answer else ROOT / "notebooks")
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(importlib.util, "find_spec", lambda name: name != "keras_numembed")
    monkeypatch.setattr(subprocess, "run", lambda command, check: commands.append(command[-1]))
    commands = []
    for path in NOTEBOOKS:
        exec("".join(code_cells(path)[0]["source"]), {"input": lambda prompt: answer})
    assert commands == [installed] * len(NOTEBOOKS)
