"""Every layer, with each of its arguments changed from the default."""

import keras_numembed as kne
from keras_numembed.layers.pbld_embedding import PBLDEmbedding
from keras_numembed.tabular.features.standardization import Standardization

EDGES = [[-2.0, 0.0, 1.0, 2.5], [-1.0, 1.0], [0.5]]
TREE = {"min_samples_leaf": 3, "min_impurity_decrease": 1e-4, "task": "regression"}
BINS = {"num_bins": 6, "strategy": "tree", "cap_ties": True, "max_samples": 150, **TREE}
NLINEAR = {
    "units": 4,
    "activation": "tanh",
    "use_bias": False,
    "kernel_initializer": "he_normal",
    "bias_initializer": "ones",
    "kernel_regularizer": "l2",
    "bias_regularizer": "l1",
    "activity_regularizer": "l2",
    "kernel_constraint": "max_norm",
    "bias_constraint": "non_neg",
}
EMBEDDING = {"embedding_dim": 4, "clip": True, "activation": "tanh"}

CASES = {
    "encoding": (kne.PiecewiseLinearEncoding, {**BINS, "clip": True, "flatten": True}),
    "given_edges": (kne.PiecewiseLinearEncoding, {"bin_edges": EDGES}),
    "thermometer": (kne.ThermometerEncoding, {**BINS, "flatten": True}),
    "one_blob": (kne.OneBlobEncoding, {**BINS, "gamma": 0.3, "flatten": True}),
    "lookup": (kne.PiecewiseLinearEmbedding, {**BINS, **EMBEDDING, "form": "lookup"}),
    "residual": (kne.PiecewiseLinearEmbedding, {**EMBEDDING, "residual": True, "form": "dense"}),
    "periodic": (kne.Periodic, {"num_frequencies": 3, "sigma": 0.5}),
    "linear": (kne.LinearEmbedding, {"embedding_dim": 4, "activation": "relu"}),
    "nlinear": (kne.NLinear, NLINEAR),
    "autodis": (
        kne.AutoDisEmbedding,
        {"embedding_dim": 4, "num_meta_embeddings": 5, "temperature": 0.5},
    ),
    "dice": (kne.DICEEmbedding, {"embedding_dim": 4}),
    "fourier": (kne.FourierFeatures, {"num_frequencies": 3, "frequency_std": 0.3}),
    "pbld": (PBLDEmbedding, {"embedding_dim": 3, "num_frequencies": 5, "sigma": 0.3}),
    "quantile": (kne.QuantileNormalization, {"num_quantiles": 9, "max_samples": 150}),
    "standard": (Standardization, {}),
    "target": (kne.TargetScaling, {}),
    "t_lrlr": (
        kne.NumericalEmbedding,
        {"kind": "T-LRLR", "embedding_dim": 4, "num_bins": 5, "max_samples": 150, "clip": True}
        | {**TREE, "form": "lookup"},
    ),
    "q_blob": (
        kne.NumericalEmbedding,
        {"kind": "Q-L", "encoding": "one-blob", "gamma": 0.3, "bin_edges": EDGES},
    ),
    "lite": (
        kne.NumericalEmbedding,
        {"kind": "PL", "num_frequencies": 3, "sigma": 0.5, "lite": True, "allow_missing": False},
    ),
}
