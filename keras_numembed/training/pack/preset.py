"""`preset="pack"`: the default model, and the best snapshots of as many packs as time allows."""

import math
import random
import time
from collections.abc import Callable, Mapping, Sequence

import keras
import numpy as np

from keras_numembed.exceptions import TrainingWarning, warn
from keras_numembed.models import adaptation, wiring
from keras_numembed.models.builders.pack import resized
from keras_numembed.models.ensembling import members_of
from keras_numembed.tabular.backbones.packed_mlp import PackedMLP
from keras_numembed.tabular.heads.weighted_average import WeightedAverage
from keras_numembed.training.callbacks import Deadline, History
from keras_numembed.training.fitting import ValidatedFit, fit_and_validate
from keras_numembed.training.pack import choosing, slices
from keras_numembed.training.pack.limits import count_members
from keras_numembed.training.pack.members import Member, Span, draw_members, initial_weights
from keras_numembed.training.pack.trainer import PackTrainer, Result, Snapshot, prepare_single
from keras_numembed.training.randomness import borrowed_randomness
from keras_numembed.training.settings import Settings
from keras_numembed.training.splitting import Split

_TIME_FOR_CHOOSING = 0.03  # As a share of what is left after the default model.
_WORTHWHILE = 0.75  # A pack starts if there is time for this much of it.
_NEAR_THE_BEST = 4


def has_pack(model: keras.Model) -> bool:
    """Tells whether a model was built for this preset."""
    return all(wiring.layers_of(model, kind) for kind in (PackedMLP, WeightedAverage))


def fit_pack(
    split: Split,
    settings_for: Callable[[Split], Settings],
    spans: Mapping[str, Span],
    deadline: float,
) -> History:
    """Trains the default model, and then packs. Returns the history of the first.

    After Ctrl-C, the model holds what had been finished by then.
    """
    model = split.training.encoder.model
    default, ensemble = members_of(model)
    if not adaptation.layers_to_adapt(ensemble, only_unadapted=True):
        raise ValueError(
            "A pack trains from the start, and this model has been adapted or trained. Build a "
            "new one, or go on training this one with `keras_numembed.train`."
        )
    # Until a pack has ended, the ensemble has no share and must only be finite.
    with borrowed_randomness(0):  # The members will have seeds of their own.
        of_single = split.for_model(resized(ensemble, 1))
    prepare_single(of_single, settings_for(of_single))
    single = of_single.training.encoder.model
    usual = Member({name: span.default for name, span in spans.items()}, seed=0)
    start = initial_weights(usual, single, single.get_weights())
    slices.set_members(ensemble, [start] * choosing.ENSEMBLE_SIZE)

    began, of_default = time.monotonic(), split.for_model(default)
    validated = fit_and_validate(of_default, settings_for(of_default), deadline)
    if validated.split is not of_default:
        of_single = validated.split.for_model(resized(ensemble, 1))
    took = time.monotonic() - began
    end = deadline - took * bool(split.whole)  # The default model's refit will take as long.
    if end - time.monotonic() < took / 2:
        warn(
            "The `time_limit` left no time for a pack, so this is the default model.",
            TrainingWarning,
        )
        validated.learn_from_all_rows(deadline)
        return validated.history

    settings = settings_for(of_single)
    seconds = of_single.first_deadline(end) - time.monotonic()
    size = count_members(of_single.training.encoder.model, settings, seconds)
    trainer, results = PackTrainer(of_single, settings, size), list[Result]()
    try:
        _search(trainer, spans, end, results)
    finally:
        chosen = _assemble(model, trainer, results)
    if validated.split.whole:
        _learn_from_all_rows(model, validated, trainer, chosen, deadline)
    return validated.history


def _search(
    trainer: PackTrainer, spans: Mapping[str, Span], end: float, results: list[Result]
) -> None:
    """Keeps the best members in `results`, best first. With no time limit, it runs one pack."""
    rng, split = np.random.default_rng(random.getrandbits(64)), trainer.split
    if end < math.inf:
        end -= (end - time.monotonic()) * _TIME_FOR_CHOOSING
    stop = split.first_deadline(end)
    while True:
        began = time.monotonic()
        near = [one.best.member for one in results[:_NEAR_THE_BEST]]
        if trainer.settings.verbose:
            print(f"A pack of {trainer.size} members" + " near the best so far" * bool(near))
        members = draw_members(spans, trainer.size, near, rng)
        found = trainer.run(members, [Deadline(stop, min_steps=0)] if stop < math.inf else [])
        results += [one for one in found if one.best.loss < math.inf]
        results.sort(key=lambda one: one.best.loss)
        del results[choosing.MAX_CANDIDATES :]
        took = time.monotonic() - began
        stop = end - took * split.growth * bool(split.whole)
        if end == math.inf or time.monotonic() + took * _WORTHWHILE > stop:
            return


def _assemble(
    model: keras.Model, trainer: PackTrainer, results: Sequence[Result]
) -> list[Snapshot]:
    """Gives the model the chosen snapshots, and their share. Returns them."""
    if not results:
        return []
    (default, ensemble), judge = members_of(model), trainer.judge
    best, last = [one.best for one in results], [one.last for one in results]
    snapshots = best + last
    predictions = [one.predictions for one in snapshots]
    places = choosing.choose(predictions, len(best), judge, choosing.ENSEMBLE_SIZE)
    chosen = [snapshots[place] for place in places]
    slices.set_members(ensemble, [one.weights for one in chosen])
    choosing.calibrate(ensemble, judge)
    share = choosing.share_of_pack(judge.predict(default), judge.predict(ensemble), judge)
    choosing.set_share(model, share)
    if trainer.settings.verbose:
        print(f"The chosen snapshots get {share:.0%} of the mean, and the default model the rest")
    return chosen


def _learn_from_all_rows(
    model: keras.Model,
    validated: ValidatedFit,
    trainer: PackTrainer,
    chosen: Sequence[Snapshot],
    deadline: float,
) -> None:
    """Refits both parts or neither, since they must agree in the target's shift."""
    before, ensemble = model.get_weights(), members_of(model)[1]
    try:
        if not validated.learn_from_all_rows(deadline) or not chosen:
            return
        trainer.refit(ensemble, [(one.member, one.epoch + 1) for one in chosen])
    except BaseException:
        model.set_weights(before)
        raise
