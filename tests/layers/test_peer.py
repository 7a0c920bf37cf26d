"""Outputs and gradients against the authors' package, with the weights copied across."""

import numpy as np
import pytest

import keras_numembed as kne
from tests.helpers import gradients, table, values

torch = pytest.importorskip("torch")
peer = pytest.importorskip("rtdl_num_embeddings")
pytestmark = pytest.mark.filterwarnings("ignore:.*just two bin edges")

X = table()[0]
LATER = 1.5 * table(seed=1)[0]
EDGES = kne.compute_bin_edges(X, num_bins=6)
BINS = [torch.tensor(edges) for edges in EDGES]


def same(array):
    return array


def sines_first(kernel):
    return np.roll(kernel, kernel.shape[-2] // 2, axis=-2)


def compare(layer, module, conversions):
    """`conversions` maps the peer's parameter names, in our order, to a change of layout."""
    parameters = dict(module.named_parameters())
    assert set(parameters) == set(conversions)
    layer.build(X.shape)
    for weight, (name, convert) in zip(layer.trainable_weights, conversions.items(), strict=True):
        torch.nn.init.normal_(parameters[name], std=0.3)
        weight.assign(convert(parameters[name].detach().numpy().copy()))
    x = torch.tensor(LATER, requires_grad=True)
    output = module(x)
    cotangent = torch.randn(output.shape)
    (output * cotangent).sum().backward()
    np.testing.assert_allclose(values(layer(LATER)), output.detach(), rtol=1e-5, atol=1e-5)
    expected = [convert(parameters[name].grad.numpy()) for name, convert in conversions.items()]
    found = gradients(layer, LATER, cotangent.numpy())
    for ours, theirs in zip(found, [x.grad, *expected], strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-4, atol=1e-4)


@pytest.fixture(autouse=True)
def seed_torch():
    torch.manual_seed(0)


def embedding(kind, **options):
    return kne.NumericalEmbedding(kind, embedding_dim=4, allow_missing=False, **options)


def test_linear():
    compare(kne.LinearEmbedding(4), peer.LinearEmbeddings(3, 4), {"weight": same, "bias": same})
    names = dict.fromkeys(["linear.weight", "linear.bias"], same)
    compare(embedding("LR"), peer.LinearReLUEmbeddings(3, 4), names)


@pytest.mark.parametrize(("kind", "lite"), [("PL", False), ("PLR", False), ("PLR", True)])
def test_periodic(kind, lite):
    compare(
        embedding(kind, num_frequencies=5, lite=lite),
        peer.PeriodicEmbeddings(3, 4, n_frequencies=5, activation=kind == "PLR", lite=lite),
        {
            "periodic.weight": same,
            "linear.weight": lambda kernel: sines_first(kernel.T if lite else kernel),
            "linear.bias": same,
        },
    )


@pytest.mark.parametrize("form", ["dense", "lookup"])
def test_piecewise_linear(form):
    compare(
        embedding("Q-LR", bin_edges=EDGES, form=form),
        peer.PiecewiseLinearEmbeddings(BINS, 4, activation=True, version="A"),
        {"linear.weight": same, "linear.bias": same},
    )
    compare(
        embedding("Q-L", bin_edges=EDGES, form=form, residual=True),
        peer.PiecewiseLinearEmbeddings(BINS, 4, activation=False, version="B"),
        {"linear.weight": same, "linear0.bias": same, "linear0.weight": same},
    )


def test_encoding_with_unequal_bin_counts():
    edges = [EDGES[0], EDGES[1][::2], EDGES[2][::6]]
    ours = values(kne.PiecewiseLinearEncoding(bin_edges=edges)(LATER))
    real = np.arange(6) < np.array([[6], [3], [1]])
    theirs = peer.PiecewiseLinearEncoding([torch.tensor(e) for e in edges])(torch.tensor(LATER))
    np.testing.assert_allclose(ours[:, real], theirs, rtol=1e-5, atol=1e-5)
    assert not ours[:, ~real].any()
