"""An ensemble of a search's trials."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import keras
import keras_tuner

from keras_numembed.arguments import check_count
from keras_numembed.models.ensembling import ensemble
from keras_numembed.models.inputs import is_dataset
from keras_numembed.training.pack import choosing
from keras_numembed.tuning.hypermodel import NumEmbedHyperModel
from keras_numembed.tuning.pack_ensemble import ensemble_of_packs
from keras_numembed.tuning.pack_trials import has_packs
from keras_numembed.tuning.results import finished_trials
from keras_numembed.tuning.scoring import Scorer

_MAX_CANDIDATES, _MAX_SIZE = 16, 8
_CHANCE = 4  # Over the rows: the share by which chance alone can lower a stage's loss.


def best_ensemble(
    tuner: keras_tuner.Tuner,
    x_val: Any,
    y_val: Any = None,
    *,
    max_size: int | None = None,
    sample_weight: Any = None,
    refit_on: Any = None,
    refit_options: Mapping[str, Any] | None = None,
) -> keras.Model:
    """Averages the finished trials that score best together, as one uncompiled model.

    From the best 16 it adds, one at a time, whichever helps most. A few rows favour a small
    ensemble by chance, so it keeps the largest stage that they cannot tell from the best one. On
    these rows it is never worse than the best trial, in the search's metric. After a search of
    packs, it chooses among the best and last epochs of 48 trials, and averages them with the
    recipe's model, as `preset="pack"` does.

    Args:
        tuner: A tuner after its search. Over a hypermodel of your own, the choice is by the loss.
        x_val, y_val, sample_weight: The validation rows, or a dataset of them.
        max_size: The most trials in it: by default 8, or 16 from packs.
        refit_on: The search's training rows, as (x, y) or (x, y, sample_weight). Each chosen trial
            is then trained again with `refit=True`, and so learns from the validation rows too.
        refit_options: For that, the other arguments that `search` was given.

    Reference:
        Caruana, Niculescu-Mizil, Crew and Ksikes (2004), Ensemble Selection from Libraries of
        Models.
    """
    is_of_packs = has_packs(tuner)
    if max_size is None:
        max_size = choosing.ENSEMBLE_SIZE if is_of_packs else _MAX_SIZE
    check_count("max_size", max_size)
    if refit_on is not None and not isinstance(tuner.hypermodel, NumEmbedHyperModel):
        raise ValueError(
            "`refit_on` needs a search of a `NumEmbedHyperModel`. "
            f"Received: {type(tuner.hypermodel).__name__}"
        )
    trials = finished_trials(tuner, choosing.MAX_CANDIDATES if is_of_packs else _MAX_CANDIDATES)
    models = [tuner.load_model(trials[0])]
    data = x_val if is_dataset(models[0], x_val, y_val) else (x_val, y_val, sample_weight)
    scorer = Scorer(models[0], data, "validation", None, getattr(tuner.hypermodel, "score", None))

    x, y, *weight = refit_on or (None, None)
    options = {"validation_data": (x_val, y_val, sample_weight), "refit": True}
    options |= ({"sample_weight": weight[0]} if weight else {}) | dict(refit_options or {})
    if is_of_packs:
        refit = None if refit_on is None else (x, y, options)
        return ensemble_of_packs(tuner, trials, models[0], scorer, max_size, refit)

    models += map(tuner.load_model, trials[1:])
    outputs = list(map(scorer.outputs_of, models))
    chosen = choose_members(outputs, scorer.to_lower, max_size, len(scorer.rows))
    for index in chosen if refit_on is not None else ():
        hp = trials[index].hyperparameters
        models[index] = tuner.hypermodel.build(hp.copy())
        tuner.hypermodel.fit(hp, models[index], x, y, **options)
    return ensemble([models[index] for index in chosen])


def choose_members(
    outputs: Sequence[Any], score: Callable[[Any], tuple[float, ...]], max_size: int, rows: int
) -> list[int]:
    """Returns positions in `outputs`. `score` gives some members' metric, and their loss."""
    chosen: list[int] = []
    stages = []

    def with_one_more(index: int) -> tuple[float, ...]:
        return score([outputs[member] for member in (*chosen, index)])

    for _ in range(min(max_size, len(outputs))):
        others = (index for index in range(len(outputs)) if index not in chosen)
        value, index = min((with_one_more(index), index) for index in others)
        chosen.append(index)
        stages.append(value)
    best_loss = min(stages)[-1]
    allowed = best_loss + abs(best_loss) * _CHANCE / rows
    sizes = [n for n, one in enumerate(stages, 1) if one <= stages[0] and one[-1] <= allowed]
    return chosen[: max(sizes, default=1)]
