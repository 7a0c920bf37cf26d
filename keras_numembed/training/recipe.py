"""The default model and its training: one recipe for every table, scaled by the table's size."""

import inspect
import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import keras
import numpy as np

from keras_numembed.arguments import check_choice, check_count, check_float
from keras_numembed.data.schema import Schema
from keras_numembed.layers.kinds import KINDS
from keras_numembed.models.builders import BUILDERS
from keras_numembed.models.builders.pack import build_pack
from keras_numembed.models.encoding import BatchEncoder
from keras_numembed.models.ensembling import average_of
from keras_numembed.models.wiring import layers_of
from keras_numembed.tabular.backbones.members import default_label_smoothing
from keras_numembed.tabular.backbones.packed_mlp import PackedMLP
from keras_numembed.tabular.features import recipe_embedding
from keras_numembed.tabular.features.choices import EmbeddingChoice
from keras_numembed.tabular.features.constraints import check_backbone
from keras_numembed.tabular.heads.weighted_average import WeightedAverage
from keras_numembed.training import muon
from keras_numembed.training.callbacks import MIN_STEPS, deadline_after
from keras_numembed.training.compiling import has_users_optimizer, with_compiled_choices
from keras_numembed.training.devices import device_scope
from keras_numembed.training.fitting import fit
from keras_numembed.training.optimization import OPTIMIZER_NAME
from keras_numembed.training.pack.choosing import ENSEMBLE_SIZE
from keras_numembed.training.pack.limits import check_options
from keras_numembed.training.pack.members import Span, spans_around
from keras_numembed.training.pack.preset import fit_pack, has_pack
from keras_numembed.training.randomness import borrowed_randomness
from keras_numembed.training.schedule import epoch_length, multiplies_per_row
from keras_numembed.training.settings import Settings
from keras_numembed.training.sources import RowSource
from keras_numembed.training.splitting import VALIDATION_FRACTION, Split, split_rows


class Preset(NamedTuple):
    """How much a fit may spend."""

    num_members: int
    block_dim: int
    max_steps: int
    max_products: float
    """The multiplications in all its forward passes. By this, a wide table gets fewer steps."""


PRESETS = {"default": Preset(8, 128, 4096, 1.2e12), "large": Preset(32, 512, 32_768, math.inf)}
PRESETS["pack"] = PRESETS["default"]
TABM: dict[str, Any] = {
    "num_blocks": 3,
    "dropout": (0.0, 0.3),
    "dropout_blocks": 1,
    "feature_dropout": True,
    "blend": True,
    "target_link": "auto",
}
LEARNING_RATES = {"tabm": muon.LEARNING_RATE, "mlp": 5e-3, "resnet": 5e-3, "transformer": 1e-3}
_EXTRAS = {"linear_term": True, "target_encoding": True, "relevance": True}
_FROM_THE_TABLE = {"num_numerical", "task", "output_dim", "cardinalities", "loss", "tweedie_power"}
_FROM_THE_TABLE |= {"monotonic_cst", "embedding", "normalization"}
_TOKEN_WIDTH = 64
_ROWS_FOR_FULL_RATE = 256
_ROWS_FOR_FULL_DECAY = 80_000
_MIN_EVIDENCE = 2.0  # A few validation rows favour a model that has learned noise by up to this.
_PASSES, _MORE_WITH_TIME = 40, 6


