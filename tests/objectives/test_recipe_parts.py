"""The recipe's optimizer, target encoding and blend, each against an independent oracle."""

import keras
import numpy as np
import pandas as pd
import pytest

import keras_numembed as kne
from keras_numembed.data.rows import Rows
from keras_numembed.layers.blocks.detail_gate import DetailGate
from keras_numembed.layers.blocks.member_blend import MemberBlend
from keras_numembed.training.calibration import blend_members
from keras_numembed.training.cross_fitting import CrossFitting
from keras_numembed.training.muon import orthogonalize
from keras_numembed.training.objective import Objective
from tests.helpers import values


@pytest.mark.parametrize("shape", [(20, 50), (50, 20)])
def test_muon_keeps_the_singular_vectors_and_levels_the_values(shape):
    matrix = np.random.default_rng(0).normal(size=shape).astype("float32")
    left, _, right = np.linalg.svd(matrix, full_matrices=False)
    found = left.T @ values(orthogonalize(keras.ops.convert_to_tensor(matrix))) @ right.T
    np.testing.assert_allclose(found, np.diag(np.diag(found)), atol=1e-4)
    assert np.diag(found).min() > 0.6 and np.diag(found).max() < 1.25


def test_a_training_row_never_sees_its_own_target():
    rng = np.random.default_rng(0)
    codes = rng.integers(1000, size=(3000, 1)).astype("int32")
    effect, noise = rng.normal(size=1000)[codes], rng.normal(size=(3000, 1))
    model, y = kne.build_mlp(0, cardinalities=[1000], target_encoding=True), effect + noise
    y = y.astype("float32")
    kne.adapt(model, codes, y)
    (fitting,) = CrossFitting.for_model(model, Rows(codes, y), Objective.infer(model))
    shuffled = Rows(codes, y).take(rng.permutation(3000))
    own_noise = shuffled.y - effect[pd.Index(y[:, 0]).get_indexer(shuffled.y[:, 0])]
    assert abs(np.corrcoef(fitting(shuffled)[:, 0], own_noise[:, 0])[0, 1]) < 0.06
    assert np.corrcoef(values(fitting.layer(codes))[:, 0], noise[:, 0])[0, 1] > 0.2


def test_the_blend_weighs_members_by_their_precision():
    rng = np.random.default_rng(0)
    y = rng.normal(size=(4000, 1))
    members = (y[:, None] + rng.normal(size=(4000, 2, 1)) * [[1], [2]]).astype("float32")
    inputs = keras.Input((2, 1))
    model = keras.Model(inputs, MemberBlend("regression")(inputs))
    blend_members(model, Objective.infer(model, task="regression"), Rows(members, y))
    assert values(model(np.array([[[1.0], [0.0]]]))).item() == pytest.approx(0.8, abs=0.03)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("rare_classes", [False, True])
def test_only_a_feature_with_fine_detail_keeps_its_frequencies(seed, rare_classes):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(8000, 6)).astype("float32")
    x[:, 3], x[:, 4], x[::9, 0] = rng.integers(3, size=8000), 1, np.nan
    y = 2 * np.sin(40 * np.nan_to_num(x[:, 0])) + np.abs(x[:, 1]) + x[:, 2] + (x[:, 3] == 1)
    y += rng.normal(size=8000) * np.exp(x[:, 5] / 2)
    weight = rng.uniform(0.5, 2, 8000) if seed else None
    gate, task = DetailGate(), "binary" if rare_classes else "regression"
    gate.adapt_rows(Rows(x, (y > np.quantile(y, 0.9)) * 1 if rare_classes else y, weight), task)
    np.testing.assert_allclose(values(gate(np.ones((1, 6)))), [[1] + [0.05] * 5])


def test_dropout_can_be_kept_to_the_last_blocks():
    model = kne.build_tabm(2, num_blocks=3, block_dim=4, num_members=2, dropout_blocks=1)
    assert [layer.name for layer in model.layers if "dropout" in layer.name] == ["dropout_3"]
