"""Declares the ranges to keras-tuner, each once and only where it matters."""

import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import keras_tuner
from keras_tuner.engine import hyperparameters

from keras_numembed.arguments import check_choice
from keras_numembed.internals import open_conditions, scoped_name, tuner_parts
from keras_numembed.layers.base.binned import BIN_OPTIONS
from keras_numembed.layers.kinds import DEFAULT_ENCODING, KINDS, options_of
from keras_numembed.layers.numerical_embedding import NumericalEmbedding
from keras_numembed.tuning.ranges import NO_EMBEDDING, SPACES, Range, Ranges, embedding_ranges

Kinds = str | Sequence[str | None] | None


def tune_embedding(
    hp: keras_tuner.HyperParameters,
    embedding: Kinds = "PLR",
    *,
    space: str = "default",
    **options: Any,
) -> NumericalEmbedding | None:
    """Declares an embedding's hyperparameters inside your own hypermodel, and returns the layer.

    Give that to `TableFeatures` as its `embedding`, and `TableModel.wrap` the model. Without a
    schema, call `adapt` on the model in your `build`, since each trial needs its own bins.

    Args:
        hp: The argument of your `build`.
        embedding: A name, or a list to choose among, in which None means no embedding. The result
            is then None too, which `TableFeatures` takes and `model.add` does not.
        space: `"default"` or `"paper"`.
        **options: Options of `NumericalEmbedding`, which are then not searched. Each goes to the
            kinds that use it.

    Example:
        >>> import keras_tuner
        >>> hp = keras_tuner.HyperParameters()
        >>> tune_embedding(hp, "PLR", embedding_dim=16).kind
        'PLR'
        >>> hp.values
        {'embedding': 'PLR', 'num_frequencies': 48, 'sigma': 0.01}
    """
    check_choice("space", space, SPACES)
    kinds = check_kinds(embedding, options)
    values = declare(hp, {"embedding": kinds}, lambda kind: searched_options(space, kind, options))
    return make_embedding(values, options) if values else None


def check_names(name: str, value: Any, choices: Sequence[str | None]) -> list[Any]:
    """Returns one name, or a list of them, as a list without repeats."""
    names = list(value) if isinstance(value, list | tuple) else [value]
    return list(dict.fromkeys(check_choice(name, item, choices) for item in names or [value]))


def check_kinds(embedding: Kinds, options: Mapping[str, Any]) -> list[str]:
    """Returns the embeddings' names, if one of them uses each of the fixed options."""
    kinds = [kind or NO_EMBEDDING for kind in check_names("embedding", embedding, (*KINDS, None))]
    used = set().union(*(_fixed_options(kind, options) for kind in kinds))
    if unused := sorted(set(options) - used):
        raise ValueError(f"None of the embeddings {kinds} uses these options. Received: {unused}")
    return kinds


def searched_options(space: str, kind: str, options: Mapping[str, Any]) -> Ranges:
    """Returns the ranges of an embedding's options that are not fixed."""
    ranges = embedding_ranges(space, kind, options.get("encoding", DEFAULT_ENCODING))
    fixed = {*options, *(BIN_OPTIONS if "bin_edges" in options else ())}
    return {name: range_ for name, range_ in ranges.items() if name not in fixed}


def make_embedding(values: Mapping[str, Any], options: Mapping[str, Any]) -> Any:
    """Returns the layer, or None, for a trial's values and the fixed options."""
    if (kind := values["embedding"]) == NO_EMBEDDING:
        return None
    options = {"name": "embedding", **_fixed_options(kind, {**values, **options})}
    return NumericalEmbedding(kind, **options)


