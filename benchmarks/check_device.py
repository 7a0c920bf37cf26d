"""Checks a machine: the layers against their CPU values, the benchmarks, a search and a pack.

    python -m benchmarks.check_device [--quick] [--require-gpu]

It uses the accelerator that Keras finds, or else the CPU, and says which. `make check-device`
requires a GPU.
"""

import argparse
import importlib.util
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import keras
import keras_tuner
import numpy as np

import keras_numembed as kne
from benchmarks.records import environment
from keras_numembed.training.devices import device_name, has_accelerator

# Relative to each output's largest value. A GPU's matrix products keep 10 bits (TF32) by default.
TOLERANCE = 5e-3
EMBEDDINGS = {
    "LRLR": {"kind": "LRLR"},
    "PLR": {"kind": "PLR", "sigma": 1.0},
    "Q-LR_dense": {"kind": "Q-LR", "form": "dense"},
    "T-LR_lookup": {"kind": "T-LR", "form": "lookup", "residual": True},
    "thermometer": {"kind": "Q", "encoding": "thermometer"},
    "one-blob": {"kind": "Q", "encoding": "one-blob"},
    **{kind: {"kind": kind} for kind in ("AutoDis", "DICE", "Fourier", "PBLD")},
}


def predict_and_step(folder: Path) -> dict[str, np.ndarray]:
    """Returns the saved model's outputs, and the change that one step makes to each weight."""
    model, x = keras.saving.load_model(folder / "model.keras"), np.load(folder / "x.npy")
    results = model.predict_on_batch(x)
    before = [keras.ops.convert_to_numpy(weight).copy() for weight in model.trainable_weights]
    model.compile(keras.optimizers.SGD(100.0), dict.fromkeys(results, "mse"))
    model.train_on_batch(x, {name: np.ones_like(output) for name, output in results.items()})
    for old, weight in zip(before, model.trainable_weights, strict=True):
        results[f"gradient of {weight.path}"] = keras.ops.convert_to_numpy(weight) - old
    return results


def check_layers(folder: Path) -> bool:
    """Compares every embedding's outputs and gradients with those of a CPU-only process."""
    x, y = (part[:2000].copy() for part in kne.datasets.load("synthetic").train)
    x[::7, 0] = np.nan
    inputs = keras.Input((x.shape[1],))
    normalized = kne.QuantileNormalization()(inputs)
    layers = {name: kne.NumericalEmbedding(**EMBEDDINGS[name], name=name) for name in EMBEDDINGS}
    model = keras.Model(inputs, {name: layer(normalized) for name, layer in layers.items()})
    kne.adapt(model, x, y)
    model.save(folder / "model.keras")
    np.save(folder / "x.npy", x)
    cpu_only = {"CUDA_VISIBLE_DEVICES": "", "JAX_PLATFORMS": "cpu", "KERAS_TORCH_DEVICE": "cpu"}
    command = [sys.executable, "-m", "benchmarks.check_device", "--reference", str(folder)]
    subprocess.run(command, env=os.environ | cpu_only, check=True)
    expected = np.load(folder / "cpu.npz")
    errors = {
        name: np.abs(found - expected[f"arr_{i}"]).max() / (np.abs(expected[f"arr_{i}"]).max() or 1)
        for i, (name, found) in enumerate(predict_and_step(folder).items())
    }
    failed = {name: error for name, error in errors.items() if not error <= TOLERANCE}
    print(f"Layers: {len(errors)} outputs and gradients, largest error {max(errors.values()):.1e}")
    for name, error in failed.items():
        print(f"  {name} differs from the CPU's by {error:.1e}")
    return not failed


def check_search(folder: Path, trials: int, epochs: int) -> bool:
    """Runs a short search, and tells whether every trial finished."""
    data, start = kne.datasets.load("synthetic"), time.perf_counter()
    hypermodel = kne.tuning.NumEmbedHyperModel(8, embedding=["PLR", "Q-LR", "T-LR"])
    tuner = kne.tuning.TPETuner(hypermodel, max_trials=trials, seed=0, directory=folder)
    tuner.search(*data.train, validation_data=data.val, epochs=epochs, verbose=0)
    table, seconds = kne.tuning.results_table(tuner), time.perf_counter() - start
    print(f"Search: {trials} trials in {seconds:.0f} s, validation RMSE {table.val_rmse[0]:.4f}")
    return set(table.status) == {"COMPLETED"}


def time_a_pack(folder: Path, quick: bool) -> bool:
    """Times one pack against trials that run one at a time, and tells whether all finished."""
    data = kne.datasets.load("synthetic")
    hypermodel = kne.tuning.NumEmbedHyperModel(kne.Schema.infer(*data.train), space="pack")
    options = {"validation_data": data.val, "verbose": 0, "max_steps": 2 if quick else None}
    sizes = (2, 1) if quick else (64 if has_accelerator() else 16, 3)
    tuners = {"in a pack": kne.tuning.RandomSearch, "one at a time": keras_tuner.RandomSearch}
    statuses = set()
    for (name, kind), trials in zip(tuners.items(), sizes, strict=True):
        tuner = kind(hypermodel, hypermodel.objective, trials, seed=1, directory=folder / name)
        start = time.perf_counter()
        tuner.search(*data.train, **options)
        print(f"Pack: {trials} trials {name}, {(time.perf_counter() - start) / trials:.1f} s each")
        statuses |= set(kne.tuning.results_table(tuner).status)
    return statuses == {"COMPLETED"}


def main(argv: list[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="tiny sizes, to see that it runs")
    parser.add_argument("--require-gpu", action="store_true", help="fail if there is only a CPU")
    parser.add_argument("--reference", type=Path, help=argparse.SUPPRESS)
    arguments = parser.parse_args(argv)
    if arguments.reference:
        np.savez(arguments.reference / "cpu.npz", *predict_and_step(arguments.reference).values())
        return 0

    print(f"Device: {device_name()} {environment()}", flush=True)
    if arguments.require_gpu and not has_accelerator():
        print("FAILED: Keras found no GPU. docs/installing.md has the line that adds CUDA.")
        return 1
    keras.utils.set_random_seed(0)
    with tempfile.TemporaryDirectory() as directory:
        passed = check_layers(Path(directory))
        if importlib.util.find_spec("rtdl_num_embeddings"):
            from benchmarks.speed import __main__ as speed

            speed.main(["--only", "bins", "layer", "grid", *["--quick"] * arguments.quick])
        else:
            print('Benchmarks: skipped. They need `pip install ".[benchmarks]"`.')
        passed &= check_search(Path(directory), *((1, 1) if arguments.quick else (4, 10)))
        passed &= time_a_pack(Path(directory), arguments.quick)
    print(f"{'Passed' if passed else 'FAILED'} on {device_name()}")
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
