"""Monotone rules hold by construction: for any weights, and after every conversion."""

import keras
import numpy as np
import pandas as pd
import pytest

import keras_numembed as kne
from benchmarks.runtimes import FILES
from benchmarks.serving import export_table, run_files
from tests.models.test_export_with_schema import FORMATS
from tests.shop import FRAME, NEW, PRICE, QUICK, SOLD, small

RULES = {"área m2": 1, "listed on": -1}
SWEEPS = {
    "área m2": np.concatenate([[-1e6], np.linspace(0, 250, 30), [1e6]]),
    "listed on": pd.date_range("2022-06-01", "2025-06-01", periods=32),
}


def sweep(column):
    return NEW.iloc[np.arange(8).repeat(32)].assign(**{column: np.tile(SWEEPS[column], 8)})


def assert_keeps(output, sign):
    steps = np.diff(output.reshape(8, 32, -1), axis=1) * sign
    assert steps.min() >= -1e-6 * abs(output).max() and steps.max() > 0


def assert_monotone(model):
    for column, sign in RULES.items():
        for output in model.predict_quantiles(sweep(column), [0.03, 0.5, 0.91]).values():
            assert_keeps(output, sign)


@pytest.mark.parametrize("backbone", ["mlp", "tabm"])
def test_with_random_weights_and_after_saving_and_fusing(backbone, tmp_path):
    y = {"price": PRICE, "sold": SOLD}
    sizes = {"hidden_dims": [8, 8]} if backbone == "mlp" else {"num_members": 2, "block_dim": 8}
    recipe = kne.Recipe(backbone=backbone, backbone_options=sizes)
    model = recipe.build(
        kne.Schema.infer(FRAME, y), loss={"price": "quantile"}, monotonic_cst=RULES
    )
    kne.adapt(model, FRAME, y)
    for seed in range(4):
        rng = np.random.default_rng(seed)
        for weight in model.trainable_weights:
            weight.assign(rng.normal(0, 0.15, weight.shape))
        assert_monotone(model)
    kne.fuse(model).save(tmp_path / "model.keras")
    assert_monotone(keras.saving.load_model(tmp_path / "model.keras"))


def test_after_training_against_the_rules_and_in_the_exported_file(tmp_path):
    for runtime in ("tensorflow", "onnxruntime", "tf2onnx"):
        pytest.importorskip(runtime)
    y = np.sin(FRAME["área m2"].fillna(0) / 15) + FRAME["área m2"].fillna(0) / 100
    model = small(y, hidden_dims=[8], monotonic_cst=RULES)
    kne.train(model, FRAME, y, **QUICK | {"epochs": 3})
    rows = pd.concat([sweep(column) for column in RULES])
    export_table(model, rows, tmp_path / "model", FORMATS[-1:])
    run_files(tmp_path)
    exported = np.load(tmp_path / f"model{FILES[FORMATS[-1]]}.npy")
    for outputs in (model.predict(rows, verbose=0), exported):
        for output, sign in zip(np.split(outputs, 2), RULES.values(), strict=True):
            assert_keeps(output, sign)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"monotonic_cst": {"town": 1}}, "numerical columns.*'town'"),
        ({"monotonic_cst": {"area": 1}}, r"among .*\['area'\]"),
        ({"monotonic_cst": {0: 2}}, "1, -1 or 0"),
        ({"monotonic_cst": {0: 1}, "y": np.arange(512) % 3}, "classes have no order"),
        ({"monotonic_cst": {0: 1}, "embedding": {0: "PLR"}}, "'área m2'.*must keep the order"),
    ],
)
def test_what_cannot_hold_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        small(**options)
