"""The range of every hyperparameter, in each named space.

Search folders store these names and ranges: changing one makes older folders a different search.
"""

from dataclasses import dataclass, replace

from keras_numembed.layers.kinds import KINDS, options_of

SPACES = ("default", "paper", "paper-large")
NO_EMBEDDING = "none"


@dataclass(frozen=True)
class Range:
    """The values of one hyperparameter: integers if `low` is one."""

    low: float
    high: float
    default: float
    log: bool = False
    step: int | None = None
    or_zero: bool = False
    """Whether a coin flip, `use_<name>`, may set it to 0 instead."""
    min_layers: int = 0
    """The least `num_layers` for which it matters."""
    owner: str = ""
    """Its name's prefix when another choice in the search gives the name another range."""


Ranges = dict[str, Range]

_TRAINING = {
    "default": {
        "learning_rate": Range(1e-4, 3e-3, 1e-3, log=True),
        "weight_decay": Range(1e-4, 1e-1, 0.0, log=True, or_zero=True),
        "ema_momentum": Range(0.98, 0.998, 0.0, or_zero=True),
    },
    "paper": {
        "learning_rate": Range(5e-5, 5e-3, 1e-3, log=True),
        "weight_decay": Range(1e-6, 1e-3, 0.0, log=True, or_zero=True),
    },
}

_PAPER_TRANSFORMER = {
    "num_blocks": Range(1, 4, 3),
    "embedding_dim": Range(96, 512, 192, step=8),
    "ffn_factor": Range(2 / 3, 8 / 3, 4 / 3),
    "attention_dropout": Range(0.0, 0.5, 0.2),
    "ffn_dropout": Range(0.0, 0.5, 0.1),
    "residual_dropout": Range(0.0, 0.2, 0.0, or_zero=True),
    "learning_rate": Range(1e-5, 1e-3, 1e-4, log=True),
    "weight_decay": Range(1e-6, 1e-4, 1e-5, log=True),
}

_BACKBONES: dict[str, dict[str, Ranges]] = {
    "mlp": {
        "default": {
            "num_layers": Range(1, 4, 2),
            "hidden_dim": Range(128, 512, 256, step=64),
            "dropout": Range(0.0, 0.5, 0.1),
        },
        "paper": {
            "num_layers": Range(1, 8, 2),
            "first_dim": Range(16, 1024, 256),
            "middle_dim": Range(16, 1024, 256, min_layers=3),
            "last_dim": Range(16, 1024, 256, min_layers=2),
            "dropout": Range(0.0, 0.5, 0.1, or_zero=True),
        },
    },
    "resnet": {
        "default": {
            "num_blocks": Range(1, 4, 2),
            "block_dim": Range(64, 320, 192, step=32),
            "hidden_factor": Range(1.0, 3.0, 2.0),
            "hidden_dropout": Range(0.0, 0.5, 0.15),
        },
        "paper": {
            "num_blocks": Range(1, 8, 2),
            "block_dim": Range(32, 512, 192),
            "hidden_factor": Range(1.0, 4.0, 2.0),
            "hidden_dropout": Range(0.0, 0.5, 0.15),
            "residual_dropout": Range(0.0, 0.5, 0.0, or_zero=True),
        },
    },
    "transformer": {
        "default": {
            "num_blocks": Range(1, 3, 3),
            "embedding_dim": Range(64, 256, 192, step=32),
            "attention_dropout": Range(0.0, 0.4, 0.2),
            "ffn_dropout": Range(0.0, 0.4, 0.1),
            "learning_rate": Range(3e-5, 1e-3, 1e-4, log=True),
        },
        "paper": _PAPER_TRANSFORMER,
        "paper-large": {
            **_PAPER_TRANSFORMER,
            "num_blocks": Range(2, 4, 3),
            "embedding_dim": Range(192, 512, 192, step=8),
            "residual_dropout": Range(0.0, 0.0, 0.0),
            "learning_rate": Range(1e-5, 3e-4, 1e-4, log=True),
            "weight_decay": Range(1e-5, 1e-5, 1e-5),
        },
    },
    "tabm": {
        "default": {
            "num_blocks": Range(1, 3, 2),
            "block_dim": Range(128, 512, 512, step=64),
            "dropout": Range(0.0, 0.5, 0.1),
            "learning_rate": Range(5e-4, 5e-3, 2e-3, log=True),
        },
        "paper": {
            "num_blocks": Range(1, 4, 2),
            "block_dim": Range(64, 1024, 512, step=16),
            "dropout": Range(0.0, 0.5, 0.1, or_zero=True),
            "learning_rate": Range(1e-4, 5e-3, 2e-3, log=True),
            "weight_decay": Range(1e-4, 1e-1, 3e-4, log=True, or_zero=True),
        },
    },
}

