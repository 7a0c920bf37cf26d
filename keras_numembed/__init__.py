"""Embeddings for numerical features in tabular deep learning, for Keras 3.

After Gorishniy, Rubachev and Babenko, "On Embeddings for Numerical Features in Tabular Deep
Learning" (NeurIPS 2022).
"""

import importlib
from types import ModuleType
from typing import TYPE_CHECKING

from keras_numembed.binning.edges import compute_bin_edges
from keras_numembed.data.schema import Schema
from keras_numembed.estimators.classifier import NumEmbedClassifier
from keras_numembed.estimators.regressor import NumEmbedRegressor
from keras_numembed.exceptions import (
    AlignmentWarning,
    ColumnWarning,
    DriftWarning,
    FileWarning,
    LeakWarning,
    NumEmbedWarning,
    SettingsWarning,
    TargetWarning,
    TrainingWarning,
)
from keras_numembed.layers.autodis_embedding import AutoDisEmbedding
from keras_numembed.layers.dice_embedding import DICEEmbedding
from keras_numembed.layers.fourier_features import FourierFeatures
from keras_numembed.layers.linear_embedding import LinearEmbedding
from keras_numembed.layers.nlinear import NLinear
from keras_numembed.layers.numerical_embedding import NumericalEmbedding
from keras_numembed.layers.one_blob_encoding import OneBlobEncoding
from keras_numembed.layers.periodic import Periodic
from keras_numembed.layers.piecewise_linear_embedding import PiecewiseLinearEmbedding
from keras_numembed.layers.piecewise_linear_encoding import PiecewiseLinearEncoding
from keras_numembed.layers.quantile_normalization import QuantileNormalization
from keras_numembed.layers.thermometer_encoding import ThermometerEncoding
from keras_numembed.migrations import names as _stored_names  # noqa: F401
from keras_numembed.models.adaptation import adapt
from keras_numembed.models.builders.mlp import build_mlp
from keras_numembed.models.builders.resnet import build_resnet
from keras_numembed.models.builders.tabm import build_tabm
from keras_numembed.models.builders.transformer import build_transformer
from keras_numembed.models.ensembling import ensemble
from keras_numembed.models.explaining.explanation import Explanation, explain, feature_importances
from keras_numembed.models.fusion import fuse
from keras_numembed.models.table_model import TableModel
from keras_numembed.tabular.table_embedding import TableEmbedding
from keras_numembed.tabular.table_features import TableFeatures
from keras_numembed.tabular.tabm import TabM
from keras_numembed.tabular.target_scaling import TargetScaling
from keras_numembed.training.muon import Muon
from keras_numembed.training.protocol import train
from keras_numembed.training.recipe import Recipe
from keras_numembed.version import __version__ as __version__

if TYPE_CHECKING:
    from keras_numembed import datasets, plots, tuning


__all__ = [
    "AlignmentWarning",
    "AutoDisEmbedding",
    "ColumnWarning",
    "DICEEmbedding",
    "DriftWarning",
    "Explanation",
    "FileWarning",
    "FourierFeatures",
    "LeakWarning",
    "LinearEmbedding",
    "Muon",
    "NLinear",
    "NumEmbedClassifier",
    "NumEmbedRegressor",
    "NumEmbedWarning",
    "NumericalEmbedding",
    "OneBlobEncoding",
    "Periodic",
    "PiecewiseLinearEmbedding",
    "PiecewiseLinearEncoding",
    "QuantileNormalization",
    "Recipe",
    "Schema",
    "SettingsWarning",
    "TabM",
    "TableEmbedding",
    "TableFeatures",
    "TableModel",
    "TargetScaling",
    "TargetWarning",
    "ThermometerEncoding",
    "TrainingWarning",
    "adapt",
    "build_mlp",
    "build_resnet",
    "build_tabm",
    "build_transformer",
    "compute_bin_edges",
    "datasets",
    "ensemble",
    "explain",
    "feature_importances",
    "fuse",
    "plots",
    "train",
    "tuning",
]


def __getattr__(name: str) -> ModuleType:
    """Loads the submodules on first use."""
    if name in ("datasets", "plots", "tuning"):
        return importlib.import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
