"""The ensemble of a search of packs, which is a pack itself."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import keras
from keras_tuner.engine.trial import Trial

from keras_numembed import internals
from keras_numembed.models.builders.pack import resized
from keras_numembed.training.pack import choosing, slices
from keras_numembed.training.pack.judge import Judge
from keras_numembed.tuning import manifest
from keras_numembed.tuning.folders import LAST_WEIGHTS
from keras_numembed.tuning.hypermodel import seeded
from keras_numembed.tuning.pack_space import PackSearch
from keras_numembed.tuning.pack_trials import LAST_EPOCH
from keras_numembed.tuning.scoring import Scorer
from keras_numembed.tuning.search_metric import BEST_EPOCH


class StoredSnapshot(NamedTuple):
    """A trial after so many epochs."""

    trial: Trial
    epochs: int


def join_snapshots(
    tuner: Any, trials: Sequence[Trial], single: keras.Model, scorer: Scorer, size: int
) -> tuple[keras.Model, list[StoredSnapshot]]:
    """Returns the ensemble and its snapshots. `single` is any trial's model, and is overwritten."""
    candidates = [_snapshot(one, BEST_EPOCH) for one in trials]
    lasts = [_snapshot(one, LAST_EPOCH) for one in trials if one.metrics.exists(LAST_EPOCH)]
    candidates += [one for one in lasts if one not in candidates]

    def load(snapshot: StoredSnapshot) -> keras.Model:
        path = internals.checkpoint_path(tuner, snapshot.trial.trial_id)
        if snapshot != _snapshot(snapshot.trial, BEST_EPOCH):
            path = path.with_name(LAST_WEIGHTS)
        try:
            single.load_weights(path)
        except OSError as error:
            raise manifest.damaged(path, error) from None
        return single

    judge = Judge(scorer.plan, scorer.rows, scorer.losses)
    predictions = [judge.predict(load(one)) for one in candidates]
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


def refit_snapshots(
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
        search = PackSearch(single, values[0], x, y, options, most=len(chosen))
        members = map(search.member, values)
        search.trainer.refit(model, list(zip(members, (one.epochs for one in chosen), strict=True)))


def _snapshot(trial: Trial, name: str) -> StoredSnapshot:
    return StoredSnapshot(trial, round(trial.metrics.get_last_value(name)))
