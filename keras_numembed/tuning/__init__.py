"""Hyperparameter search with keras-tuner."""

from keras_numembed.tuning.groups import group_features
from keras_numembed.tuning.hypermodel import NumEmbedHyperModel
from keras_numembed.tuning.results import results_table
from keras_numembed.tuning.retraining import Retrained, retrain
from keras_numembed.tuning.selection import best_ensemble
from keras_numembed.tuning.space import tune_embedding
from keras_numembed.tuning.tpe import TPEOracle, TPETuner
from keras_numembed.tuning.tuners import BayesianOptimization, Hyperband, RandomSearch

__all__ = [
    "BayesianOptimization",
    "Hyperband",
    "NumEmbedHyperModel",
    "RandomSearch",
    "Retrained",
    "TPEOracle",
    "TPETuner",
    "best_ensemble",
    "group_features",
    "results_table",
    "retrain",
    "tune_embedding",
]
