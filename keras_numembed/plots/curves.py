"""Pictures of an encoding's or an embedding's components along a feature."""

import itertools
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np

from keras_numembed.arguments import check_count
from keras_numembed.internals import sublayers
from keras_numembed.layers.base.bin_encoding import BinEncoding
from keras_numembed.layers.fourier_features import FourierFeatures
from keras_numembed.layers.nlinear import NLinear
from keras_numembed.plots import canvas
from keras_numembed.plots.feature_axes import feature_panels
from keras_numembed.plots.probe import EmbeddingProbe, binned_part, through

_POINTS = 600


def plot_encoding(
    source: Any,
    x: Any = None,
    *,
    feature: Any = None,
    names: Sequence[Any] | None = None,
    ax: Any = None,
) -> Any:
    """Draws each component of a feature's encoding against its value, from dark to light.

    The encoding is the embedding's first step: one component a bin, or the sines and cosines.
    The arguments and the result are as in `plot_bins`. `x` only sets the range.

    Example:
        >>> len(plot_encoding(kne.PiecewiseLinearEncoding(bin_edges=[[0, 1, 3]])).lines)
        2
    """
    probe = EmbeddingProbe(source, x, names)
    counts = [None if edges is None else len(edges) - 1 for edges in probe.own_edges()]

    def encode(values: Any, index: int) -> Any:
        piece, place = probe.piece_of(index)
        binned, values = binned_part(piece.layer), through(piece.before, values)
        if binned is None:
            outputs = getattr(piece.layer, "stages", [piece.layer])[0](values)
        elif isinstance(binned, BinEncoding):
            outputs = binned._encode(values)
        else:
            outputs = binned._bins.fractions(values, binned.clip)
        return _one_feature(outputs, values, place)

    return _curves(probe, encode, "encoding", feature, ax, counts)


def plot_embedding(
    source: Any,
    x: Any = None,
    *,
    feature: Any = None,
    names: Sequence[Any] | None = None,
    max_components: int = 8,
    ax: Any = None,
) -> Any:
    """Draws the components of a feature's embedding against its value.

    The other arguments and the result are as in `plot_bins`. `x` only sets the range.

    Args:
        max_components: Draws only this many: those that vary most.

    Example:
        >>> model = kne.build_mlp(2, embedding="PLR", normalization=None)
        >>> [len(axes.lines) for axes in plot_embedding(model, max_components=3)]
        [3, 3]
    """
    probe = EmbeddingProbe(source, x, names)
    following = _following_maps(source, probe.layer)

    def embed(values: Any, index: int) -> Any:
        outputs = through([probe.layer, *following], values)
        return _one_feature(outputs, values, probe.positions[index])

    most = check_count("max_components", max_components)
    return _curves(probe, embed, "embedding", feature, ax, most=most)


def _curves(
    probe: EmbeddingProbe,
    function: Any,
    label: str,
    feature: Any,
    ax: Any,
    counts: Any = None,
    most: int = 0,
) -> Any:
    """Draws each feature's first `counts` components, or the `most` that vary most."""
    if any(isinstance(part, FourierFeatures) for part in sublayers(probe.layer)):
        raise ValueError("Fourier features mix the features, so none has a curve of its own.")
    span = probe.span()
    grid = np.linspace(span[0], span[1], _POINTS, dtype=np.float32)
    values = keras.ops.convert_to_tensor(probe.reaching(grid))
    chosen, axes = feature_panels(probe, feature, span, ax)
    for index, panel in zip(chosen, axes, strict=True):
        lines = function(values, index)[:, : counts[index] if counts else None].T
        if most:
            lines = lines[np.argsort(-lines.std(axis=1), kind="stable")[:most]]
        shades = canvas.matplotlib("pyplot").get_cmap("viridis")(np.linspace(0, 0.9, len(lines)))
        for line, shade in zip(lines, shades, strict=True):
            panel.plot(
                probe.shown(grid[:, index], index), line, color=None if most else shade, lw=1.2
            )
        panel.set_ylabel(label)
    return canvas.returned(axes)


def _one_feature(outputs: Any, inputs: Any, place: int) -> np.ndarray:
    """Returns (rows, components) from a layer's outputs, flattened or not."""
    outputs = keras.ops.convert_to_numpy(keras.ops.cast(outputs, "float32"))
    return outputs.reshape(*inputs.shape, -1)[:, place]


def _following_maps(source: Any, layer: keras.layers.Layer) -> list[keras.layers.Layer]:
    """Returns the `NLinear` layers that come straight after a bare layer in a model."""
    layers = list(getattr(source, "layers", ()))
    later = layers[layers.index(layer) + 1 :] if layer in layers else []
    return list(itertools.takewhile(lambda one: isinstance(one, NLinear), later))
