"""The paper's tables with its splits, and its synthetic task."""

from keras_numembed.datasets.dataset import Dataset
from keras_numembed.datasets.loading import load

__all__ = ["Dataset", "load"]
