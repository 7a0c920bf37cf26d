"""The recipe's blend and gate, each against an independent oracle."""

import keras
import numpy as np
import pytest

import keras_numembed as kne
from keras_numembed.data.rows import Rows
from keras_numembed.models.outputs import describe_outputs
from keras_numembed.tabular.heads.member_blend import MemberBlend
from keras_numembed.tabular.statistics.detail_gate import DetailGate
from keras_numembed.training.calibration import blend_members
from keras_numembed.training.compile_plan import CompilePlan
from tests.helpers import values


def test_the_blend_weighs_members_by_their_precision():
    rng = np.random.default_rng(0)
    y = rng.normal(size=(4000, 1))
    members = (y[:, None] + rng.normal(size=(4000, 2, 1)) * [[1], [2]]).astype("float32")
    inputs = keras.Input((2, 1))
    model = keras.Model(inputs, MemberBlend("regression")(inputs))
    blend_members(model, CompilePlan.infer(describe_outputs(model)), Rows(members, [y], [None]))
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
    gate._adapt_rows(Rows(x, (y > np.quantile(y, 0.9)) * 1 if rare_classes else y, weight), task)
    np.testing.assert_allclose(values(gate(np.ones((1, 6)))), [[1] + [0.05] * 5])


def test_dropout_can_be_kept_to_the_last_blocks():
    model = kne.build_tabm(2, num_blocks=3, block_dim=4, num_members=2, dropout_blocks=1)
    assert [layer.name for layer in model.layers if "dropout" in layer.name] == ["dropout_3"]
