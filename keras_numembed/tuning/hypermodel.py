"""The hypermodel over the builders and `train`."""

import itertools
import re
from collections.abc import Mapping, Sequence
from typing import Any

import keras
import keras_tuner
from keras_tuner.errors import FailedTrialError, FatalValueError

from keras_numembed.arguments import MAX_SEED, check_choice, check_int
from keras_numembed.backends import is_out_of_memory, release_compiled_functions
from keras_numembed.data.diagnostics import warn
from keras_numembed.layers.kinds import options_of
from keras_numembed.models.builders import BUILDERS
from keras_numembed.models.builders.scaffold import NORMALIZATIONS, Scaffold
from keras_numembed.models.builders.transformer import check_token_embedding
from keras_numembed.training.callbacks import has_diverged
from keras_numembed.training.optimization import compile_model, make_optimizer
from keras_numembed.training.problem import Problem
from keras_numembed.training.protocol import train
from keras_numembed.tuning import manifest
from keras_numembed.tuning.backbones import BACKBONES
from keras_numembed.tuning.objective import Score
from keras_numembed.tuning.ranges import NO_EMBEDDING, SPACES, Ranges, backbone_ranges, narrowed_by
from keras_numembed.tuning.space import (
    Kinds,
    check_kinds,
    check_names,
    declare,
    declared_by_user,
    make_embedding,
    searched_options,
)

_OPTIMIZER_OPTIONS = ("learning_rate", "weight_decay", "ema_momentum")