@dataclass(frozen=True, kw_only=True)
class Recipe:
    """The estimators' model and training, for Keras users: strong defaults that need no tuning.

    Args:
        preset: `"default"` suits a CPU. `"large"` has 32 members of width 512 and trains for
            longer, for a GPU. `"pack"` goes on to train dozens of networks side by side, each with
            its own settings, and averages the best with the default model. It uses up any
            `time_limit`. A rate, decay, sigma or scale that you give holds for all of them.
        backbone: `"tabm"`, `"mlp"`, `"resnet"` or `"transformer"`.
        embedding: `"auto"` joins a piecewise linear embedding with periodic ones. Else what
            `build_mlp` takes; a layer is rebuilt from its config. In a dict, the rest get `"auto"`.
        backbone_options: The builder's own arguments, such as `{"num_blocks": 2}`.
        learning_rate, weight_decay: Those of `Muon`. By default a tiny table gets a lower rate,
            and a very large one less decay.
        batch_size: The rows in a step.
        max_steps: The most steps. These two follow the table's size by default.
        time_limit: The seconds that `train` may take. More buys more steps. The first 256 run
            even if the time is up, with a warning.
        sigma, fine_sigma: The initial frequencies' deviation in the smooth periodic embedding, and
            in the fine one, for features along which y has fine detail. None leaves one out.
        num_bins: Those of the piecewise linear embedding. By default from 12 to 48, by the rows.
        piecewise_scale: A factor on that embedding. A small one makes it learn slowly.
        refit: Whether the final model also learns from given validation rows, once they have
            chosen how to train. Rows that `train` holds out by itself are always learned from.

    Example:
        >>> x, y = kne.datasets.load("synthetic").val
        >>> recipe = Recipe(max_steps=10)
        >>> model = recipe.build(kne.Schema.infer(x, y), loss="absolute_error")
        >>> history = recipe.train(model, x, y, verbose=0)
        >>> model.predict(x[:5], verbose=0).shape
        (5, 1)
    """

    preset: str = "default"
    backbone: str = "tabm"
    embedding: Any = "auto"
    backbone_options: Mapping[str, Any] | None = None
    learning_rate: float | None = None
    weight_decay: float | None = None
    batch_size: int | None = None
    max_steps: int | None = None
    time_limit: float | None = None
    sigma: float | None = recipe_embedding.SIGMA
    fine_sigma: float | None = recipe_embedding.FINE_SIGMA
    num_bins: int | None = None
    piecewise_scale: float = recipe_embedding.PIECEWISE_SCALE
    refit: bool = False

    def __post_init__(self) -> None:
        check_choice("backbone", self.backbone, BUILDERS)
        check_choice("preset", self.preset, PRESETS)
        if not isinstance(self.embedding, keras.layers.Layer | Mapping):
            check_choice("embedding", self.embedding, ("auto", *KINDS, None))
        for name in ("learning_rate", "weight_decay", "time_limit", "sigma", "fine_sigma"):
            if getattr(self, name) is not None:
                check_float(name, getattr(self, name), allow_zero=name == "weight_decay")
        check_float("piecewise_scale", self.piecewise_scale)
        for name in ("batch_size", "max_steps", "num_bins"):
            if getattr(self, name) is not None:
                check_count(name, getattr(self, name))
        if not isinstance(self.refit, bool | np.bool_):
            raise ValueError(f"`refit` must be True or False. Received: refit={self.refit!r}")
        options, own = self.backbone_options, sorted(self._parameters() - _FROM_THE_TABLE)
        if options is not None and not (isinstance(options, Mapping) and set(options) <= set(own)):
            raise ValueError(
                f"For backbone={self.backbone!r}, `backbone_options` must be a dict with keys "
                f"among {own}. Received: {options!r}"
            )
        if self.preset == "pack":
            self._check_for_pack()

    def build(self, schema: Schema, *, monotonic_cst: Any = None, **outputs: Any) -> keras.Model:
        """Returns the untrained model for a table.

        Args:
            schema: From `Schema.infer`, which gives it the table's size too.
            monotonic_cst, **outputs: As in `build_mlp`: `task`, `output_dim`, `loss` and
                `tweedie_power`.
        """
        if not isinstance(schema, Schema):
            raise ValueError(f"`schema` must come from `Schema.infer`. Received: {type(schema)}")
        if self.preset == "pack":
            return self._build_with_pack(schema, monotonic_cst, outputs)
        own: dict[str, Any] = {
            key: one for key, one in _EXTRAS.items() if key in self._parameters()
        }
        if self.backbone == "tabm":
            preset = PRESETS[self.preset]
            own |= {"num_members": preset.num_members, "block_dim": preset.block_dim}
            own |= TABM
        if monotonic_cst is not None:
            check_backbone(self.backbone)
            own["monotonic_cst"] = monotonic_cst
        return BUILDERS[self.backbone](
            schema,
            embedding=self._embedding(schema),
            normalization=recipe_embedding.make_normalization(),
            **{**own, **(self.backbone_options or {})},
            **outputs,
        )

    def train(
        self,
        model: keras.Model,
        x: Any,
        y: Any = None,
        *,
        sample_weight: Any = None,
        validation_data: Any = None,
        validation_split: float = 0.0,
        validation_fraction: float | None = VALIDATION_FRACTION,
        groups: Any = None,
        **kwargs: Any,
    ) -> keras.callbacks.History:
        """Runs `train` with the recipe's optimizer and sizes.

        `History` has one entry for each validation check. They are at most 256 steps apart, and
        Keras calls them epochs.

        Args:
            model, x, y, sample_weight, validation_data, validation_split, groups: As in `train`.
            validation_fraction: With neither of the last two, the share of a table's rows that
                judges the fit, up to 20,000. It is then repeated on all rows. With None, every
                step is run once on all rows.
            **kwargs: More arguments for `train`, such as `loss`, `metrics` and `callbacks`.
        """
        recipe, kwargs = self._with_own_options(kwargs)
        deadline = deadline_after(recipe.time_limit)
        split = read_split(
            model,
            x,
            y,
            kwargs,
            sample_weight=sample_weight,
            groups=groups,
            validation_data=validation_data,
            validation_split=validation_split,
            validation_fraction=validation_fraction,
            refit=recipe.refit,
        )
        if (recipe.preset == "pack") != has_pack(model):
            raise ValueError(
                "With preset='pack', a recipe trains only the models that it builds, and no other "
                f"preset trains those. Received: preset={recipe.preset!r}"
            )
        if recipe.preset != "pack":
            return fit(split, recipe._settings(split, **kwargs), deadline)
        check_options(model, [*kwargs, *["optimizer"] * has_users_optimizer(model)])
        untimed = replace(recipe, time_limit=None)  # More time buys more packs, and no more steps.

        def settings_for(part: Split) -> Settings:
            outputs = split.training.encoder.outputs
            return with_compiled_choices(untimed._settings(part, **kwargs), model, outputs)

        return fit_pack(split, settings_for, pack_spans(recipe, len(split.training)), deadline)

    def _with_own_options(self, options: Mapping[str, Any]) -> tuple["Recipe", dict[str, Any]]:
        """Returns the recipe with those of the options that are its fields, and the others."""
        own = {name: one for name, one in options.items() if name in self.__dataclass_fields__}
        return replace(self, **own), {name: options[name] for name in options if name not in own}

    def _settings(self, split: Split, **given: Any) -> Settings:
        """Returns how to train on these rows. `given` are settings that replace the recipe's."""
        model, rows = split.training.encoder.model, len(split.training)
        if self.batch_size is None and layers_of(model, PackedMLP):
            return replace(self, batch_size=_batch_size_of_members(rows))._settings(split, **given)
        groups = split.training.rows.groups
        group_size = 1.0 if groups is None else len(groups) / len(np.unique(groups))
        steps = count_steps(self, model, rows, group_size)
        steps_per_epoch = given.pop("steps_per_epoch", None) or epoch_length(steps)
        epochs = given.pop("epochs", None) or max(steps // steps_per_epoch, 1)
        with device_scope(model):
            optimizer = make_muon(self, rows, steps_per_epoch * epochs)
        sets_optimizer = self.learning_rate is not None or self.weight_decay is not None
        settings = Settings(
            optimizer=None if has_users_optimizer(model) and not sets_optimizer else optimizer,
            batch_size=_batch_size(self, rows),
            steps_per_epoch=steps_per_epoch,
            epochs=epochs,
            patience=max(epochs // 3, 1),
            monitor="val_loss",
            min_evidence=_MIN_EVIDENCE,
            stops_on_overfit="patience" not in given,
            label_smoothing=default_label_smoothing(rows),
        )
        return replace(settings, **given)

    def _check_for_pack(self) -> None:
        given = {"backbone": self.backbone != "tabm", "embedding": self.embedding != "auto"}
        given |= {f"{name}=None": getattr(self, name) is None for name in ("sigma", "fine_sigma")}
        given |= {name: name != "block_dim" for name in self.backbone_options or ()}
        if refused := [name for name in given if given[name]]:
            raise ValueError(
                "With preset='pack', the members are MLPs with the recipe's embedding, and "
                f"`backbone_options` may give only their 'block_dim'. Received: {refused}"
            )

    def _build_with_pack(
        self, schema: Schema, monotonic_cst: Any, outputs: Mapping[str, Any]
    ) -> keras.Model:
        default = replace(self, preset="default").build(schema, **outputs)
        sizes = {"num_bins": self.num_bins, **(self.backbone_options or {})}
        with borrowed_randomness(0):  # So a seed gives the same default model as without a pack.
            ensemble = build_pack(
                schema, ENSEMBLE_SIZE, monotonic_cst=monotonic_cst, **sizes, **outputs
            )
        return average_of([default, ensemble], WeightedAverage)

    def _parameters(self) -> set[str]:
        return set(inspect.signature(BUILDERS[self.backbone]).parameters)

    def _embedding(self, schema: Schema) -> EmbeddingChoice:
        width = None
        if self.backbone == "transformer":
            width = (self.backbone_options or {}).get("embedding_dim", _TOKEN_WIDTH)
        joined = recipe_embedding.make_joined_embedding(
            schema,
            width=width,
            num_bins=self.num_bins,
            sigma=self.sigma,
            fine_sigma=self.fine_sigma if self.backbone == "tabm" else None,
            piecewise_scale=self.piecewise_scale,
        )
        return recipe_embedding.resolve_embedding(self.embedding, joined)


def read_split(
    model: keras.Model,
    x: Any,
    y: Any,
    options: Mapping[str, Any],
    *,
    sample_weight: Any = None,
    groups: Any = None,
    **validation: Any,
) -> Split:
    """Reads the rows of `Recipe.train`. `validation` holds the arguments of `split_rows`."""
    encoder, settings = BatchEncoder(model), Settings(**options)
    source = RowSource.for_training(encoder, x, y, sample_weight, settings, groups)
    return split_rows(source, **validation).with_few_validation_rows()


def make_muon(recipe: Recipe, rows: int, steps: int | None = None) -> muon.Muon:
    """Returns the recipe's optimizer for a table with this many rows."""
    rate = recipe.learning_rate or default_rate(rows, recipe.backbone)
    decay = default_decay(rows) if recipe.weight_decay is None else recipe.weight_decay
    return muon.Muon(steps, rate, decay, name=OPTIMIZER_NAME)


def pack_spans(recipe: Recipe, rows: int) -> dict[str, Span]:
    """Returns the values of each setting in a pack: only one, where the recipe was given it."""
    spans = spans_around(default_rate(rows), default_decay(rows))
    for name in spans.keys() & vars(recipe):
        if (value := getattr(recipe, name)) != getattr(Recipe, name):
            spans[name] = Span(float(value), value, value)
    return spans


def default_rate(rows: int, backbone: str = "tabm") -> float:
    """At the full rate, a tiny table is memorised before the first validation."""
    return LEARNING_RATES[backbone] * min(rows / _ROWS_FOR_FULL_RATE, 1)


def default_decay(rows: int) -> float:
    """Returns `Muon`'s own decay, or less for a table so large that it gets few passes."""
    return muon.WEIGHT_DECAY * min(_ROWS_FOR_FULL_DECAY / rows, 1)


def count_steps(recipe: Recipe, model: keras.Model, rows: int, group_size: float = 1.0) -> int:
    """Returns the most steps, which the clock may cut short."""
    if recipe.max_steps is not None:
        return recipe.max_steps
    preset, size = PRESETS[recipe.preset], _batch_size(recipe, rows)
    passes = _PASSES / min(group_size, 4)  # One pass shows the model each group several times.
    useful = max(passes * rows / size, MIN_STEPS)
    if recipe.time_limit:
        return int(useful * (_MORE_WITH_TIME if rows >= 10_000 else 1))
    affordable = preset.max_products / (size * multiplies_per_row(model))
    return int(max(min(preset.max_steps, affordable, useful), 128))


def _batch_size(recipe: Recipe, rows: int) -> int:
    own = 128 if rows < 2048 else 256 if rows < 50_000 else 512 if rows < 200_000 else 1024
    return min(recipe.batch_size or own, rows)


def _batch_size_of_members(rows: int) -> int:
    """In one small network, Muon's part of a step costs as much as 256 rows do."""
    return 128 if rows < 2048 else 512 if rows < 50_000 else 1024
