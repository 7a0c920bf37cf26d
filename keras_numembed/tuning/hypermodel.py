"""The hypermodel over the builders and `train`."""

import contextlib
import re
import weakref
from collections.abc import Mapping, Sequence
from typing import Any

import keras
import keras_tuner
from keras_tuner.errors import FailedTrialError

from keras_numembed.arguments import MAX_SEED, check_choice, check_int
from keras_numembed.data.schema import Schema
from keras_numembed.exceptions import SettingsWarning, warn
from keras_numembed.layers.base.adaptive import reusing_states
from keras_numembed.layers.base.layer import default_dtype_policy
from keras_numembed.models.builders.scaffold import Scaffold
from keras_numembed.models.builders.transformer import check_token_embedding
from keras_numembed.models.outputs import describe_outputs
from keras_numembed.tabular.features.choices import NORMALIZATIONS
from keras_numembed.tabular.features.constraints import check_backbone
from keras_numembed.training.callbacks import has_diverged
from keras_numembed.training.compile_plan import CompilePlan
from keras_numembed.training.optimization import make_optimizer
from keras_numembed.training.randomness import borrowed_randomness
from keras_numembed.training.settings import Settings
from keras_numembed.tuning import manifest
from keras_numembed.tuning.backbones import BACKBONES
from keras_numembed.tuning.builder_space import OPTIMIZER_OPTIONS, BuilderSpace
from keras_numembed.tuning.fingerprints import describe_call, digest_schema
from keras_numembed.tuning.groups import check_groups
from keras_numembed.tuning.pack_space import PackSpace
from keras_numembed.tuning.ranges import NO_EMBEDDING, SPACES
from keras_numembed.tuning.recipe_space import INITIAL_TRIALS, RecipeSpace
from keras_numembed.tuning.search_metric import SearchMetric
from keras_numembed.tuning.space import (
    Kinds,
    check_kinds,
    check_names,
)
from keras_numembed.tuning.trials import Trial, release_compiled_functions, sorting_errors

_WITH_A_SCHEMA: dict[str, Any] = {"recipe": RecipeSpace, "pack": PackSpace}
_OF_HYPERBAND = ("epochs", "initial_epoch")  # It sets these for each trial.


