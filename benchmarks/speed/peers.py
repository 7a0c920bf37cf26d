"""The authors' modules that match our embeddings and backbones."""

from typing import Any

import rtdl_num_embeddings as embeddings
import rtdl_revisiting_models as backbones
import tabm
import torch

import keras_numembed as kne


def embedding_like(layer: kne.NumericalEmbedding) -> torch.nn.Module:
    """Returns the peer of a built and adapted layer."""
    features, width, relu = layer.num_features, layer.width, layer.kind.endswith("R")
    if layer.kind in ("L", "LR"):
        kind = embeddings.LinearReLUEmbeddings if relu else embeddings.LinearEmbeddings
        return kind(features, width)
    if layer.kind in ("PL", "PLR"):
        count = layer.stages[0].num_frequencies
        return embeddings.PeriodicEmbeddings(
            features, width, n_frequencies=count, activation=relu, lite=bool(layer.lite)
        )
    bins = [torch.from_numpy(edges) for edges in layer.get_bin_edges()]
    if layer.kind in ("Q", "T"):
        return embeddings.PiecewiseLinearEncoding(bins)
    version = "B" if layer.residual else "A"
    return embeddings.PiecewiseLinearEmbeddings(bins, width, activation=relu, version=version)


def model_like(backbone: str, layer: kne.NumericalEmbedding, options: dict[str, Any]) -> Any:
    """Returns the peer of a regression model with this embedding and these builder options."""
    embedding, features = embedding_like(layer), layer.num_features
    if backbone == "TabM":
        return tabm.TabM.make(
            n_num_features=features,
            d_out=1,
            num_embeddings=embedding,
            arch_type="tabm-mini" if options["variant"] == "mini" else "tabm",
            k=options["num_members"],
            d_block=options["block_dim"],
        )
    if backbone == "Transformer":
        model = backbones.FTTransformer(
            n_cont_features=features,
            cat_cardinalities=[],
            d_out=1,
            n_blocks=options["num_blocks"],
            d_block=layer.width,
            attention_n_heads=options["num_heads"],
            ffn_d_hidden=options["ffn_dim"],
            ffn_d_hidden_multiplier=None,
            **{name: rate for name, rate in options.items() if name.endswith("dropout")},
        )
        model.cont_embeddings = embedding
        return _NumbersOnly(model)
    ends = {"d_in": features * layer.width, "d_out": 1}
    if backbone == "MLP":
        (width,), depth = set(options["hidden_dims"]), len(options["hidden_dims"])
        model = backbones.MLP(**ends, n_blocks=depth, d_block=width, dropout=options["dropout"])
    else:
        model = backbones.ResNet(
            **ends,
            n_blocks=options["num_blocks"],
            d_block=options["block_dim"],
            d_hidden=options["hidden_dim"],
            d_hidden_multiplier=None,
            dropout1=options["hidden_dropout"],
            dropout2=options["residual_dropout"],
        )
    return torch.nn.Sequential(embedding, torch.nn.Flatten(), model)


class _NumbersOnly(torch.nn.Module):
    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.model(x, None)
