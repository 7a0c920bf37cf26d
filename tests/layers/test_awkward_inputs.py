"""Real tables: the right answer, or an error that says what is wrong."""

import warnings

import keras
import numpy as np
import pandas as pd
import pytest

import keras_numembed as kne
from keras_numembed.tabular.features.categorical_embedding import CategoricalEmbedding
from keras_numembed.tabular.features.categorical_encoding import CategoricalEncoding
from tests.helpers import equation_1, gradients, table, values

pytestmark = pytest.mark.filterwarnings("error:Columns")
X, Y = table()
both_strategies = pytest.mark.parametrize("strategy", ["quantile", "tree"])
BARE = {
    "encoding": lambda: kne.PiecewiseLinearEncoding(6),
    "dense": lambda: kne.PiecewiseLinearEmbedding(4, num_bins=6, form="dense"),
    "lookup": lambda: kne.PiecewiseLinearEmbedding(4, num_bins=6, form="lookup"),
    "thermometer": lambda: kne.ThermometerEncoding(6),
    "one_blob": lambda: kne.OneBlobEncoding(6),
    "dice": lambda: kne.DICEEmbedding(4),
    "normalization": kne.QuantileNormalization,
}


def encoding(x, y=None, **options):
    layer = kne.PiecewiseLinearEncoding(6, **options)
    layer.adapt(x, y)
    return layer


def compiled(layer, x):
    return keras.Sequential([keras.Input(x.shape[1:]), layer]).predict_on_batch(x)


@pytest.mark.parametrize(
    "convert",
    [
        np.ndarray.tolist,
        np.float16,
        np.asfortranarray,
        lambda x: x.astype(object),
        keras.ops.convert_to_tensor,
        lambda x: keras.ops.cast(keras.ops.convert_to_tensor(x), "bfloat16"),
        lambda x: pytest.importorskip("torch").tensor(x * 1.0, requires_grad=True),
        lambda x: pd.DataFrame(x).astype({0: "Int64", 1: "Float32", 2: "boolean"}),
        lambda x: pytest.importorskip("polars").DataFrame(x).cast({"column_2": bool}),
        lambda x: x.reshape(20, 10, 3),
    ],
)
def test_every_container_gives_the_same_edges(convert):
    x = np.random.default_rng(0).integers([100, 9, 2], size=(200, 3))
    expected = kne.compute_bin_edges(x.astype("f"), num_bins=6)
    for found, wanted in zip(encoding(convert(x)).get_bin_edges(), expected, strict=True):
        np.testing.assert_array_equal(found, wanted)


def test_nullable_columns_hold_missing_values():
    frame = pd.DataFrame(
        {"a": pd.array([1, pd.NA, 3], "Int64"), "b": pd.array([True, False, pd.NA], "boolean")}
    )
    with pytest.warns(UserWarning, match=r"\['a', 'b'\] have missing"):
        assert [e.tolist() for e in encoding(frame).get_bin_edges()] == [[1, 3], [0, 1]]


@pytest.mark.parametrize("name", BARE)
@pytest.mark.parametrize("rows", [1, 200])
def test_constant_and_empty_columns_stay_constant(name, rows):
    frame = pd.DataFrame({"flat": 7.0, "empty": np.nan, "fine": X[:rows, 0]})
    layer = BARE[name]()
    with pytest.warns(UserWarning) as caught:
        layer.adapt(frame)
    (message,) = [str(w.message) for w in caught if "constant" in str(w.message)]
    assert ("['flat', 'empty', 'fine']" if rows == 1 else "['flat', 'empty']") in message
    later = X.copy()
    later[:3, :2] = [[-1e30], [np.inf], [7]]
    output = values(layer(later))[:, :2]
    assert np.isfinite(output).all()
    np.testing.assert_allclose(output, np.broadcast_to(output[0], output.shape), atol=1e-6)


@both_strategies
def test_a_rare_one_stays_distinct_from_zero(strategy):
    x = np.zeros((20_000, 1), bool)
    x[123] = True
    normalization = kne.QuantileNormalization()
    kinds = (kne.PiecewiseLinearEncoding, kne.ThermometerEncoding, kne.OneBlobEncoding)
    for layer, gap in zip(
        (normalization, *(kind(strategy=strategy) for kind in kinds)), (1, 1, 1, 0.05), strict=True
    ):
        layer.adapt(x, np.arange(20_000) % 2)
        zero, one = values(layer(np.float32([[0], [1]])))
        assert np.abs(zero - one).max() >= gap


