import keras
import numpy as np
import pytest

import keras_numembed as kne
from tests.helpers import count_trainable, table, values

X, Y = table()
LATER = np.where(X > 1.5, np.nan, 1.2 * X)
CODES = np.random.default_rng(0).integers(4, size=(200, 1)).astype("int32")


def shake(model):
    rng = np.random.default_rng(0)
    for weight in model.trainable_weights:
        weight.assign(values(weight) + rng.normal(0, 0.05, weight.shape))


def assert_fuses(model, x, later, path):
    kne.adapt(model, x, Y)
    shake(model)
    expected = values(model(later))
    fused = kne.fuse(model)
    fused.save(path / "fused.keras")
    for other in (fused, keras.saving.load_model(path / "fused.keras")):
        np.testing.assert_allclose(values(other(later)), expected, atol=1e-5, equal_nan=False)
    shake(fused)
    np.testing.assert_array_equal(values(model(later)), expected)


@pytest.mark.parametrize(
    ("build", "kind", "options"),
    [
        (kne.build_mlp, "L", {}),
        (kne.build_resnet, "L", {}),
        (kne.build_mlp, "T-L", {"num_bins": 70, "clip": True}),
        (kne.build_mlp, "Q-L", {"residual": True}),
        (kne.build_mlp, "Q-L", {"encoding": "thermometer"}),
        (kne.build_mlp, "PL", {"sigma": 0.3}),
        (kne.build_mlp, "PL", {"lite": True}),
    ],
)
def test_a_fused_model_predicts_the_same(build, kind, options, tmp_path):
    model = build(3, cardinalities=[3], embedding=kne.NumericalEmbedding(kind, **options))
    x, later = ({"numerical": part, "categorical": CODES} for part in (X, LATER))
    assert_fuses(model, x, later, tmp_path)


def test_a_sequential_model(tmp_path):
    layers = [kne.PiecewiseLinearEncoding(5), kne.NLinear(9), keras.layers.Flatten()]
    model = keras.Sequential([keras.Input((3,)), *layers, keras.layers.Dense(2, "tanh")])
    assert_fuses(model, X, 2 * X, tmp_path)
    assert count_trainable(kne.fuse(model)) == 3 * 5 * 2 + 2


@pytest.mark.parametrize("cardinalities", [(), (3, 4)])
def test_fused_mlp_l_has_the_plain_mlps_size(cardinalities):
    def build(embedding):
        return kne.build_mlp(8, cardinalities=cardinalities, embedding=embedding)

    plain, fused = build(None), kne.fuse(build(kne.NumericalEmbedding("L", allow_missing=False)))
    assert fused.count_params() == plain.count_params()
    assert count_trainable(kne.fuse(build("L"))) == count_trainable(plain)


@pytest.mark.parametrize(
    ("build", "kind"), [(kne.build_mlp, "PLR"), (kne.build_mlp, None), (kne.build_transformer, "L")]
)
def test_nothing_to_fuse_is_refused(build, kind):
    with pytest.raises(ValueError, match="ends in a linear map"):
        kne.fuse(build(3, embedding=kind))


def test_keras_normalization_survives(tmp_path):
    model = kne.build_mlp(3, embedding="L", normalization=keras.layers.Normalization())
    assert_fuses(model, 100 + X, 100 + 2 * X, tmp_path)