class NumEmbedHyperModel(keras_tuner.HyperModel):
    """A search over backbones, embeddings, bins and training, for any keras-tuner tuner.

    Each trial adapts on the training rows alone and runs `train`, to which `tuner.search` passes
    its arguments. To fix or narrow a hyperparameter, give the tuner `hyperparameters=`.

    Args:
        num_numerical, task, output_dim, cardinalities, normalization: As in `build_mlp`. With a
            `Schema`, the search and its models take raw tables.
        loss, tweedie_power, monotonic_cst: As in `build_mlp`.
        backbone: `"mlp"`, `"resnet"`, `"transformer"` or `"tabm"`, or a list to choose among.
        embedding: A `NumericalEmbedding` name or None, or a list to choose among.
        embedding_options: Options of `NumericalEmbedding` for every trial, such as `encoding`.
        feature_groups: A dict from names to lists of columns, such as `group_features` gives. Each
            group then has its own choice among `embedding`, as `embedding_of_<name>`.
        space: `"recipe"` starts from the `Recipe`, and needs a schema; it brings its own backbone,
            embedding and normalisation. `"pack"` does too: its trials are small networks, which our
            tuners train dozens at a time. `"default"` suits tens of trials, and its defaults are
            the builders'. `"paper"` is the paper's, and `"paper-large"` its Transformer space from
            200,000 rows.
        metric: What to compare on the validation rows: `"loss"`, a Keras metric or its name. By
            default the RMSE under squared error, and else the loss. For classes without a schema
            the default is the accuracy of the epoch with the best loss, ties going to the loss.
        direction: `"min"` or `"max"`, for a metric that is not Keras's.
        dtype_policy: Set again in each trial, since keras-tuner resets it. By default, the
            global policy at the time of this call.
        seed: Seeds each trial's weights and batches, and nothing else in the process. None leaves
            them unseeded.

    Attributes:
        objective: The `keras_tuner.Objective` to give a tuner.
        leads: What `TPETuner` tries after the defaults, as in `TPEOracle`.

    Example:
        >>> hypermodel = NumEmbedHyperModel(8, task="binary", embedding=["PLR", "T-LR"])
        >>> hypermodel.objective.name, hypermodel.objective.direction
        ('val_accuracy', 'max')
    """

    def __init__(
        self,
        num_numerical: int | Schema,
        *,
        task: Any = None,
        output_dim: Any = None,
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
        loss: Any = None,
        tweedie_power: float = 1.5,
        monotonic_cst: Any = None,
        feature_groups: Mapping[str, Sequence[Any]] | None = None,
    ) -> None:
        super().__init__(name=name)
        scaffold = Scaffold(
            num_numerical, task, output_dim, cardinalities, loss, tweedie_power, monotonic_cst
        )
        self.schema: Any = scaffold.schema
        head = scaffold.outputs[0] if scaffold.outputs[0].name is None else None
        self.model_arguments = {
            "num_numerical": self.schema or len(scaffold.table.numerical),
            "task": head.task if head else task,
            "output_dim": head.units if head else output_dim,
            "cardinalities": [] if self.schema else scaffold.table.cardinalities,
            "normalization": check_choice("normalization", normalization, (*NORMALIZATIONS, None)),
        }
        # A folder records these, so each is left out where it was not given.
        if loss is not None:
            self.model_arguments |= {"loss": loss, "tweedie_power": tweedie_power}
        if scaffold.table.constraints:
            self.model_arguments["monotonic_cst"] = scaffold.table.constraints
        self.backbones = check_names("backbone", backbone, tuple(BACKBONES))
        for one in self.backbones if scaffold.table.constraints else ():
            check_backbone(one)
        self.embedding_options = dict(embedding_options or {})
        self.embeddings = check_kinds(embedding, self.embedding_options)
        if not scaffold.table.numerical:
            self.embeddings = [NO_EMBEDDING]
        elif "transformer" in self.backbones:
            for kind in self.embeddings:
                check_token_embedding(None if kind == NO_EMBEDDING else kind)
        self.space = check_choice("space", space, (*SPACES, *_WITH_A_SCHEMA))
        self.leads = INITIAL_TRIALS if space == "recipe" else None
        self.feature_groups = check_groups(feature_groups, scaffold, self.embeddings)
        self._space: BuilderSpace | RecipeSpace | PackSpace
        if space in SPACES:
            choices = self.backbones, self.embeddings, self.embedding_options, self.feature_groups
            self._space = BuilderSpace(space, self.model_arguments, *choices)
        elif (
            self.schema
            and (backbone, embedding, normalization) == ("mlp", "PLR", "quantile")
            and not embedding_options
        ):
            self._space = _WITH_A_SCHEMA[space](self.schema, self.model_arguments)
        else:
            raise ValueError(
                f"space={space!r} needs a `Schema`, and takes no `backbone`, `embedding`, "
                f"`embedding_options` or `normalization`. Received: {type(num_numerical)}, "
                f"{backbone!r}, {embedding!r}, {embedding_options!r} and {normalization!r}"
            )
        with borrowed_randomness(0):  # The heads alone say what the trials will report.
            heads = scaffold.finish(scaffold.flat_features(None, None, False, False)[0], "heads")
        self.training_objective = CompilePlan.infer(describe_outputs(heads))
        self.score = SearchMetric(
            self.training_objective, metric, direction, prefers_loss=bool(self.schema)
        )
        self.objective = self.score.objective
        self.dtype_policy = keras.dtype_policies.get(dtype_policy).name
        self._has_global_policy = dtype_policy is None
        self.seed = None if seed is None else check_int("seed", seed, 0, MAX_SEED)
        self._seeds: Any = weakref.WeakKeyDictionary()
        self._last_built: tuple[Any, int] = (None, 0)
        self._adapted_states: dict[Any, Any] = {}

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_seeds": None}  # They belong to this process's models.

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        self._seeds = weakref.WeakKeyDictionary()

    def _describe(self) -> dict[str, Any]:
        """Returns what a search folder must have been made with to be resumed."""
        return {
            **self.model_arguments,
            **({"num_numerical": digest_schema(self.schema)} if self.schema else {}),
            "backbone": self.backbones,
            "embedding": self.embeddings,
            "embedding_options": self.embedding_options,
            **({"feature_groups": self.feature_groups} if self.feature_groups else {}),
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
        offset = self._last_built[1] + self._space.seed_offset(self._space.values(hp))
        return self._build_seeded(hp, None if self.seed is None else self.seed + offset)

    def _build_seeded(self, hp: keras_tuner.HyperParameters, seed: int | None) -> keras.Model:
        """Returns the model for `hp` under the given seed."""
        values = self._space.values(hp)
        with seeded(seed):
            model = self._make_model(values)
        self._seeds[model] = seed if seed is None else seed + MAX_SEED
        return model

    def _make_model(self, values: Mapping[str, Any]) -> keras.Model:
        if self._has_global_policy:
            keras.config.set_dtype_policy(self.dtype_policy)
        with default_dtype_policy(self.dtype_policy):
            model, options = self._space.build(values)
        # So `evaluate` reports the search's metric.
        arguments = self.training_objective.compile_arguments(self.score.extra_metrics())
        model.compile(make_optimizer(model, Settings(**options)), **arguments)
        # A checkpoint holds the optimizer's variables, and Keras warns if it cannot load them.
        model.optimizer.build(model.trainable_variables)
        return model

    def fit(
        self,
        hp: keras_tuner.HyperParameters,
        model: keras.Model,
        x: Any,
        y: Any = None,
        **kwargs: Any,
    ) -> dict[str, float]:
        """Runs `train`, and returns the best epoch's scores. `model.history` has every epoch's.

        Divergence or lack of memory fails the trial; bad input ends the search.
        """
        values = self._space.values(hp)
        trial, (monitor, mode) = Trial(kwargs.pop("callbacks", None)), self.score.monitor
        own = trial.saver and trial.saver.objective
        if own and own.name != self.objective.name and not hasattr(own, "objectives"):
            monitor, mode = own.name, own.direction
        if extra := self.score.extra_metrics():
            kwargs["metrics"] = [*extra, *(kwargs.get("metrics") or ())]
        may_suit_others = self._space.may_lack_embedding(values)
        with sorting_errors(trial.has_begun, may_suit_others), seeded(self._seeds.get(model)):
            self._check_arguments(trial, hp, x, y, kwargs | {"callbacks": trial.callbacks})
            kwargs |= {"monitor": monitor, "mode": mode, "callbacks": trial.callbacks}
            with reusing_states(self._adapted_states):
                history = self._space.train(values, trial, model, x, y, **kwargs)
        if has_diverged({name: scores[-1] for name, scores in history.history.items()}):
            raise FailedTrialError(f"Training diverged in epoch {history.epoch[-1] + 1}.")
        scores = self.score.result_of(history)
        if own and hasattr(own, "objectives"):  # keras-tuner sums those only from a `History`.
            scores[own.name] = own.get_value(scores)
        trial.save(model, scores)
        return scores

    def _check_options(self, kwargs: Mapping[str, Any]) -> None:
        if kwargs.get("validation_data") is None and not kwargs.get("validation_split"):
            raise ValueError(
                "A search needs `validation_data` or `validation_split` to compare trials."
            )
        if searched := sorted(set(OPTIMIZER_OPTIONS) & set(kwargs)):
            raise ValueError(
                f"{searched} are searched. To fix one, give the tuner `hyperparameters=` with "
                "`hp.Fixed(name, value)`."
            )

    def _check_arguments(
        self, trial: Trial, hp: Any, x: Any, y: Any, kwargs: Mapping[str, Any]
    ) -> None:
        self._check_options(kwargs)
        if self.training_objective.only_output:
            trial.check_objective(self.training_objective.metrics(kwargs.get("metrics"))[0])
        # keras-tuner's own tuners reuse any folder. Their callback is the only way to find it.
        if trial.folder and not hasattr(trial.tuner, "_identity"):
            given = {"x": x, "y": y, **kwargs}
            for name in ("metrics", *(_OF_HYPERBAND if "tuner/epochs" in hp.values else ())):
                given.pop(name, None)
            manifest.claim(trial.folder.parent, hypermodel=self._describe(), **describe_call(given))

    def declare_hyperparameters(self, hp: keras_tuner.HyperParameters) -> None:
        """Warns of names that the user declared and no trial would read."""
        known = self._space.names()
        prefixes = f"^(use_)?(({'|'.join(BACKBONES)}|fourier)_)?"
        unread = [p.name for p in hp.space if re.sub(prefixes, "", p.name) not in known]
        if unread and type(self) is NumEmbedHyperModel:  # A subclass may read them.
            warn(
                f"The hyperparameters {unread} change nothing. This search has {sorted(known)}.",
                SettingsWarning,
            )


def seeded(seed: int | None) -> Any:
    """Returns a context with that seed, or with none."""
    return contextlib.nullcontext() if seed is None else borrowed_randomness(seed)
