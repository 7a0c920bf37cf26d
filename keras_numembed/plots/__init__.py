"""Pictures of bins, encodings, embeddings and searches. They need Matplotlib."""

from keras_numembed.plots.bins import plot_bins
from keras_numembed.plots.curves import plot_embedding, plot_encoding
from keras_numembed.plots.searches import plot_hyperparameters, plot_search_progress

__all__ = [
    "plot_bins",
    "plot_embedding",
    "plot_encoding",
    "plot_hyperparameters",
    "plot_search_progress",
]
