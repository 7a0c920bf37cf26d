"""Each exported file is run by its own runtime, in a process without this package."""

import keras
import numpy as np
import pytest

import keras_numembed as kne
from benchmarks.runtimes import FILES
from benchmarks.serving import export, run_files
from tests.helpers import table

pytestmark = pytest.mark.tensorflow

BACKEND = keras.backend.backend()
FORMATS = {"tensorflow": list(FILES), "jax": ["tf_saved_model"], "torch": ["onnx"]}[BACKEND]


def every_embedding():
    inputs = keras.Input((3,), name="numerical")
    kinds = [{"kind": kind} for kind in ("LRLR", "Q", "AutoDis", "DICE", "Fourier", "PBLD")]
    kinds += [{"kind": "T", "encoding": "thermometer"}, {"kind": "PL", "lite": True}]
    parts = [keras.layers.Flatten()(kne.NumericalEmbedding(**kind)(inputs)) for kind in kinds]
    return keras.Model(inputs, keras.layers.concatenate(parts), name="embeddings")


def test_every_builder_with_missing_values_and_unknown_categories(tmp_path):
    for runtime in ("tensorflow", "onnxruntime", "tf2onnx", "ai_edge_litert"):
        pytest.importorskip(runtime)
    x, y = table(64)
    x[::5, 0], x[1, 1] = np.nan, np.inf
    codes = np.random.default_rng(0).integers(-1, 4, (64, 2), dtype="int32")
    both, common = {"numerical": x, "categorical": codes}, {"cardinalities": [3, 2]}
    lookup = kne.NumericalEmbedding("T-LR", num_bins=64, embedding_dim=4)
    residual = kne.NumericalEmbedding("Q-L", residual=True)
    cases = [
        (kne.build_mlp(3, **common, embedding=lookup, hidden_dims=[8]), both),
        (kne.build_resnet(3, task="binary", normalization="standard", num_blocks=1), x),
        (kne.build_tabm(3, **common, embedding=residual, variant="full", block_dim=8), both),
        (every_embedding(), x),
    ]
    if BACKEND != "torch":  # There, Keras's own `LayerNormalization` does not export.
        cases.append((kne.build_transformer(3, **common, embedding_dim=16, num_blocks=2), both))
    expected = {}
    for model, inputs in cases:
        finite = keras.tree.map_structure(lambda part: np.nan_to_num(part, posinf=0), inputs)
        kne.adapt(model, finite, y > 0 if model.name == "resnet" else y)
        expected[model.name] = export(model, inputs, tmp_path, FORMATS)
    run_files(tmp_path)
    for name, outputs in expected.items():
        for kind in FORMATS:
            found = np.load(tmp_path / f"{name}{FILES[kind]}.npy")
            np.testing.assert_allclose(
                found, outputs, atol=1e-4, equal_nan=False, err_msg=f"{name} as {kind}"
            )
