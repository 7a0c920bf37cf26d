import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from keras_numembed import compute_bin_edges
from tests.helpers import table


def oracle(x, y, task, num_bins, weight=None, **options):
    if task == "regression":
        y = y / np.sqrt(np.cov(y, aweights=weight, bias=True))
    kind = DecisionTreeRegressor if task == "regression" else DecisionTreeClassifier
    tree = kind(max_leaf_nodes=num_bins, **options).fit(x, y, sample_weight=weight).tree_
    return np.unique(np.float32([x.min(), *tree.threshold[tree.children_left >= 0], x.max()]))


def tree_edges(x, y, **options):
    return compute_bin_edges(x, y, strategy="tree", **options)[0]


@given(
    seed=st.integers(0, 2**32 - 1),
    task=st.sampled_from(["regression", "binary", "multiclass"]),
    num_bins=st.integers(2, 24),
    min_samples_leaf=st.integers(1, 30),
    min_impurity_decrease=st.sampled_from([0, 1e-4, 3e-3]),
    decimals=st.sampled_from([1, 4]),
    is_weighted=st.booleans(),
)
def test_edges_are_scikit_learns_thresholds(seed, task, num_bins, decimals, is_weighted, **options):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(400, 1)).round(decimals).astype("f")
    y = np.sin(3 * x[:, 0]) + rng.normal(size=400)
    y = {"regression": y, "binary": y > 0, "multiclass": np.digitize(y, [-1, 0, 1])}[task]
    # Without weights, splits of classes often tie, and either choice is right.
    weight = rng.uniform(0.1, 3, 400) if is_weighted or task != "regression" else None
    found = tree_edges(x, y, task=task, num_bins=num_bins, sample_weight=weight, **options)
    np.testing.assert_allclose(found, oracle(x, y, task, num_bins, weight, **options), atol=1e-6)


@pytest.mark.parametrize("task", ["regression", "binary"])
def test_a_long_column_matches_too(task):
    rng = np.random.default_rng(0)
    x = rng.permutation(80_000).astype("f")[:, None]
    y = np.sin(x[:, 0] / 9000) + rng.normal(size=len(x))
    y = y if task == "regression" else y > 0
    np.testing.assert_array_equal(tree_edges(x, y, num_bins=12), oracle(x, y, task, 12))


def test_every_form_of_the_same_labels_gives_the_same_edges():
    x, y = table()
    codes = np.digitize(y, [0, 1])
    expected = tree_edges(x, codes)
    text = np.array(["a", "b", "c"])[codes]
    for labels in (text, text.astype(object), 7 * codes - 3, np.eye(3)[codes], codes[:, None]):
        np.testing.assert_array_equal(tree_edges(x, labels), expected)


@pytest.mark.parametrize(("distinct", "task"), [(32, "multiclass"), (33, "regression")])
def test_integers_are_classes_up_to_32_values(distinct, task):
    x, _ = table()
    y = np.arange(len(x)) % distinct
    np.testing.assert_array_equal(tree_edges(x, y), tree_edges(x, y, task=task))
    other = "regression" if task == "multiclass" else "multiclass"
    assert not np.array_equal(tree_edges(x, y), tree_edges(x, y, task=other))


def test_the_targets_unit_does_not_matter():
    x, y = table()
    expected = tree_edges(x, y, min_impurity_decrease=1e-3)
    for scaled in (y * 1e-9, y.astype(float) * 1e9 + 1e12):
        np.testing.assert_array_equal(tree_edges(x, scaled, min_impurity_decrease=1e-3), expected)


def test_pure_nodes_are_not_split():
    x = np.arange(100.0)[:, None]
    np.testing.assert_array_equal(tree_edges(x, np.full(100, 0.1)), [0, 99])
    np.testing.assert_array_equal(tree_edges(x, np.where(x[:, 0] < 30, 0.1, 0.7)), [0, 29.5, 99])


@pytest.mark.parametrize(
    ("y", "options", "message"),
    [
        (None, {}, "need the target"),
        ([0.0, np.nan, 1.0], {}, "`y` must have no missing.*row 1"),
        (["a", None, "b"], {}, "`y` must have no missing"),
        ([0, 1], {}, r"each of the 3 rows.*\(2,\)"),
        (["a", "b", "c"], {"task": "regression"}, "must hold numbers"),
        ([0, 1, 2], {"task": "binary"}, "at most 2 classes"),
        ([0, 1, 0], {"task": "ranking"}, "`task` must be one of"),
        ([0, 1, 0], {"sample_weight": [1, -1, 1]}, "not negative"),
        ([0, 1, 0], {"sample_weight": [1, np.nan, 1]}, "finite"),
        ([0, 1, 0], {"sample_weight": [0, 0, 0]}, "all weights are zero"),
        ([0, 1, 0], {"sample_weight": [1, 1]}, "`sample_weight` must have one entry"),
        ([0, 1, 0], {"min_samples_leaf": 0}, "`min_samples_leaf`"),
        ([0, 1, 0], {"num_bins": 1_000_000}, "`num_bins` must be an integer from 1 to 65,536"),
    ],
)
def test_refusals(y, options, message):
    with pytest.raises(ValueError, match=message):
        tree_edges([[0], [1], [2]], y, **options)
