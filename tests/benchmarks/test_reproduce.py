import numpy as np
import pytest

import keras_numembed as kne
from benchmarks import paper, reproduce
from benchmarks.records import read_records
from tests.helpers import TABLES, count_trainable, needs_tables

CONFIGS = paper.read_configs()
SHAPES = {
    "california": {"num_numerical": 8},
    "house": {"num_numerical": 16},
    "gesture": {"num_numerical": 32, "task": "multiclass", "output_dim": 5},
    "churn": {"num_numerical": 10, "task": "binary", "cardinalities": [3]},
    "adult": {"num_numerical": 6, "task": "binary", "cardinalities": [9, 16, 7, 15, 6, 5, 2, 42]},
}


@pytest.mark.parametrize(("table", "model"), CONFIGS)
def test_published_parameter_counts(table, model):
    row, edges = CONFIGS[table, model], None
    if "encoding_width" in row:
        edges = [np.arange(row["encoding_width"] + 1)] * SHAPES[table]["num_numerical"]
    network = paper.build(model, row["hyperparameters"], SHAPES[table], edges)
    assert count_trainable(network) == row["trainable_parameters"]


@needs_tables
@pytest.mark.parametrize("model", ["MLP-Q", "MLP-T", "MLP-T-LR", "ResNet-T-LR"])
def test_our_bins_have_the_published_width(model):
    data, row = (
        paper.prepare(kne.datasets.load("california", TABLES), 0),
        CONFIGS["california", model],
    )
    edges = paper.find_edges(model, row["hyperparameters"], data)
    assert max(map(len, edges)) - 1 == row["encoding_width"]


def test_runs_are_stored_and_not_repeated(tmp_path, capsys, monkeypatch):
    output, configs = tmp_path / "runs.jsonl", tmp_path / "configs.jsonl"
    configs.write_text(
        '{"dataset": "synthetic", "model": "MLP-T", "mean": 0.001, "std": 0.001, '
        '"hyperparameters": {"num_bins": 4, "hidden_dims": [4], "batch_size": 2000}}\n'
    )
    command = ["--tables", "synthetic", "--models", "MLP-T", "--epochs", "1"]
    command += ["--output", str(output), "--configs", str(configs)]
    reproduce.main([*command, "--seeds", "1"])
    output.write_text(output.read_text() + '{"cut short')
    seeds = []

    def fake_run(model, options, data, seed, **overrides):
        seeds.append(seed)
        return None, data.test[1][:, None] + (-1) ** seed, 1

    monkeypatch.setattr(paper, "fit_and_predict", fake_run)
    reproduce.main([*command, "--seeds", "5"])
    records = read_records(output)
    assert seeds == [1, 2, 3, 4] and [record["seed"] for record in records] == [0, 1, 2, 3, 4]
    assert records[4]["ensemble_score"] == pytest.approx(records[0]["score"] / 5, rel=1e-4)
    assert "| synthetic | MLP-T | RMSE | 5 |" in capsys.readouterr().out
