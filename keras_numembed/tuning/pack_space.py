"""The space whose trials are the members of packs."""

import math
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import keras
import keras_tuner
from keras_tuner.errors import FatalValueError

from keras_numembed.arguments import check_float, check_int, check_rate
from keras_numembed.data.schema import Schema
from keras_numembed.models.builders.pack import BLOCK_DIM, build_pack
from keras_numembed.models.table_model import uncompiled
from keras_numembed.tabular.backbones.packed_mlp import MAX_BLOCKS
from keras_numembed.training.callbacks import Deadline, History, deadline_after
from keras_numembed.training.compiling import compile_model
from keras_numembed.training.loop import build_before_fit
from keras_numembed.training.pack import limits
from keras_numembed.training.pack.choosing import calibrate
from keras_numembed.training.pack.members import Member
from keras_numembed.training.pack.trainer import PackTrainer, Result
from keras_numembed.training.recipe import Recipe, make_muon, pack_spans, read_split
from keras_numembed.tuning.ranges import Range, Ranges
from keras_numembed.tuning.recipe_space import head_arguments
from keras_numembed.tuning.space import declare, declared_by_user
from keras_numembed.tuning.trials import Trial

NO_HYPERBAND = (
    "Hyperband gives its trials different epochs, and a pack's members share theirs. Search "
    "space='pack' with `TPETuner`."
)
_SHAPES = ("block_dim", "num_bins")
_SHARED = (*_SHAPES, "batch_size")
_OF_THE_ROWS = ("sample_weight", "validation_data", "validation_split", "groups")


@dataclass(frozen=True)
class PackSpace:
    """A trial's model is a pack of one. Its methods are `BuilderSpace`'s."""

    schema: Schema
    model_arguments: Mapping[str, Any]

    def values(self, hp: keras_tuner.HyperParameters) -> dict[str, Any]:
        _check_space(hp, self._ranges())
        return declared_by_user(hp, _SHARED) | declare(hp, {}, self._ranges)

    def names(self) -> set[str]:
        return {*self._ranges(), *_SHARED}

    def may_lack_embedding(self, values: Mapping[str, Any]) -> bool:
        return False

    def seed_offset(self, values: Mapping[str, Any]) -> int:
        """A member draws its own weights, by `PackSearch.member`."""
        return 0

    def build(self, values: Mapping[str, Any]) -> tuple[keras.Model, dict[str, Any]]:
        sizes = {name: values[name] for name in _SHAPES if name in values}
        model = build_pack(self.schema, 1, **sizes, **head_arguments(self.model_arguments))
        recipe = Recipe(learning_rate=values["learning_rate"], weight_decay=values["weight_decay"])
        return model, {"optimizer": make_muon(recipe, self.schema.num_rows)}

    def train(
        self,
        values: Mapping[str, Any],
        trial: Trial,
        model: keras.Model,
        x: Any,
        y: Any,
        **kwargs: Any,
    ) -> History:
        """Trains one member alone, as keras-tuner's own tuners and `retrain` ask."""
        callbacks = kwargs.pop("callbacks")
        search = PackSearch(model, values, x, y, kwargs, most=1)
        (result,) = search.run([values], callbacks)
        history = search.score(result)
        if search.trainer.split.whole:
            search.trainer.refit(model, [(result.best.member, result.best.epoch + 1)])
        return history

    def train_default(
        self, values: Mapping[str, Any], x: Any, y: Any, options: Mapping[str, Any]
    ) -> keras.Model:
        """Returns the recipe's trained model, with the sizes that all trials share, uncompiled."""
        recipe = Recipe(
            backbone_options={"block_dim": values.get("block_dim", BLOCK_DIM)},
            num_bins=values.get("num_bins"),
            batch_size=values.get("batch_size"),
        )
        model = recipe.build(self.schema, **head_arguments(self.model_arguments))
        recipe.train(model, x, y, **options)
        return uncompiled(model)

    def _ranges(self) -> Ranges:
        spans = pack_spans(Recipe(), self.schema.num_rows)
        return {name: Range(*span) for name, span in spans.items()}


