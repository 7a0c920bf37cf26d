"""The commands that the docs give, at their smallest sizes."""

import runpy

import pytest

from benchmarks import check_device
from tests.helpers import ROOT


@pytest.mark.slow
def test_the_device_check_passes_on_the_cpu(capsys, monkeypatch):
    pytest.importorskip("rtdl_num_embeddings")
    monkeypatch.chdir(ROOT)
    assert check_device.main(["--quick"]) == 0
    output = capsys.readouterr().out
    assert output.startswith("Device: ") and "| tree bins" in output and "Passed on" in output


def test_the_device_check_fails_if_it_needs_a_gpu(capsys, monkeypatch):
    monkeypatch.setattr(check_device, "has_accelerator", lambda: False)
    assert check_device.main(["--require-gpu"]) == 1 and "no GPU" in capsys.readouterr().out


def test_the_demo_prints_its_table(tmp_path, capsys, monkeypatch):
    arguments = ["--epochs", "8", "--output", str(tmp_path / "demo.keras")]
    monkeypatch.setattr("sys.argv", ["quickstart.py", *arguments])
    runpy.run_path(str(ROOT / "examples" / "quickstart.py"), run_name="__main__")
    output = capsys.readouterr().out
    assert "demo.keras gives [" in output
    lines = output.split("Test log loss")[1].splitlines()[1:3]
    assert lines[0].split()[:4] == ["TableFeatures,", "TabM", "and", "Muon"]
    assert all(0 < float(line.split()[-1]) < 0.3 for line in lines)