class NumEmbedHyperModel(keras_tuner.HyperModel):
    """A search over backbones, embeddings, bins and training, for any keras-tuner tuner.

    Each trial adapts on the training rows alone and runs `train`, to which `tuner.search` passes
    its arguments. To fix or narrow a hyperparameter, give the tuner `hyperparameters=`.

    Args:
        num_numerical, task, output_dim, cardinalities, normalization: As in `build_mlp`.
        backbone: `"mlp"`, `"resnet"`, `"transformer"` or `"tabm"`, or a list to choose among.
        embedding: A `NumericalEmbedding` name or None, or a list to choose among.
        embedding_options: Options of `NumericalEmbedding` for every trial, such as `encoding`.
        space: `"default"` suits tens of trials, and its defaults are the builders'. `"paper"`
            is the paper's, and `"paper-large"` its Transformer space from 200,000 rows.
        metric: What to compare on the validation rows: by default the RMSE in the target's
            units or the accuracy; else `"loss"` (for classes), a Keras metric or its name.
        direction: `"min"` or `"max"`, if the metric's name does not say.
        dtype_policy: Set again in each trial, since keras-tuner resets it. By default, the
            global policy at the time of this call.
        seed: Seeds each trial's weights and batches, through `keras.utils.set_random_seed`.
            None leaves them unseeded.

    Attributes:
        objective: The `keras_tuner.Objective` to give a tuner.

    Example:
        >>> hypermodel = NumEmbedHyperModel(8, task="binary", embedding=["PLR", "T-LR"])
        >>> hypermodel.objective.name, hypermodel.objective.direction
        ('val_accuracy', 'max')
    """

    def __init__(
        self,
        num_numerical: int,
        *,
        task: str = "regression",
        output_dim: int = 1,
        cardinalities: Sequence[int] = (),
        backbone: str | Sequence[str] = "mlp",
        embedding: Kinds = "PLR",
        embedding_options: Mapping[str, Any] | None = None,
        normalization: str | None = "quantile",
        space: str = "default",
        metric: Any = None,
        direction: str | None = None,
        dtype_policy: str | None = None,
        seed: int | None = 0,
        name: str | None = None,
    ) -> None:
        super().__init__(name=name)
        scaffold = Scaffold(num_numerical, task, output_dim, cardinalities)
        self.model_arguments = {
            "num_numerical": int(num_numerical),
            "task": task,
            "output_dim": scaffold.output_dim,
            "cardinalities": scaffold.cardinalities,
            "normalization": check_choice("normalization", normalization, (*NORMALIZATIONS, None)),
        }
        self.backbones = check_names("backbone", backbone, tuple(BACKBONES))
        self.embedding_options = dict(embedding_options or {})
        self.embeddings = check_kinds(embedding, self.embedding_options)
        if not num_numerical:
            self.embeddings = [NO_EMBEDDING]
        elif "transformer" in self.backbones:
            for kind in self.embeddings:
                check_token_embedding(None if kind == NO_EMBEDDING else kind)
        self.space = check_choice("space", space, SPACES)
        self.problem = Problem(task, scaffold.output_dim)
        self.score = Score(self.problem, metric, direction)
        self.objective = self.score.objective
        self.dtype_policy = keras.dtype_policies.get(dtype_policy).name
        self._has_global_policy = dtype_policy is None
        self.seed = None if seed is None else check_int("seed", seed, 0, MAX_SEED)
        self._last_built: tuple[Any, int] = (None, 0)

    def describe(self) -> dict[str, Any]:
        """Returns what a search folder must have been made with to be resumed."""
        return {
            **self.model_arguments,
            "backbone": self.backbones,
            "embedding": self.embeddings,
            "embedding_options": self.embedding_options,
            "space": self.space,
            "metric": self.score.config or self.score.name,
            "seed": self.seed,
            "dtype_policy": self.dtype_policy,
        }

    def build(self, hp: keras_tuner.HyperParameters) -> keras.Model:
        """Returns one trial's model, compiled but not yet adapted."""
        release_compiled_functions()
        # With `executions_per_trial`, one `hp` is built several times, each with its own seed.
        last_hp, repeats = self._last_built
        self._last_built = (hp, repeats + 1 if hp is last_hp else 0)
        return self.build_seeded(hp, None if self.seed is None else self.seed + self._last_built[1])

    def build_seeded(self, hp: keras_tuner.HyperParameters, seed: int | None) -> keras.Model:
        """Returns the model for `hp` under the given seed."""
        values = self._values(hp)
        if seed is not None:
            keras.utils.set_random_seed(seed)
        backbone, policy = BACKBONES[values["backbone"]], keras.config.dtype_policy()
        keras.config.set_dtype_policy(self.dtype_policy)
        try:
            model = BUILDERS[values["backbone"]](
                **self.model_arguments,
                embedding=make_embedding(values, self.embedding_options),
                **backbone.arguments({**values, **self.embedding_options}),
            )
        finally:
            if not self._has_global_policy:
                keras.config.set_dtype_policy(policy)
        self.compile(model, **_optimizer_options(values))
        # A checkpoint holds the optimizer's variables, and Keras warns if it cannot load them.
        model.optimizer.build(model.trainable_variables)
        return model

    def compile(self, model: keras.Model, **optimizer_options: Any) -> None:
        """Compiles a model so that `evaluate` reports the search's metric."""
        optimizer = make_optimizer(**optimizer_options)
        compile_model(model, self.problem, optimizer, self.score.extra_metrics())

    def fit(
        self,
        hp: keras_tuner.HyperParameters,
        model: keras.Model,
        x: Any,
        y: Any = None,
        **kwargs: Any,
    ) -> keras.callbacks.History:
        """Runs `train`. Divergence or lack of memory fails the trial; bad input ends the search."""
        values = self._values(hp)
        if "batch_size" in values:
            kwargs["batch_size"] = values["batch_size"]
        kwargs = {**BACKBONES[values["backbone"]].training, **kwargs}
        try:
            self._check_arguments(x, y, kwargs)
            history = train(
                model,
                x,
                y,
                **_optimizer_options(values),
                metrics=[*self.score.extra_metrics(), *kwargs.pop("metrics", ())],
                monitor=self.objective.name,
                mode=self.objective.direction,
                **kwargs,
            )
        except FloatingPointError as error:
            raise FailedTrialError(str(error)) from None
        except Exception as error:
            if is_out_of_memory(error):
                reason = " ".join(str(error).split())[:500]
                raise FailedTrialError(f"The trial ran out of memory. {reason}") from None
            if isinstance(error, ValueError | TypeError) and model.train_function is None:
                raise FatalValueError(str(error)) from error  # Every trial would fail alike.
            raise
        if has_diverged({name: scores[-1] for name, scores in history.history.items()}):
            raise FailedTrialError(f"Training diverged in epoch {history.epoch[-1] + 1}.")
        return history

    def _check_arguments(self, x: Any, y: Any, kwargs: Mapping[str, Any]) -> None:
        if kwargs.get("validation_data") is None:
            raise ValueError("A search needs `validation_data` to compare its trials.")
        if searched := sorted(set(_OPTIMIZER_OPTIONS) & set(kwargs)):
            raise ValueError(
                f"{searched} are searched. To fix one, give the tuner `hyperparameters=` with "
                "`hp.Fixed(name, value)`."
            )
        # keras-tuner's own tuners reuse any folder. Their callback is the only way to find it.
        for callback in kwargs.get("callbacks", ()):
            if isinstance(tuner := getattr(callback, "tuner", None), keras_tuner.Tuner):
                manifest.claim(
                    tuner.project_dir,
                    hypermodel=self.describe(),
                    data=manifest.digest(x, y, kwargs),
                )

    def _values(self, hp: keras_tuner.HyperParameters) -> dict[str, Any]:
        choices = {"backbone": self.backbones, "embedding": self.embeddings}
        values = declare(hp, choices, self._ranges)
        return declared_by_user(hp, self._optional_names()) | values

    def _optional_names(self) -> set[str]:
        """Returns the names that count if the user declares them, whatever the space."""
        kinds = [kind for kind in self.embeddings if kind != NO_EMBEDDING]
        names = [*map(options_of, kinds), *(BACKBONES[name].optional for name in self.backbones)]
        return {"batch_size", "ema_momentum"}.union(*names)

    def declare_hyperparameters(self, hp: keras_tuner.HyperParameters) -> None:
        """Warns of names that the user declared and no trial would read."""
        pairs = itertools.product(self.backbones, self.embeddings)
        known = {"backbone", "embedding"}.union(
            self._optional_names(), *(self._ranges(*pair) for pair in pairs)
        )
        prefixes = f"^(use_)?(({'|'.join(BACKBONES)}|fourier)_)?"
        unread = [p.name for p in hp.space if re.sub(prefixes, "", p.name) not in known]
        if unread and type(self) is NumEmbedHyperModel:  # A subclass may read them.
            warn(f"The hyperparameters {unread} change nothing. This search has {sorted(known)}.")

    def _ranges(self, backbone: str, kind: str) -> Ranges:
        own = backbone_ranges(self.space, check_choice("backbone", backbone, BACKBONES))
        searched = searched_options(self.space, kind, self.embedding_options)
        ranges = narrowed_by(self.space, backbone, searched) | own
        return {name: ranges[name] for name in ranges if name not in self.embedding_options}


def _optimizer_options(values: Mapping[str, Any]) -> dict[str, Any]:
    return {name: values[name] for name in _OPTIMIZER_OPTIONS if name in values}