def declare(
    hp: keras_tuner.HyperParameters,
    choices: Mapping[str, Sequence[str]],
    ranges_of: Callable[..., Ranges],
) -> dict[str, Any]:
    """Declares the choices and all that they lead to, and returns the active values.

    `ranges_of` takes one value of each choice. keras-tuner cannot hold one name in two
    conditional scopes, so a range is declared once, under all the choices that share it.
    """
    values = {name: hp.Choice(name, list(options)) for name, options in choices.items()}
    # The user may have fixed or narrowed a choice.
    offered = [list(_find(hp, name).values) for name in choices]
    uses: dict[str, dict[Range, list[tuple[str, ...]]]] = {}
    for combination in itertools.product(*offered):
        for name, range_ in ranges_of(*combination).items():
            variants = uses.setdefault(name, {})
            same = (r for r in variants if replace(r, default=range_.default) == range_)
            variants.setdefault(next(same, range_), []).append(combination)

    is_active = None not in values.values()  # The user's own scope around this may be inactive.
    for name, variants in uses.items():
        is_users = _find(hp, name) is not None
        for range_, combinations in variants.items():
            needs_prefix = len(variants) > 1 and range_.owner and not is_users
            full_name = f"{range_.owner}_{name}" if needs_prefix else name
            parents = [
                _when(hp, choice, list(dict.fromkeys(chosen)))
                for choice, chosen, every in zip(
                    choices, zip(*combinations, strict=True), offered, strict=True
                )
                if set(chosen) != set(every)
            ]
            if _find(hp, full_name) is None:
                _declare_range(hp, full_name, range_, parents)
            if tuple(values[choice] for choice in choices) in combinations:
                # Zero if a coin flip, or too few layers, switched it off.
                is_on = hp.is_active(scoped_name(hp, full_name))
                values[name] = hp.get(full_name) if is_on else 0
    return values if is_active else {}


def declared_by_user(hp: keras_tuner.HyperParameters, names: Iterable[str]) -> dict[str, Any]:
    """Returns the values of those names that are declared with no condition of their own."""
    return {name: hp.get(name) for name in names if _find(hp, name) is not None}


def _declare_range(
    hp: keras_tuner.HyperParameters, name: str, range_: Range, parents: list[Any]
) -> None:
    # `conditional_scope` can nest only a parent declared in the enclosing scope, so conditions
    # on two independent choices have to be attached directly.
    def add(kind: Any, name: str, *args: Any, **kwargs: Any) -> None:
        if _find(hp, name) is None:
            when = [*open_conditions(hp), *parents]
            hp.merge(
                [kind(scoped_name(hp, name), *args, conditions=when, **kwargs)], overwrite=False
            )

    if range_.or_zero:
        add(hyperparameters.Boolean, f"use_{name}", default=bool(range_.default))
        parents = [*parents, _when(hp, f"use_{name}", [True])]
    if range_.min_layers:
        parents = [*parents, _when(hp, "num_layers", list(range(range_.min_layers, 33)))]
    if range_.low == range_.high:
        add(hyperparameters.Fixed, name, range_.low)
        return
    add(
        hyperparameters.Int if isinstance(range_.low, int) else hyperparameters.Float,
        name,
        range_.low,
        range_.high,
        step=range_.step,
        sampling="log" if range_.log else "linear",
        default=max(range_.default, range_.low),
    )


def _find(hp: keras_tuner.HyperParameters, name: str) -> Any:
    """Returns the hyperparameter of this name that has no conditions but the current scope's."""
    name = scoped_name(hp, name)
    return next(
        (p for p in hp.space if p.name == name and p.conditions == open_conditions(hp)), None
    )


def _when(hp: keras_tuner.HyperParameters, parent: str, values: list[Any]) -> Any:
    *_, condition = tuner_parts()
    return condition(scoped_name(hp, parent), values)


def _fixed_options(kind: str, options: Mapping[str, Any]) -> dict[str, Any]:
    if kind == NO_EMBEDDING:
        return {}
    used = options_of(kind, options.get("encoding", DEFAULT_ENCODING))
    used |= {"allow_missing", "name"}
    return {name: value for name, value in options.items() if name in used}
