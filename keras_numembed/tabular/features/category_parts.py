"""How the MLP-like backbones take categories. Each part comes with its features' widths.

For a pack, a learned part has `copies` of each vector, one for each member.
"""

import math

import keras

from keras_numembed.layers.base.layer import Tensor
from keras_numembed.layers.linear_embedding import LinearEmbedding
from keras_numembed.tabular.features.categorical_encoding import CategoricalEncoding
from keras_numembed.tabular.features.category_vectors import CategoryVectors
from keras_numembed.tabular.features.selection import Selection
from keras_numembed.tabular.statistics.level_gate import LevelGate
from keras_numembed.tabular.statistics.level_means import MAX_TARGETS
from keras_numembed.tabular.statistics.target_encoding import TargetEncoding

Parts = list[tuple[Tensor, list[int]]]

_MAX_ONE_HOT, _VECTOR_WIDTH = 32, 8
_MIN_ENCODED_LEVELS = 12
_MAX_CROSSES = 8
_MAX_CAPACITY = 65_536
_ENCODING_WIDTH = 4


def encode(
    codes: Tensor, cardinalities: list[int], allows_vectors: bool, is_gated: bool, copies: int
) -> Parts:
    """Returns one-hot vectors and, for the features with many categories, learned ones."""
    is_wide = [allows_vectors and count > _MAX_ONE_HOT for count in cardinalities]
    parts: Parts = []
    for wide in sorted(set(is_wide)):
        places = [index for index, flag in enumerate(is_wide) if flag == wide]
        counts, name = [cardinalities[i] for i in places], "category_vectors" if wide else "one_hot"
        x = Selection(places, name=f"{name}_codes")(codes) if len(set(is_wide)) > 1 else codes
        if wide:
            x = LevelGate(name="level_gate")(x) if is_gated else x
            layer = CategoryVectors(counts, width=_VECTOR_WIDTH * copies, name=name)
            parts.append((layer(x), [_VECTOR_WIDTH] * len(counts)))
        else:
            parts.append((CategoricalEncoding(counts, name=name)(x), counts))
    return parts


def encode_by_target(
    codes: Tensor,
    numbers: Tensor | None,
    cardinalities: list[int],
    outputs: int,
    rows: int,
    signs: list[int],
    copies: int,
) -> Parts:
    """Returns the target encodings of the features with many categories, plain and embedded.

    `signs` are the numbers' monotone rules.
    """
    chosen = {p: n for p, n in enumerate(cardinalities) if n >= _MIN_ENCODED_LEVELS}
    counts = list(chosen.values())
    if math.prod(sorted(counts)[-2:]) <= (_MAX_ONE_HOT if len(counts) < 2 else 8 * _MAX_ONE_HOT):
        return []  # The network learns so few cells by itself.
    cells = math.prod(count + 1 for count in sorted(counts)[-2:])
    x = codes
    if numbers is not None:  # They help to tell the rows of one category apart.
        codes = keras.ops.cast(codes, "float32")
        x = keras.layers.Concatenate(name="codes_and_numbers", dtype="float32")([codes, numbers])
    x = TargetEncoding(
        list(chosen),
        cardinalities=counts,
        num_targets=min(outputs, MAX_TARGETS),
        num_pairs=min(math.comb(len(counts), 2), _MAX_CROSSES),
        capacity=min(cells, rows or cells, _MAX_CAPACITY),
        num_rows=rows,
        unhashed=[len(cardinalities) + index for index, sign in enumerate(signs) if sign],
        name="target_encoding",
    )(x)
    embedding = LinearEmbedding(
        _ENCODING_WIDTH * copies, activation="relu", name="target_embedding"
    )
    flat = keras.layers.Flatten(name="target_flatten")(embedding(x))
    return [(x, [1] * x.shape[1]), (flat, [_ENCODING_WIDTH] * x.shape[1])]
