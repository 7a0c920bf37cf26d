"""The ensemble of a search of packs: as under `preset="pack"`, the default model and a pack."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import keras
from keras_tuner.engine.trial import Trial

from keras_numembed import internals
from keras_numembed.exceptions import FileWarning, warn
from keras_numembed.models.builders.pack import resized
from keras_numembed.models.ensembling import average_of
from keras_numembed.tabular.heads.weighted_average import WeightedAverage
from keras_numembed.training.pack import choosing, slices
from keras_numembed.training.pack.judge import Judge
from keras_numembed.tuning.folders import DEFAULT_MODEL, LAST_WEIGHTS
from keras_numembed.tuning.hypermodel import seeded
from keras_numembed.tuning.pack_space import PackSearch
from keras_numembed.tuning.pack_trials import LAST_EPOCH
from keras_numembed.tuning.scoring import Scorer
from keras_numembed.tuning.search_metric import BEST_EPOCH


class StoredSnapshot(NamedTuple):
    """A trial after so many epochs."""

    trial: Trial
    epochs: int
    path: Path


def ensemble_of_packs(
    tuner: Any,
    trials: Sequence[Trial],
    single: keras.Model,
    scorer: Scorer,
    size: int,
    refit: tuple[Any, Any, Mapping[str, Any]] | None,
) -> keras.Model:
    """Does what `best_ensemble` does.

    Args:
        tuner, trials: The search, and its best trials.
        single: The first one's model, which is overwritten.
        scorer: For the validation rows.
        size: The most snapshots.
        refit: The x, y and options of a refit, if one is wanted.
    """
    judge = Judge(scorer.plan, scorer.rows, scorer.losses)
    of_best_trial = scorer.to_lower([scorer.outputs_of(single)])
    pack, chosen = _join_snapshots(tuner, trials, single, scorer, judge, size)
    default = _load_default(tuner) if size > 1 else None
    share = 1.0
    if default is not None:
        share = choosing.share_of_pack(judge.predict(default), judge.predict(pack), judge)
        pairs = zip(scorer.outputs_of(default), scorer.outputs_of(pack), strict=True)
        if scorer.to_lower([[a + (b - a) * share for a, b in pairs]]) > of_best_trial:
            share = 1.0
    if refit is not None:
        _refit_snapshots(tuner.hypermodel, pack, chosen, *refit)
    if default is None or share == 1:
        return pack
    if refit is not None:
        space = tuner.hypermodel._space
        with seeded(tuner.hypermodel.seed):
            default = space.train_default(space.values(trials[0].hyperparameters), *refit)
    model = average_of([default, pack], WeightedAverage)
    choosing.set_share(model, share)
    return model


def _load_default(tuner: Any) -> keras.Model | None:
    """A tuner that runs its trials one at a time leaves none."""
    path = Path(tuner.project_dir, DEFAULT_MODEL)
    try:
        return keras.saving.load_model(path) if path.exists() else None
    except (OSError, ValueError):
        _warn_of_damage(path)
        return None


def _warn_of_damage(path: Path) -> None:
    warn(f"{path} is damaged or missing, so the ensemble does without it.", FileWarning)


def _join_snapshots(
    tuner: Any,
    trials: Sequence[Trial],
    single: keras.Model,
    scorer: Scorer,
    judge: Judge,
    size: int,
) -> tuple[keras.Model, list[StoredSnapshot]]:
    """Returns the pack of the chosen snapshots, and those."""

    def load(snapshot: StoredSnapshot) -> keras.Model:
        single.load_weights(snapshot.path)
        return single

    bests = [_stored(tuner, one, BEST_EPOCH) for one in trials]
    lasts = [_stored(tuner, one, LAST_EPOCH) for one in trials if one.metrics.exists(LAST_EPOCH)]
    candidates, predictions = [], []
    for snapshot in dict.fromkeys([*bests, *lasts]):
        try:
            predictions.append(judge.predict(load(snapshot)))
        except OSError:
            _warn_of_damage(snapshot.path)
        else:
            candidates.append(snapshot)
    chosen = [candidates[index] for index in choosing.choose(predictions, len(trials), judge, size)]

    # It went by the loss, and must not end behind the best trial in the search's metric.
    weights, outputs = [], []
    for snapshot in chosen:
        weights.append(load(snapshot).get_weights())
        outputs.append(scorer.outputs_of(single))
    stages = [scorer.to_lower(outputs[:count]) for count in range(1, size + 1)]
    count = max(count for count, stage in enumerate(stages, 1) if stage <= stages[0])
    model = resized(single, count)
    slices.set_members(model, weights[:count])
    uncalibrated = model.get_weights()
    choosing.calibrate(model, judge)
    if scorer.to_lower([scorer.outputs_of(model)]) > stages[0]:
        model.set_weights(uncalibrated)
    return model, chosen[:count]


def _refit_snapshots(
    hypermodel: Any,
    model: keras.Model,
    chosen: Sequence[StoredSnapshot],
    x: Any,
    y: Any,
    options: Mapping[str, Any],
) -> None:
    """Trains the ensemble's members again as one pack, on the validation rows too."""
    values = [hypermodel._space.values(one.trial.hyperparameters) for one in chosen]
    options = {name: one for name, one in options.items() if name != "callbacks"}
    with seeded(hypermodel.seed):
        single = hypermodel._make_model(values[0])
    with seeded(hypermodel.seed):  # As in the search, so that the members start as they did.
        search = PackSearch(single, values[0], x, y, options, most=len(chosen))
        members = map(search.member, values)
        search.trainer.refit(model, list(zip(members, (one.epochs for one in chosen), strict=True)))


def _stored(tuner: Any, trial: Trial, epoch_name: str) -> StoredSnapshot:
    epochs, best = (round(trial.metrics.get_last_value(name)) for name in (epoch_name, BEST_EPOCH))
    path = internals.checkpoint_path(tuner, trial.trial_id)
    return StoredSnapshot(trial, epochs, path if epochs == best else path.with_name(LAST_WEIGHTS))