class PackSearch:
    """Trains and scores trials, on the rows and with the options that `search` was given.

    Args:
        single: An untrained trial's model. `score` gives it each member's weights in turn.
        values: Any trial's. They hold what all members share.
        x, y, options: As in `train`.
        most: The most members that a pack needs.
        seconds: The time that the first pack should fit in.
    """

    def __init__(
        self,
        single: keras.Model,
        values: Mapping[str, Any],
        x: Any,
        y: Any,
        options: Mapping[str, Any],
        most: float,
        seconds: float = math.inf,
    ) -> None:
        options = {"batch_size": values.get("batch_size"), **options}
        options = {key: one for key, one in options.items() if key not in ("monitor", "mode")}
        limits.check_options(single, options)
        self.time_limit = options.pop("time_limit", None)
        rows = {name: options.pop(name) for name in _OF_THE_ROWS if name in options}
        recipe, options = Recipe()._with_own_options(options)
        split = read_split(single, x, y, options, refit=recipe.refit, **rows)
        settings = recipe._settings(split, **options)
        size = int(min(limits.count_members(single, settings, seconds), most))
        self.trainer = trainer = PackTrainer(split, settings, size)

        plan, training, validation, _ = trainer.rows
        assert validation is not None
        own = replace(settings, optimizer=single.optimizer)
        compile_model(single, plan, training.rows, own, steps_per_epoch=1)
        self._scored = validation.scoring_batches(plan)
        build_before_fit(single, self._scored.first)

    def member(self, values: Mapping[str, Any]) -> Member:
        """Returns a trial's member, whose seed does not depend on the pack that it is in."""
        settings = {name: values[name] for name in sorted(values) if name not in _SHARED}
        text = " ".join(f"{value:.6g}" for value in settings.values())
        return Member(settings, self.trainer.seed + zlib.crc32(text.encode()))

    def run(self, values: Sequence[Mapping[str, Any]], callbacks: Sequence[Any]) -> list[Result]:
        """Trains one pack."""
        clock = [Deadline(deadline_after(self.time_limit))] if self.time_limit else []
        return self.trainer.run(list(map(self.member, values)), [*callbacks, *clock])

    def score(self, result: Result) -> History:
        """Gives the single model a member's best weights, and returns that epoch's scores."""
        if result.last.loss == math.inf:
            raise FloatingPointError("Training diverged. Lower `learning_rate`.")
        single, plan = self.trainer.single, self.trainer.rows.plan
        single.set_weights(result.best.weights)
        if any(output.has_quantiles for output in plan.outputs):
            calibrate(single, self.trainer.judge)
        scores = single.evaluate(self._scored, return_dict=True, verbose=0)
        history = History()
        history.set_model(single)
        history.on_train_begin()
        history.on_epoch_end(result.best.epoch, {f"val_{name}": scores[name] for name in scores})
        return history


def _check_space(hp: keras_tuner.HyperParameters, ranges: Ranges) -> None:
    """Refuses a narrowed or widened space that the members of one pack could not share."""
    if "tuner/epochs" in hp.values:
        raise FatalValueError(NO_HYPERBAND)
    for one in hp.space:
        allowed = [one.min_value, one.max_value] if hasattr(one, "min_value") else [*one.values]
        if one.name in _SHARED and len(set(allowed)) > 1:
            raise ValueError(
                f"The members of a pack share their {one.name!r}. Give it with `hp.Fixed`."
            )
        for value in allowed if one.name in ranges else ():
            if one.name == "dropout":
                check_rate(one.name, value)
            elif one.name.endswith("blocks"):
                check_int(one.name, value, int(one.name == "num_blocks"), MAX_BLOCKS)
            else:
                check_float(one.name, value, allow_zero=one.name == "weight_decay")
