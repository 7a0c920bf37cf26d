"""The recipe's normalisation and embedding, sized for a table."""

from collections.abc import Mapping

import keras

from keras_numembed.data.schema import Schema
from keras_numembed.layers.numerical_embedding import NumericalEmbedding
from keras_numembed.layers.quantile_normalization import QuantileNormalization
from keras_numembed.tabular.features.choices import EmbeddingChoice, LayerChoice
from keras_numembed.tabular.features.joined_embedding import JoinedEmbedding
from keras_numembed.tabular.features.packed_embedding import PackedEmbedding

SIGMA = 0.1
FINE_SIGMA = 3.0
PIECEWISE_SCALE = 0.3  # That part can fit noise sooner than the rest, so it is slowed.
_WIDTH = 24
_MAX_FLAT_WIDTH = 1280
_MAX_ROWS_FOR_BINS = 200_000


def default_num_bins(schema: Schema) -> int:
    """Returns one bin for 64 rows, and fewer on a very wide table."""
    most = min(max(4096 // max(len(schema.numerical), 1), 4), 48)
    return min(max(schema.num_rows // 64, 12), most)


def make_normalization() -> QuantileNormalization:
    """Returns the layer that comes before the embedding."""
    return QuantileNormalization(max_samples=_MAX_ROWS_FOR_BINS, name="normalization")


def make_joined_embedding(
    schema: Schema,
    *,
    width: int | None,
    num_bins: int | None,
    sigma: float | None,
    fine_sigma: float | None,
    piecewise_scale: float = PIECEWISE_SCALE,
) -> JoinedEmbedding:
    """Returns a piecewise linear embedding beside a smooth and a fine periodic one."""
    parts = _make_parts(schema, width, num_bins, sigma, fine_sigma)
    has_fine = len(parts) == 2 + bool(sigma)
    return JoinedEmbedding(
        parts,
        scales=[piecewise_scale] + [1.0] * (len(parts) - 1),
        is_last_optional=has_fine,
        is_last_gated=has_fine,
        name="embedding",
    )


def make_packed_embedding(
    schema: Schema, num_bins: int | None, num_members: int
) -> PackedEmbedding:
    """Returns the same for a pack, with half the frequencies: they are much of a member's step.

    Each member will draw them with its own sigmas.
    """
    parts = _make_parts(schema, None, num_bins, SIGMA, FINE_SIGMA, num_members, 1)
    return PackedEmbedding(parts, num_members=num_members, name="embedding")


def _make_parts(
    schema: Schema,
    width: int | None,
    num_bins: int | None,
    sigma: float | None,
    fine_sigma: float | None,
    num_members: int = 1,
    frequencies_per_entry: int = 2,
) -> list[NumericalEmbedding]:
    if width is None:
        width = max(min(_WIDTH, _MAX_FLAT_WIDTH // max(len(schema.numerical), 1)), 2)
    smooth = max(width // 3, 1) if sigma else 0
    fine = width // 6 if fine_sigma else 0
    piecewise = NumericalEmbedding(
        "Q-L",
        embedding_dim=(width - smooth - fine) * num_members,
        num_bins=num_bins or default_num_bins(schema),
        cap_ties=True,
        residual=True,
        max_samples=_MAX_ROWS_FOR_BINS,
    )
    frequencies = frequencies_per_entry * max(smooth, fine)
    periodic = [
        NumericalEmbedding("PLR", embedding_dim=dim, num_frequencies=frequencies, sigma=deviation)
        for dim, deviation in ((smooth, sigma), (fine, fine_sigma))
        if dim
    ]
    return [piecewise, *periodic]


def resolve_embedding(choice: EmbeddingChoice, joined: JoinedEmbedding) -> EmbeddingChoice:
    """Puts `joined` in place of "auto", and a new copy in place of each given layer."""
    copies: dict[int, keras.layers.Layer] = {}

    def resolve(one: LayerChoice, name: str) -> LayerChoice:
        if not isinstance(one, keras.layers.Layer):
            return joined if one == "auto" else one
        if id(one) not in copies:
            copies[id(one)] = type(one).from_config({**one.get_config(), "name": name})
        return copies[id(one)]

    if not isinstance(choice, Mapping):
        return resolve(choice, "embedding")
    by_column = {...: "auto", **choice}
    return {
        key: resolve(one, f"given_embedding_{len(copies) + 1}") for key, one in by_column.items()
    }
