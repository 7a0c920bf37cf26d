"""The three backbones against `rtdl_revisiting_models`, with the weights copied across."""

import numpy as np
import pytest

import keras_numembed as kne
from tests.helpers import count_trainable, table, values

torch = pytest.importorskip("torch")
peer = pytest.importorskip("rtdl_revisiting_models")

X = table(64)[0]
CODES = np.random.default_rng(0).integers([3, 4], size=(64, 2))
INPUTS = {"numerical": X, "categorical": CODES.astype("int32")}
FLAT = torch.tensor(np.hstack([X, np.eye(3)[CODES[:, 0]], np.eye(4)[CODES[:, 1]]])).float()
COMMON = {"output_dim": 2, "cardinalities": [3, 4], "normalization": None}


def randomize(module):
    torch.manual_seed(0)
    for name, tensor in module.state_dict().items():
        if tensor.is_floating_point():
            tensor.uniform_(*((0.5, 1.5) if "running_var" in name else (-0.5, 0.5)))
    return module.eval()


def weights(*modules):
    """A module's tensors in Keras's order, with each linear kernel transposed."""
    tensors = [t for m in modules for t in m.state_dict().values() if t.is_floating_point()]
    return [tensor.numpy().T.copy() for tensor in tensors]  # JAX may share an array's memory.


def assert_agrees(model, module, expected, training=False):
    assert count_trainable(model) == sum(parameter.numel() for parameter in module.parameters())
    model.get_layer("target_scaling").adapt(np.float32([[-1, -1], [1, 1]]))
    found = values(model(INPUTS, training=training))
    np.testing.assert_allclose(found, expected.detach(), rtol=1e-5, atol=1e-5)


def test_mlp():
    module = randomize(peer.MLP(d_in=10, d_out=2, n_blocks=2, d_block=16, dropout=0.2))
    model = kne.build_mlp(3, **COMMON, embedding=None, hidden_dims=[16, 16], dropout=0.2)
    model.set_weights([*weights(module), np.zeros(2), np.ones(2)])
    assert_agrees(model, module, module(FLAT))


@pytest.mark.parametrize("training", [False, True])
def test_resnet(training):
    sizes = {"n_blocks": 2, "d_block": 8, "d_hidden": 12, "d_hidden_multiplier": None}
    module = randomize(peer.ResNet(d_in=10, d_out=2, **sizes, dropout1=0.0, dropout2=0.0))
    model = kne.build_resnet(
        3, **COMMON, embedding=None, block_dim=8, hidden_dim=12, hidden_dropout=0
    )
    model.set_weights([*weights(module), np.zeros(2), np.ones(2)])
    assert_agrees(model, module, module.train(training)(FLAT), training)
    np.testing.assert_allclose(
        values(model.get_layer("head_norm").moving_mean),
        module.output.normalization.running_mean,
        atol=1e-5,
    )


@pytest.mark.parametrize("num_blocks", [1, 3])
def test_transformer(num_blocks):
    module = peer.FTTransformer(
        n_cont_features=3,
        cat_cardinalities=[3, 4],
        d_out=2,
        n_blocks=num_blocks,
        d_block=16,
        attention_n_heads=8,
        attention_dropout=0.2,
        ffn_d_hidden=12,
        ffn_d_hidden_multiplier=None,
        ffn_dropout=0.1,
        residual_dropout=0.0,
    )
    randomize(module)
    embedding = kne.LinearEmbedding(16, name="embedding")
    model = kne.build_transformer(
        3, **COMMON, embedding=embedding, num_blocks=num_blocks, ffn_dim=12
    )
    categories = module.cat_embeddings
    copied = {
        "embedding": [array.T for array in weights(module.cont_embeddings)],
        "categories": [np.hstack(weights(categories.embeddings)).T, categories.bias.detach()],
        "class_token": weights(module.cls_embedding),
        "head_norm": weights(module.backbone.output.normalization),
        "head": weights(module.backbone.output.linear),
    }
    for number, block in enumerate(module.backbone.blocks, 1):
        attention = block["attention"]
        parts = {
            "attention": (attention.W_q, attention.W_k, attention.W_v, attention.W_out),
            "ffn_norm": (block["ffn_normalization"],),
            "ffn_hidden": (block["ffn"].linear1,),
            "ffn_output": (block["ffn"].linear2,),
        }
        if number > 1:
            parts["attention_norm"] = (block["attention_normalization"],)
        copied |= {f"block_{number}_{name}": weights(*part) for name, part in parts.items()}
    for name, arrays in copied.items():
        for weight, array in zip(model.get_layer(name).weights, arrays, strict=True):
            weight.assign(np.asarray(array).reshape(weight.shape))
    assert_agrees(model, module, module(torch.tensor(X), torch.tensor(CODES)))


@pytest.mark.parametrize("variant", ["mini", "full"])
def test_tabm(variant):
    module = pytest.importorskip("tabm").TabM.make(
        n_num_features=3,
        cat_cardinalities=[3, 4],
        d_out=2,
        n_blocks=2,
        d_block=8,
        k=5,
        arch_type="tabm-mini" if variant == "mini" else "tabm",
    )
    randomize(module).requires_grad_(False)
    model = kne.build_tabm(3, **COMMON, embedding=None, variant=variant, num_members=5, block_dim=8)
    first, second = (block[0] for block in module.backbone.blocks)
    copied = {
        "members": [module.backbone.affine.weight if variant == "mini" else first.r],
        "dense_1": [first.weight.T, first.bias, *([first.s] if variant == "full" else [])],
        "dense_2": [
            second.weight.T,
            second.bias,
            *([second.s, second.r] if variant == "full" else []),
        ],
        "head": [module.output.weight, module.output.bias],
    }
    for name, tensors in copied.items():
        model.get_layer(name).set_weights([tensor.numpy() for tensor in tensors])
    assert_agrees(model, module, module(torch.tensor(X), torch.tensor(CODES)).mean(1))