@pytest.mark.parametrize("name", BARE)
def test_bare_layers_pass_nan_on_in_its_feature_only(name):
    x = X.copy()
    x[0, 1], x[1, 1], x[2, 1] = np.nan, np.inf, -np.inf
    layer, clean = BARE[name](), BARE[name]()
    with pytest.warns(UserWarning, match=r"Columns \[1\] have missing"):
        layer.adapt(x)
    clean.adapt(x[3:])
    np.testing.assert_array_equal(values(layer._state[0])[1], values(clean._state[0])[1])
    x[1:3, 1] = 0
    for output in (values(layer(x)), compiled(layer, x)):
        np.testing.assert_array_equal(np.isnan(output.reshape(200, 3, -1)).any(-1), np.isnan(x))


@pytest.mark.parametrize("kind", ["LR", "Q", "T-LR", "PLR", "AutoDis", "PBLD", "Fourier"])
def test_numerical_embedding_learns_missing_values(kind):
    x = X.copy()
    x[:2, 1], x[2, 1] = np.nan, np.inf
    layer = kne.NumericalEmbedding(kind)
    layer.adapt(x, Y)
    output = compiled(layer, x)
    assert np.isfinite(output).all()
    if kind != "Fourier":
        np.testing.assert_array_equal(output[:3, 1], np.tile(values(layer.missing)[1], (3, 1)))
    found = gradients(layer, x, np.ones_like(output))
    assert all(np.isfinite(gradient).all() for gradient in found)
    learned = found[1 + [w.name for w in layer.trainable_weights].index("missing")]
    assert learned[1].any() and not learned[[0, 2]].any()


def test_outliers_extrapolate_unless_clipped():
    x = np.float32([[1e20, -1e20, 0], [np.inf, -np.inf, 0]])
    for clip in (False, True):
        layer = encoding(X, clip=clip)
        expected = equation_1(x, layer.get_bin_edges(), 6, clip)
        np.testing.assert_allclose(values(layer(x)), expected, rtol=1e-5, atol=1e-5)
    named = kne.NumericalEmbedding("Q", num_bins=6, clip=True)
    named.adapt(X)
    np.testing.assert_allclose(values(named(x)), expected, atol=1e-5)


@pytest.mark.parametrize("form", ["dense", "lookup"])
def test_a_large_offset_is_exact_when_compiled(form):
    x = np.float32(1e6 + np.random.default_rng(0).uniform(0, 100, (200, 1)))
    layer = kne.PiecewiseLinearEmbedding(48, form=form)
    layer.adapt(x)
    layer.kernel.assign(np.eye(48)[None])
    layer.bias.assign(np.zeros((1, 48)))
    expected = equation_1(x, layer.get_bin_edges(), 48)
    np.testing.assert_allclose(compiled(layer, x), expected, atol=1e-5)


@pytest.mark.parametrize("scale", [1e-9, 1e9])
@both_strategies
def test_a_columns_scale_does_not_matter(scale, strategy):
    def outputs(x):
        normalization = kne.QuantileNormalization()
        normalization.adapt(x)
        return values(normalization(x)), values(encoding(x, Y, strategy=strategy)(x))

    for found, expected in zip(outputs(X * np.float32(scale)), outputs(X), strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-4)


@pytest.mark.parametrize("start", [1.7e9, 1_700_000_000, 2**60])
def test_values_that_float32_merges_get_a_warning(start):
    frame = pd.DataFrame({"fine": np.linspace(0, 1, 1000), "time": start + np.arange(1000)})
    with pytest.warns(UserWarning) as caught:
        encoding(frame)
    assert "['time'] hold values that float32" in str(caught[0].message)
    assert "Subtract an offset" in str(caught[0].message) and caught[0].filename == __file__


def test_ordinary_float64_gets_no_warning():
    rng = np.random.default_rng(0)
    sums = rng.integers(9, size=100_000) * 0.1 + rng.integers(9, size=100_000) * 0.1
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        kne.compute_bin_edges(np.stack([rng.normal(size=100_000), sums], axis=1))
    assert not caught


def test_a_sequence_may_have_one_target():
    found = encoding(X.reshape(20, 10, 3), Y[:20], strategy="tree")
    expected = encoding(X, Y[:20].repeat(10), strategy="tree")
    np.testing.assert_array_equal(values(found.edges), values(expected.edges))


@pytest.mark.parametrize(
    ("x", "y", "message"),
    [
        (X[:0], Y[:0], "at least one row"),
        (X[:, 0], Y, r"reshape\(-1, 1\)"),
        ([[1, 2, 3], [1]], Y[:2], "rows of equal length"),
        (pd.DataFrame({"a": [1], "b": [1], "city": ["3"]}), [1], "Column 'city'.*'3'"),
        (pd.DataFrame({"day": pd.to_datetime(["2020-01-01"])}), [1], "Column 'day'"),
        (X * 1j, Y, "must hold numbers"),
        (X, None, "need the target"),
    ],
)
def test_a_refused_adapt_changes_nothing(x, y, message):
    layer, fresh = encoding(X, Y, strategy="tree"), kne.PiecewiseLinearEncoding(strategy="tree")
    before = values(layer.edges)
    for candidate in (layer, fresh):
        with pytest.raises(ValueError, match=message):
            candidate.adapt(x, y)
    np.testing.assert_array_equal(values(layer.edges), before)
    assert not fresh.built and not fresh.is_adapted


