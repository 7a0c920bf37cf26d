"""The spaces over the builders: their choices, and a trial's model and training."""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import keras
import keras_tuner

from keras_numembed.arguments import check_choice
from keras_numembed.layers.kinds import options_of
from keras_numembed.models.builders import BUILDERS
from keras_numembed.training.protocol import train
from keras_numembed.tuning.backbones import BACKBONES
from keras_numembed.tuning.ranges import NO_EMBEDDING, Ranges, backbone_ranges, narrowed_by
from keras_numembed.tuning.space import declare, declared_by_user, make_embedding, searched_options
from keras_numembed.tuning.trials import Trial

OPTIMIZER_OPTIONS = ("learning_rate", "weight_decay", "ema_momentum")


@dataclass(frozen=True)
class BuilderSpace:
    """One of `SPACES`, over some backbones and embeddings.

    Attributes:
        options: The embeddings' options that are not searched.
        groups: Named lists of columns. Each group, and the rest, has its own choice of embedding.
    """

    name: str
    model_arguments: Mapping[str, Any]
    backbones: list[str]
    embeddings: list[str]
    options: Mapping[str, Any]
    groups: Mapping[str, list[Any]]

    def values(self, hp: keras_tuner.HyperParameters) -> dict[str, Any]:
        """Declares the hyperparameters, and returns the active values."""
        if self.groups:  # Any group may need any kind's options, so none is conditional.
            values = declare(hp, {"backbone": self.backbones}, self._ranges_of_every_kind)
            values |= {name: hp.Choice(name, self.embeddings) for name in self._choices()}
        else:
            choices = {"backbone": self.backbones, "embedding": self.embeddings}
            values = declare(hp, choices, self._ranges)
        return declared_by_user(hp, self._optional_names()) | values

    def names(self) -> set[str]:
        """Returns every name that a trial may read."""
        ranges = map(self._ranges_of_every_kind, self.backbones)
        return {"backbone", *self._choices()}.union(self._optional_names(), *ranges)

    def may_lack_embedding(self, values: Mapping[str, Any]) -> bool:
        """Tells whether this trial leaves a feature bare that other trials embed."""
        return len(self.embeddings) > 1 and NO_EMBEDDING in map(values.get, self._choices())

    def seed_offset(self, values: Mapping[str, Any]) -> int:
        """Returns what a trial adds to the search's seed. In the paper, all trials share it."""
        return 0

    def build(self, values: Mapping[str, Any]) -> tuple[keras.Model, dict[str, Any]]:
        """Returns a trial's model, and the arguments of `make_optimizer`."""
        sizes = BACKBONES[values["backbone"]].arguments({**values, **self.options})
        builder, embedding = BUILDERS[values["backbone"]], self._embedding(values)
        return builder(**self.model_arguments, embedding=embedding, **sizes), _optimizer(values)

    def train(
        self,
        values: Mapping[str, Any],
        trial: Trial,
        model: keras.Model,
        x: Any,
        y: Any,
        **kwargs: Any,
    ) -> Any:
        """Trains a trial's model."""
        kwargs |= {name: values[name] for name in ("batch_size",) if name in values}
        kwargs = {**BACKBONES[values["backbone"]].training, **kwargs}
        return train(model, x, y, **_optimizer(values), **kwargs)

    def _choices(self) -> list[str]:
        return ["embedding", *(f"embedding_of_{group}" for group in self.groups)]

    def _embedding(self, values: Mapping[str, Any]) -> Any:
        if not self.groups:
            return make_embedding(values, self.options)
        kinds = [values[name] for name in self._choices()]
        layers = {}
        for kind in dict.fromkeys(kinds):
            name = "embedding" if len(set(kinds)) == 1 else f"embedding_{kind}"
            layers[kind] = make_embedding(
                {**values, "embedding": kind}, {**self.options, "name": name}
            )
        pairs = zip([[...], *self.groups.values()], kinds, strict=True)
        return {column: layers[kind] for columns, kind in pairs for column in columns}

    def _optional_names(self) -> set[str]:
        """Returns the names that count if the user declares them, whatever the space."""
        kinds = [kind for kind in self.embeddings if kind != NO_EMBEDDING]
        names = [*map(options_of, kinds), *(BACKBONES[name].optional for name in self.backbones)]
        return {"batch_size", "ema_momentum"}.union(*names)

    def _ranges(self, backbone: str, kind: str) -> Ranges:
        own = backbone_ranges(self.name, check_choice("backbone", backbone, BACKBONES))
        searched = searched_options(self.name, kind, self.options)
        ranges = narrowed_by(self.name, backbone, searched) | own
        return {name: ranges[name] for name in ranges if name not in self.options}

    def _ranges_of_every_kind(self, backbone: str) -> Ranges:
        """Where kinds share a name, the first kind's range holds."""
        each = (self._ranges(backbone, kind).items() for kind in reversed(self.embeddings))
        return dict(itertools.chain(*each))


def _optimizer(values: Mapping[str, Any]) -> dict[str, Any]:
    return {name: values[name] for name in OPTIMIZER_OPTIONS if name in values}