_EMBEDDINGS = {
    "default": {
        "embedding_dim": Range(16, 96, 24, step=8),
        "num_bins": Range(8, 256, 48, log=True),
        "min_samples_leaf": Range(1, 128, 1),
        "min_impurity_decrease": Range(0.0, 1e-3, 0.0),
        "num_frequencies": Range(8, 64, 48, step=8),
        "sigma": Range(0.01, 10.0, 0.01, log=True),
        "gamma": Range(0.2, 1.0, 0.5, log=True),
        "num_meta_embeddings": Range(8, 128, 32, log=True),
        "temperature": Range(1e-3, 1.0, 0.1, log=True),
        "frequency_std": Range(1e-3, 1.0, 0.05, log=True),
    },
    "paper": {
        "embedding_dim": Range(1, 128, 24),
        "num_bins": Range(2, 256, 48),
        "min_samples_leaf": Range(1, 128, 1),
        "min_impurity_decrease": Range(1e-9, 1e-2, 1e-9, log=True),
        "num_frequencies": Range(1, 128, 48),
        "sigma": Range(0.01, 100.0, 0.01, log=True),
        "gamma": Range(0.1, 2.0, 0.5, log=True),
        "num_meta_embeddings": Range(2, 256, 32),
        "temperature": Range(1e-6, 10.0, 0.1, log=True),
        "frequency_std": Range(1e-4, 1e4, 0.05, log=True),
    },
}

_TABM_EMBEDDINGS = {"embedding_dim": Range(8, 32, 16, step=4), "num_bins": Range(2, 128, 48)}
_FOURIER_FREQUENCIES = {"default": Range(32, 512, 128, log=True), "paper": Range(1, 1024, 128)}


def backbone_ranges(space: str, backbone: str) -> Ranges:
    """Returns the ranges of a backbone and of its training."""
    own = _BACKBONES[backbone].get(space) or _BACKBONES[backbone]["paper"]
    return _TRAINING[_base(space)] | {n: replace(r, owner=backbone) for n, r in own.items()}


def narrowed_by(space: str, backbone: str, ranges: Ranges) -> Ranges:
    """Returns an embedding's ranges as they are under a backbone: TabM's paper has its own."""
    own = _TABM_EMBEDDINGS if backbone == "tabm" and space != "default" else {}
    return {n: replace(own[n], owner=backbone) if n in own else r for n, r in ranges.items()}


def embedding_ranges(space: str, kind: str, encoding: str) -> Ranges:
    """Returns the ranges of the options that an embedding uses."""
    if kind == NO_EMBEDDING:
        return {}
    used = options_of(kind, encoding)
    ranges = {name: r for name, r in _EMBEDDINGS[_base(space)].items() if name in used}
    if "embedding_dim" in ranges and "R" not in KINDS[kind][1]:
        ranges["embedding_dim"] = replace(ranges["embedding_dim"], default=16)
    if kind == "Fourier":
        ranges["num_frequencies"] = replace(_FOURIER_FREQUENCIES[_base(space)], owner="fourier")
    if kind == "PBLD":  # RealMLP fixes its sizes.
        return {"sigma": replace(ranges["sigma"], default=0.1)}
    return ranges


def _base(space: str) -> str:
    return "default" if space == "default" else "paper"
