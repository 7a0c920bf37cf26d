"""Each layer against its formula, written out in float64."""

import keras
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import special, stats

import keras_numembed as kne
from keras_numembed.layers.kinds import KINDS
from tests.helpers import count_trainable, equation_1, gradients, table, values
from tests.layers.cases import EDGES

pytestmark = pytest.mark.every_backend

X, Y = table()


def close(found, expected, tolerance=1e-5):
    np.testing.assert_allclose(values(found), expected, rtol=tolerance, atol=tolerance)


@settings(max_examples=60)
@given(
    seed=st.integers(0, 2**32 - 1),
    exponent=st.sampled_from([-30, -9, -3, 0, 3, 9, 30]),
    offset=st.sampled_from([0, 1e2, 1e4, -1e6]),
    clip=st.booleans(),
)
def test_encoding_follows_equation_1(seed, exponent, offset, clip):
    rng = np.random.default_rng(seed)
    x = np.float32((rng.normal(size=(200, 3)) + offset) * 10.0**exponent)
    x[:, 2] = x[rng.integers(3, size=200), 2]
    x[:2, 2] = x[:, 0].min(), x[:, 0].max()
    layer = kne.PiecewiseLinearEncoding(12, clip=clip)
    layer.adapt(x[:100])
    edges = layer.get_bin_edges()
    assert all((np.diff(column.astype(float)) > 0).all() for column in edges)
    x[-1] = [column[len(column) // 2] for column in edges]
    close(layer(x), equation_1(x, edges, 12, clip))


def test_encoding_spans_all_of_float32():
    edges = [np.float32([-3e38, 3e38]), np.float32([-3e38, 1e38, 3e38])]
    x = np.float32([[-3e38] * 2, [0, 0], [2e38] * 2, [3e38] * 2])
    close(kne.PiecewiseLinearEncoding(bin_edges=edges)(x), equation_1(x, edges, 2))


@pytest.mark.parametrize(("num_bins", "clip"), [(1, False), (7, True), (33, False)])
def test_both_forms_equal_the_encoding_then_nlinear(num_bins, clip):
    x = X.copy()
    x[:, 1], x[:, 2] = x[:, 1].round(), 5
    with pytest.warns(UserWarning, match="constant"):
        edges = kne.compute_bin_edges(x, num_bins=num_bins)
    encoding = kne.PiecewiseLinearEncoding(bin_edges=edges, clip=clip)
    reference = keras.Sequential([keras.Input((3,)), encoding, kne.NLinear(4)])
    later = 2 * table(seed=1)[0]
    cotangent = np.random.default_rng(0).normal(size=(200, 3, 4)).astype("f")
    expected = gradients(reference, later, cotangent)
    for form in ("dense", "lookup"):
        layer = kne.PiecewiseLinearEmbedding(4, bin_edges=edges, clip=clip, form=form)
        layer.build(x.shape)
        layer.kernel.assign(reference.layers[1].kernel)
        layer.bias.assign(reference.layers[1].bias)
        close(layer(x), values(reference(x)))
        close(layer(later), values(reference(later)))
        for found, wanted in zip(gradients(layer, later, cotangent), expected, strict=True):
            close(found, wanted, 1e-4)


def test_the_form_is_chosen_by_shape():
    assert kne.PiecewiseLinearEmbedding(32, num_bins=256)._uses_lookup
    assert not kne.PiecewiseLinearEmbedding(16, num_bins=16)._uses_lookup


def test_thermometer():
    x = np.float32([[-9, -9, 0], [0, 0, 1], [0.5, 1, 0], [1, 9, 0], [9, 0, 0]])
    found = values(kne.ThermometerEncoding(bin_edges=EDGES)(x))
    assert found[:, 0].tolist() == [[1, 0, 0], [1, 1, 0], [1, 1, 0], [1, 1, 1], [1, 1, 1]]
    assert (found[:, 1] == [1, 0, 0]).all() and not found[:, 2].any()


def test_one_blob():
    expected = np.zeros((200, 3, 3))
    for feature, edges in enumerate(EDGES[:2]):
        count = len(edges) - 1
        cumulative = stats.norm.cdf(edges, X[:, [feature]], count**-0.7)
        expected[:, feature, :count] = np.diff(cumulative)
    close(kne.OneBlobEncoding(bin_edges=EDGES, gamma=0.7)(X), expected)


def test_autodis():
    layer = kne.AutoDisEmbedding(4, num_meta_embeddings=5, temperature=0.3)
    found = layer(X)
    slope, score_kernel, kernel = layer.get_weights()
    hidden = X[..., None] * slope
    scores = np.einsum("bfi,fio->bfo", np.maximum(hidden, 0.01 * hidden), score_kernel)
    close(found, np.einsum("bfi,fio->bfo", special.softmax(scores / 0.3, axis=-1), kernel))
    assert 0.01 <= kernel.min() < kernel.max() <= 1


def test_dice():
    layer = kne.DICEEmbedding(4)
    layer.adapt(X[:50])
    rotation = values(layer.rotation)
    angle = np.pi * np.clip((X - X[:50].min(0)) / np.ptp(X[:50], axis=0), 0, 1).astype(float)
    point = [np.cos(angle) * np.sin(angle) ** j for j in range(3)] + [np.sin(angle) ** 3]
    close(layer(X), np.einsum("ibf,fio->bfo", point, rotation))
    close(rotation @ rotation.transpose(0, 2, 1), np.tile(np.eye(4), (3, 1, 1)))
    assert not np.allclose(rotation[0], rotation[1]) and not layer.trainable_weights


def test_fourier():
    layer = kne.FourierFeatures(5, frequency_std=0.2)
    found = layer(X)
    angles = 2 * np.pi * X @ values(layer.frequencies)
    close(found, np.hstack([np.cos(angles), np.sin(angles)]))
    assert not layer.trainable_weights


def test_pbld():
    layer = kne.NumericalEmbedding("PBLD", allow_missing=False)
    found = layer(X)
    frequencies, phases, kernel, bias = layer.get_weights()
    waves = np.cos(2 * np.pi * X[..., None] * frequencies + phases)
    close(found, np.dstack([np.einsum("bfi,fio->bfo", waves, kernel) + bias, X]))
    assert kernel.shape == (3, 16, 3)


def test_quantile_normalization_gives_the_normal_score_of_the_middle_rank():
    rng = np.random.default_rng(0)
    x = np.stack([rng.lognormal(size=6000), rng.integers(4, size=6000)], axis=1, dtype="f")
    layer = kne.QuantileNormalization()
    layer.adapt(x)
    found, expected = values(layer(x)), stats.norm.ppf((stats.rankdata(x, axis=0) - 0.5) / 6000)
    close(found[:, 1], expected[:, 1])
    body = np.abs(expected[:, 0]) < 2
    close(found[body, 0], expected[body, 0], 0.02)
    close(layer(np.float32([[-np.inf, -5], [np.inf, 1e30]])), [expected.min(0), expected.max(0)])


def test_target_scaling_uses_weighted_moments():
    layer = kne.TargetScaling()
    layer.adapt([1.0, 5.0, 99.0], sample_weight=[3, 1, 0])
    close(layer(np.float32([[0], [1]])), [[2], [2 + 3**0.5]])


def test_periodic_follows_equation_2_over_many_turns():
    x = np.arange(-2048, 2049, dtype=np.float32)[:, None] / 1024  # Has every quarter turn.
    frequencies = np.float32([[0.01, 1, -3]])
    layer = kne.Periodic(3)
    layer.build(x.shape)
    layer.set_weights([frequencies])
    speed = 2 * np.pi * frequencies.astype(float)
    sine, cosine = np.sin(x[..., None] * speed), np.cos(x[..., None] * speed)
    close(layer(x), np.concatenate([sine, cosine], axis=-1))
    cotangent = np.float32([1, 1, 1, 2, 2, 2]) / 100
    close(gradients(layer, x, cotangent)[0], (speed * (cosine - 2 * sine)).sum(axis=-1) / 100)


def test_initial_weights_have_the_papers_scales():
    def spread(layer, shape):
        layer.build(shape)
        return [weight.std() for weight in layer.get_weights()]

    uniform = 3**-0.5
    np.testing.assert_allclose(spread(kne.Periodic(sigma=0.3), (1, 64)), 0.3, rtol=0.05)
    np.testing.assert_allclose(spread(kne.LinearEmbedding(49), (1, 64)), uniform / 7, rtol=0.05)
    np.testing.assert_allclose(spread(kne.NLinear(50), (1, 64, 16)), uniform / 4, rtol=0.05)
    glorot = kne.NLinear(48, kernel_initializer="glorot_uniform", use_bias=False)
    np.testing.assert_allclose(spread(glorot, (1, 8, 16)), (2 / 64) ** 0.5, rtol=0.05)
    assert not np.allclose(*values(glorot.kernel)[:2])


def test_nlinear_constrains_each_features_kernel_as_dense_would():
    layer = kne.NLinear(4, kernel_constraint="unit_norm")
    layer.build((None, 3, 5))
    close(np.linalg.norm(values(layer.kernel.constraint(layer.kernel)), axis=1), np.ones((3, 4)))


@pytest.mark.parametrize("kind", [name for name, (head, _) in KINDS.items() if len(head) < 2])
def test_a_name_reads_left_to_right(kind):
    options = {"embedding_dim": 4} if "L" in kind else {}
    options |= {"num_bins": 5} if kind[0] in "QT" else {}
    options |= {"num_frequencies": 3, "sigma": 0.5} if kind[0] == "P" else {}
    layer = kne.NumericalEmbedding(kind, allow_missing=False, **options)
    layer.adapt(X, Y)
    weights = [values(weight) for weight in layer.trainable_weights]
    x = X[..., None]
    for letter in kind.replace("-", ""):
        if letter in "QT":
            strategy = "quantile" if letter == "Q" else "tree"
            x = equation_1(X, kne.compute_bin_edges(X, Y, num_bins=5, strategy=strategy), 5)
        elif letter == "P":
            angles = 2 * np.pi * x * weights.pop(0)
            x = np.dstack([np.sin(angles), np.cos(angles)])
        elif letter == "L":
            x = np.einsum("bfi,fio->bfo", x, weights.pop(0).reshape(3, -1, 4)) + weights.pop(0)
        else:
            x = np.maximum(x, 0)
    assert not weights
    close(layer(X), x)


def test_missing_values_cost_one_vector_a_feature():
    layers = [kne.NumericalEmbedding("PLR", allow_missing=allow) for allow in (True, False)]
    for layer in layers:
        layer.build((None, 5))
    assert count_trainable(layers[0]) - count_trainable(layers[1]) == 5 * 24
