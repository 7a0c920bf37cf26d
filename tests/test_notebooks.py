"""Each notebook is stored with its outputs, and runs offline in quick mode."""

import pytest

from tests.helpers import ROOT

nbclient = pytest.importorskip("nbclient")
nbformat = pytest.importorskip("nbformat")
every_notebook = pytest.mark.parametrize(
    "path", sorted((ROOT / "notebooks").glob("*.ipynb")), ids=lambda path: path.stem
)


def outputs(notebook):
    return [output for cell in notebook.cells for output in cell.get("outputs", ())]


def count_pictures(notebook):
    return sum("image/png" in output.get("data", {}) for output in outputs(notebook))


@every_notebook
def test_it_runs_and_draws_the_stored_pictures(path, tmp_path, monkeypatch):
    notebook = nbformat.read(path, 4)
    counts = [cell.execution_count for cell in notebook.cells if cell.cell_type == "code"]
    assert counts == list(range(1, len(counts) + 1))
    stored = count_pictures(notebook)
    monkeypatch.delenv("MPLBACKEND")
    for name, value in {"KERAS_NUMEMBED_QUICK": 1, "PIP_NO_INDEX": 1, "PYTHONPATH": ROOT}.items():
        monkeypatch.setenv(name, str(value))
    nbclient.execute(notebook, cwd=str(tmp_path), timeout=600)
    assert count_pictures(notebook) == stored > 0
    assert any("Device: " in output.get("text", "") for output in outputs(notebook))
