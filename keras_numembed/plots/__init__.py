"""Pictures of embeddings, explanations, fits and searches. They need Matplotlib."""

from keras_numembed.plots.bins import plot_bins
from keras_numembed.plots.curves import plot_embedding, plot_encoding
from keras_numembed.plots.effects import plot_effect
from keras_numembed.plots.explanations import plot_explanation, plot_importance
from keras_numembed.plots.history import plot_training
from keras_numembed.plots.searches import plot_hyperparameters, plot_search_progress

__all__ = [
    "plot_bins",
    "plot_effect",
    "plot_embedding",
    "plot_encoding",
    "plot_explanation",
    "plot_hyperparameters",
    "plot_importance",
    "plot_search_progress",
    "plot_training",
]