@both_strategies
def test_the_callers_arrays_are_only_read(strategy):
    x, y, weight = X[:, :1].copy(), Y.astype(float), np.ones(200)
    for array in (x, y, weight):
        array.setflags(write=False)
    for options in ({}, {"sample_weight": weight}, {"max_samples": 50}):
        edges = kne.compute_bin_edges(x, y, strategy=strategy, **options)
        assert (edges[0][0], edges[0][-1]) == (x.min(), x.max())


@pytest.mark.parametrize("method", ["predict", "fit", "evaluate"])
def test_use_before_adapt_is_refused_and_does_no_harm(method):
    layer = kne.NumericalEmbedding("Q-L", num_bins=4)
    model = keras.Sequential([keras.Input((3,)), layer, keras.layers.Flatten()])
    model.add(keras.layers.Dense(1))
    model.compile("sgd", "mse")
    arguments = (X[:8],) if method == "predict" else (X[:8], Y[:8])
    for _ in range(2):
        # Keras 3.10 on JAX wraps the error in a `RuntimeError` of its own.
        with pytest.raises((ValueError, RuntimeError), match="Call `adapt` first"):
            getattr(model, method)(*arguments, verbose=0)
    layer.adapt(X)
    result = getattr(model, method)(*arguments, verbose=0)
    assert np.isfinite(result.history["loss"] if method == "fit" else result).all()


def test_a_code_out_of_range_is_no_category():
    codes = np.int32([[1, 2], [2, -1], [-5, 3]])
    one_hot = values(CategoricalEncoding([2, 3])(codes))
    assert one_hot.tolist() == [[0, 1, 0, 0, 1], [0] * 5, [0] * 5]
    layer = CategoricalEmbedding([2, 3], embedding_dim=4)
    tokens = compiled(layer, codes)
    vectors, bias = layer.get_weights()
    np.testing.assert_allclose(tokens, [vectors[[1, 4]] + bias, bias, bias], atol=1e-6)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: kne.PiecewiseLinearEncoding(10**6), "`num_bins`.*65,536"),
        (lambda: kne.PiecewiseLinearEncoding(2.5), "`num_bins` must be an integer"),
        (lambda: kne.PiecewiseLinearEncoding(2, bin_edges=[[0, 1]]), "not both"),
        (lambda: kne.PiecewiseLinearEncoding(bin_edges=[[0, 1], [2, 1]]), r"bin_edges\[1\]"),
        (lambda: kne.PiecewiseLinearEncoding(bin_edges=[[1e9, 1e9 + 1]]), "in float32"),
        (lambda: kne.PiecewiseLinearEncoding(bin_edges=[[0, np.inf]]), "finite"),
        (lambda: kne.PiecewiseLinearEncoding(bin_edges=[0, 1]), "one feature's edges"),
        (lambda: kne.PiecewiseLinearEncoding(bin_edges=[[0, 1]])(X), "1 features.*3 features"),
        (lambda: kne.PiecewiseLinearEncoding(bin_edges=[[0, 1]]).adapt(X), "cannot change"),
        (lambda: kne.PiecewiseLinearEncoding().get_bin_edges(), "Call `adapt`"),
        (lambda: kne.Periodic(10**6), "`num_frequencies`"),
        (lambda: kne.Periodic(sigma=np.nan), "`sigma`"),
        (lambda: kne.NLinear(4)(X), "features, width"),
        (lambda: kne.TargetScaling().adapt([1, np.nan]), "no missing"),
        (lambda: kne.NumericalEmbedding("plr"), "`kind` must be one of"),
        (lambda: kne.NumericalEmbedding("PLR", num_bins=8), r"Received: \['num_bins'\]"),
        (lambda: kne.NumericalEmbedding("Q", embedding_dim=8), r"Received: \['embedding_dim'\]"),
        (lambda: kne.NumericalEmbedding("Q-L", min_samples_leaf=8), "Received.*min_samples_leaf"),
        (lambda: kne.NumericalEmbedding("P", encoding="one-blob"), "Received.*encoding"),
        (lambda: kne.NumericalEmbedding("Q", encoding="thermometer", clip=True), "Received.*clip"),
    ],
)
def test_bad_arguments(make, message):
    with pytest.raises(ValueError, match=message):
        make()
