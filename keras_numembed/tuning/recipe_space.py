"""The space around the recipe: its ranges, the recipe of a trial, and stopping a hopeless one."""

import contextlib
import math
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import keras
import keras_tuner
import numpy as np

from keras_numembed.data.schema import Schema
from keras_numembed.files import write_json
from keras_numembed.tabular.features.recipe_embedding import default_num_bins
from keras_numembed.training import recipe as defaults
from keras_numembed.training.callbacks import seconds_until
from keras_numembed.training.recipe import Recipe, count_steps, default_decay, make_muon
from keras_numembed.tuning import manifest
from keras_numembed.tuning.ranges import Range, Ranges
from keras_numembed.tuning.space import declare, declared_by_user
from keras_numembed.tuning.trials import Trial

INITIAL_TRIALS = (
    {"dropout_blocks": 4, "max_dropout": 0.2, "weight_decay_factor": 1.5, "steps_factor": 1.5},
    {"num_bins": 96, "fine_sigma": 8.0, "weight_decay_factor": 2.0, "steps_factor": 1.5},
    {"block_dim": 256, "dropout_blocks": 4, "max_dropout": 0.25, "steps_factor": 2.0},
    {"block_dim": 192, "num_bins": 8, "sigma": 0.3, "weight_decay_factor": 0.5},
)
"""What to try after the recipe, which is small to be quick. They differ, so as to average well."""
_OPTIONAL = ("batch_size", "num_members")
_CURVE = "curve.json"
_MIN_CURVES = 3
_FIRST_LOOK = 1 / 3
_FINAL_MARGIN, _EARLY_MARGIN = 0.02, 0.3  # A well regularised trial trails at first, and wins late.


@dataclass(frozen=True)
class RecipeSpace:
    """The space whose defaults are the recipe's for one table. Its methods are `BuilderSpace`'s."""

    schema: Schema
    model_arguments: Mapping[str, Any]

    def values(self, hp: keras_tuner.HyperParameters) -> dict[str, Any]:
        values = declare(hp, {}, self._ranges)
        return declared_by_user(hp, _OPTIONAL) | values

    def names(self) -> set[str]:
        return {*self._ranges(), *_OPTIONAL}

    def may_lack_embedding(self, values: Mapping[str, Any]) -> bool:
        return False

    def seed_offset(self, values: Mapping[str, Any]) -> int:
        """Gives each trial but the recipe itself a seed of its own: unlike models average best."""
        changed = (
            f"{name}={values[name]:.6g}"
            for name, allowed in self._ranges().items()
            if not math.isclose(values[name], allowed.default, rel_tol=1e-6)
        )
        return zlib.crc32(" ".join(changed).encode())

    def build(self, values: Mapping[str, Any]) -> tuple[keras.Model, dict[str, Any]]:
        recipe = self._recipe(values)
        model = recipe.build(self.schema, **head_arguments(self.model_arguments))
        return model, {"optimizer": make_muon(recipe, self.schema.num_rows)}

    def train(
        self,
        values: Mapping[str, Any],
        trial: Trial,
        model: keras.Model,
        x: Any,
        y: Any,
        **kwargs: Any,
    ) -> Any:
        if trial.folder:
            kwargs["callbacks"].append(Pruning(trial.folder))
        if trial.end < math.inf:  # The last trial gets the time that is left.
            left = seconds_until(trial.end)
            kwargs["time_limit"] = min(kwargs.get("time_limit") or left, left)
        recipe = self._recipe(values)
        steps = round(count_steps(recipe, model, self.schema.num_rows) * values["steps_factor"])
        return replace(recipe, max_steps=steps).train(model, x, y, **kwargs)

    def _ranges(self) -> Ranges:
        recipe, tabm = Recipe(), defaults.TABM
        return {
            "learning_rate": Range(4e-3, 3e-2, defaults.LEARNING_RATES["tabm"], log=True),
            "weight_decay_factor": Range(0.1, 5.0, 1.0, log=True),
            "steps_factor": Range(0.5, 2.0, 1.0, log=True),
            "num_blocks": Range(2, 4, tabm["num_blocks"]),
            "block_dim": Range(128, 256, defaults.PRESETS["default"].block_dim, step=64),
            "max_dropout": Range(0.0, 0.5, tabm["dropout"][1]),
            "dropout_blocks": Range(1, 4, tabm["dropout_blocks"]),
            "num_bins": Range(4, 128, default_num_bins(self.schema), log=True),
            "sigma": Range(0.02, 1.0, recipe.sigma or 0, log=True),
            "fine_sigma": Range(0.5, 30.0, recipe.fine_sigma or 0, log=True),
        }

    def _recipe(self, values: Mapping[str, Any]) -> Recipe:
        names = ("num_blocks", "block_dim", "num_members", "dropout_blocks")
        sizes = {key: values[key] for key in names if key in values}
        return Recipe(
            weight_decay=default_decay(self.schema.num_rows) * values["weight_decay_factor"],
            backbone_options={**sizes, "dropout": (0.0, values["max_dropout"])},
            batch_size=values.get("batch_size"),
            **{name: values[name] for name in ("learning_rate", "num_bins", "sigma", "fine_sigma")},
        )


def head_arguments(model_arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Returns those of a builder's arguments that `Recipe.build` takes too."""
    own = {"num_numerical", "cardinalities", "normalization"}
    return {key: one for key, one in model_arguments.items() if key not in own}


class Pruning(keras.callbacks.Callback):
    """Stops a trial whose loss trails that of three quarters of the others, as far into each.

    Args:
        folder: The trial's own, where it leaves its curve for later ones.
    """

    def __init__(self, folder: Path) -> None:
        super().__init__()
        self.folder, self.curve, self.others = folder, [[0.0, math.inf]], list[Any]()
        for path in set(folder.parent.glob(f"trial_*/{_CURVE}")) - {folder / _CURVE}:
            with contextlib.suppress(ValueError, KeyError):
                self.others.append(np.transpose(manifest.read_state(path)["curve"]))

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        progress, best = (
            (epoch + 1) / self.params["epochs"],
            min(self.curve[-1][1], logs["val_loss"]),
        )
        self.curve.append([progress, best])
        if progress >= _FIRST_LOOK and len(self.others) >= _MIN_CURVES:
            others = [np.interp(progress, *curve) for curve in self.others]
            margin = _FINAL_MARGIN + _EARLY_MARGIN * (1 - progress) ** 2
            if best > max(np.quantile(others, 0.75), min(others) + margin * abs(min(others))):
                self.model.stop_training = True

    def on_train_end(self, logs: Any = None) -> None:
        if math.isfinite(self.curve[-1][1]):
            write_json(self.folder / _CURVE, {"curve": self.curve[1:]})
