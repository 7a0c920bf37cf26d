import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from keras_numembed import compute_bin_edges

seeds = st.integers(0, 2**32 - 1)


def oracle(column, num_bins):
    quantiles = np.quantile(column.astype(float), np.linspace(0, 1, num_bins + 1))
    return np.unique(quantiles.astype(np.float32))


def columns(rng, rows):
    normal = rng.normal(size=rows)
    return np.stack([normal, np.exp(3 * normal), 10 + rng.integers(7, size=rows)], 1, dtype="f")


@given(seeds, st.integers(64, 500), st.integers(1, 64))
def test_edges_are_numpys_quantiles(seed, rows, num_bins):
    x = columns(np.random.default_rng(seed), rows)
    for edges, column in zip(compute_bin_edges(x, num_bins=num_bins), x.T, strict=True):
        np.testing.assert_allclose(edges, oracle(column, num_bins), rtol=1e-6)


@given(seeds, st.integers(1, 40))
def test_integer_weights_count_copies(seed, num_bins):
    rng = np.random.default_rng(seed)
    x, weight = columns(rng, 100), rng.integers(4, size=100)
    found = compute_bin_edges(x, num_bins=num_bins, sample_weight=weight)
    for edges, column in zip(found, x.repeat(weight, axis=0).T, strict=True):
        np.testing.assert_allclose(edges, oracle(column, num_bins), rtol=1e-6)


@pytest.mark.parametrize("weight", [1e-9, 0.1, 1 / 3, 1])
def test_equal_fractional_weights_change_nothing(weight):
    x = columns(np.random.default_rng(0), 97)
    weighted = compute_bin_edges(x, sample_weight=np.full(97, weight))
    for edges, expected in zip(weighted, compute_bin_edges(x), strict=True):
        np.testing.assert_allclose(edges, expected, rtol=1e-6)


def test_threads_keep_the_columns_in_order():
    x = np.random.default_rng(0).normal(np.arange(37), size=(12_000, 37)).astype("f")
    for edges, column in zip(compute_bin_edges(x), x.T, strict=True):
        np.testing.assert_allclose(edges, oracle(column, 48), rtol=1e-6)


def test_cap_ties_spends_the_merged_bins_on_the_tail():
    x = np.zeros((10_000, 1), "f")
    x[:100, 0] = np.random.default_rng(0).lognormal(size=100)
    np.testing.assert_array_equal(compute_bin_edges(x)[0], [0, x.max()])
    (edges,) = compute_bin_edges(x, cap_ties=True)
    assert (len(edges), edges[0], edges[-1]) == (49, 0, x.max())
    assert np.histogram(x[:100], edges)[0].max() <= 4


def test_cap_ties_leaves_a_column_without_ties_alone():
    x = columns(np.random.default_rng(0), 300)
    capped = compute_bin_edges(x, cap_ties=True)
    np.testing.assert_array_equal(capped[0], compute_bin_edges(x)[0])
    np.testing.assert_array_equal(capped[2], np.arange(10, 17))


def test_fewer_rows_than_bins_give_fewer_bins():
    np.testing.assert_array_equal(compute_bin_edges([[3], [1], [2]])[0], [1, 2, 3])


def test_tree_options_without_the_tree_get_a_warning():
    with pytest.warns(UserWarning, match="need `strategy='tree'`"):
        compute_bin_edges([[1], [2]], min_samples_leaf=8)
