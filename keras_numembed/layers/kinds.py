"""What each embedding's name means: its options and its layers."""

from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import keras

from keras_numembed.arguments import check_choice
from keras_numembed.layers.autodis_embedding import AutoDisEmbedding
from keras_numembed.layers.base.layer import FeatureLayer, dense
from keras_numembed.layers.dice_embedding import DICEEmbedding
from keras_numembed.layers.fourier_features import FourierFeatures
from keras_numembed.layers.linear_embedding import LinearEmbedding
from keras_numembed.layers.nlinear import NLinear
from keras_numembed.layers.one_blob_encoding import OneBlobEncoding
from keras_numembed.layers.pbld_embedding import PBLDEmbedding
from keras_numembed.layers.periodic import Periodic
from keras_numembed.layers.piecewise_linear_embedding import PiecewiseLinearEmbedding
from keras_numembed.layers.piecewise_linear_encoding import PiecewiseLinearEncoding
from keras_numembed.layers.thermometer_encoding import ThermometerEncoding

_TAILS = ("", "L", "LR", "LRLR")


class SingleLayer(NamedTuple):
    """An embedding that is one layer, with no linear map after it."""

    layer: type[FeatureLayer]
    options: tuple[str, ...]
    """The options of `NumericalEmbedding` that it takes."""
    defaults: Mapping[str, Any] = {}
    takes_regularizers: bool = False


SINGLE_LAYERS = {
    "AutoDis": SingleLayer(
        AutoDisEmbedding,
        ("embedding_dim", "num_meta_embeddings", "temperature"),
        {"embedding_dim": 16},
        takes_regularizers=True,
    ),
    "DICE": SingleLayer(DICEEmbedding, ("embedding_dim",), {"embedding_dim": 16}),
    "Fourier": SingleLayer(FourierFeatures, ("num_frequencies", "frequency_std")),
    "PBLD": SingleLayer(
        PBLDEmbedding, ("embedding_dim", "num_frequencies", "sigma"), takes_regularizers=True
    ),
}

KINDS: dict[str, tuple[str, str]] = {
    **{tail: ("", tail) for tail in _TAILS[1:]},
    **{f"{head}-{tail}".rstrip("-"): (head, tail) for head in "QT" for tail in _TAILS},
    **{f"P{tail}": ("P", tail) for tail in _TAILS},
    **{name: (name, "") for name in SINGLE_LAYERS},
}
"""Each name's head, and the linear maps and ReLUs that follow it."""

ENCODINGS = {
    "piecewise-linear": PiecewiseLinearEncoding,
    "thermometer": ThermometerEncoding,
    "one-blob": OneBlobEncoding,
}
DEFAULT_ENCODING = "piecewise-linear"

_HEAD_OPTIONS = {
    "": (),
    "Q": ("num_bins", "cap_ties", "max_samples"),
    "T": ("num_bins", "min_samples_leaf", "min_impurity_decrease", "task", "max_samples"),
    "P": ("num_frequencies", "sigma"),
    **{name: single.options for name, single in SINGLE_LAYERS.items()},
}


def options_of(kind: str, encoding: str = DEFAULT_ENCODING) -> set[str]:
    """Returns the names of the options that a kind uses."""
    head, tail = KINDS[check_choice("kind", kind, KINDS)]
    options = set(_HEAD_OPTIONS[head])
    if tail:
        options.add("embedding_dim")
    if head == "P" and tail:
        options.add("lite")
    if head in ("Q", "T"):
        options |= {"encoding", "bin_edges"}
        if check_choice("encoding", encoding, ENCODINGS) == "one-blob":
            options.add("gamma")
        elif encoding == DEFAULT_ENCODING:
            options |= {"clip", "residual", "form"} if tail else {"clip"}
    return options


OPTIONS = sorted(set().union(*(options_of(kind, one) for kind in KINDS for one in ENCODINGS)))
"""Every option that some kind uses."""


def refuse_unused(kind: str, given: Collection[str], encoding: str = DEFAULT_ENCODING) -> None:
    """Raises if the kind would ignore one of the given options."""
    used = options_of(kind, encoding)
    subject = f"kind={kind!r}"
    if "bin_edges" in used and "bin_edges" in given:
        used -= set(_HEAD_OPTIONS[KINDS[kind][0]])
        subject += " with `bin_edges`"
    if unused := sorted(set(given) - used):
        raise ValueError(f"{subject} takes only the options {sorted(used)}. Received: {unused}")


def make_stages(
    kind: str,
    options: dict[str, Any],
    dtype: Any,
    name: str,
    regularizers: dict[str, Any],
    non_negative: bool,
) -> list[keras.layers.Layer]:
    """Returns the layers of a kind, in order. `options` holds only those that were given."""
    encoding = options.get("encoding", DEFAULT_ENCODING)
    refuse_unused(kind, options, encoding)
    head, tail = KINDS[kind]
    options = {**options, "dtype": dtype, "name": f"{name}_head"}
    options.pop("encoding", None)
    single = SINGLE_LAYERS.get(kind)
    has_no_weights = kind in ("Q", "T") or (single and not single.takes_regularizers)
    if has_no_weights and any(regularizers.values()):
        raise ValueError(f"kind={kind!r} has no trained kernel or bias for a regularizer.")
    if single:
        options |= regularizers if single.takes_regularizers else {}
        return [single.layer(**{**single.defaults, **options})]

    width = options.pop("embedding_dim", 24 if "R" in tail else 16)
    linear = {"activation": "relu" if "R" in tail else None, **regularizers}
    lite = options.pop("lite", False)
    if head in ("Q", "T"):
        options["strategy"] = "quantile" if head == "Q" else "tree"
    # The first two heads hold the first linear map themselves.
    if not head:
        stages, maps = [LinearEmbedding(width, non_negative=non_negative, **linear, **options)], 1
    elif head != "P" and tail and encoding == DEFAULT_ENCODING:
        stages, maps = (
            [PiecewiseLinearEmbedding(width, non_negative=non_negative, **linear, **options)],
            1,
        )
    else:
        options |= regularizers if kind == "P" else {}  # Its frequencies are all that it has.
        stages, maps = [(Periodic if head == "P" else ENCODINGS[encoding])(**options)], 0
    for index in range(maps, tail.count("L")):
        common = {**linear, "dtype": dtype, "name": f"{name}_linear_{index + 1}"}
        is_shared = lite and index == 0
        stages.append(
            dense(width, stages[0].width, **common)
            if is_shared
            else NLinear(width, non_negative=non_negative, **common)
        )
    return stages
