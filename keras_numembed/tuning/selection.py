"""An ensemble of a search's trials."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import keras
import keras_tuner

from keras_numembed.arguments import check_count
from keras_numembed.models.ensembling import ensemble
from keras_numembed.models.inputs import is_dataset
from keras_numembed.tuning.hypermodel import NumEmbedHyperModel
from keras_numembed.tuning.results import finished_trials
from keras_numembed.tuning.scoring import Scorer

_MAX_CANDIDATES = 16
_CHANCE = 4  # Over the rows: the share by which chance alone can lower a stage's loss.


def best_ensemble(
    tuner: keras_tuner.Tuner,
    x_val: Any,
    y_val: Any = None,
    *,
    max_size: int = 8,
    sample_weight: Any = None,
    refit_on: Any = None,
    refit_options: Mapping[str, Any] | None = None,
) -> keras.Model:
    """Averages the finished trials that score best together, as one model that saves and exports.

    From the best 16 it adds, one at a time, whichever helps most. A few rows favour a small
    ensemble by chance, so it keeps the largest stage that they cannot tell from the best one. On
    these rows it is never worse than the best trial, in the search's metric.

    Args:
        tuner: A tuner after its search. Over a hypermodel of your own, the choice is by the loss.
        x_val, y_val, sample_weight: The validation rows, or a dataset of them.
        max_size: The most trials in it.
        refit_on: The search's training rows, as (x, y) or (x, y, sample_weight). Each chosen trial
            is then trained again with `refit=True`, and so learns from the validation rows too.
        refit_options: For that, the other arguments that `search` was given.

    Reference:
        Caruana, Niculescu-Mizil, Crew and Ksikes (2004), Ensemble Selection from Libraries of
        Models.
    """
    check_count("max_size", max_size)
    if refit_on is not None and not isinstance(tuner.hypermodel, NumEmbedHyperModel):
        raise ValueError(
            "`refit_on` needs a search of a `NumEmbedHyperModel`. "
            f"Received: {type(tuner.hypermodel).__name__}"
        )
    trials = finished_trials(tuner, _MAX_CANDIDATES)
    models = [tuner.load_model(trials[0])]
    data = x_val if is_dataset(models[0], x_val, y_val) else (x_val, y_val, sample_weight)
    scorer = Scorer(models[0], data, "validation", None, getattr(tuner.hypermodel, "score", None))

    def to_lower(members: Sequence[Any]) -> tuple[float, float]:
        metric, loss = scorer.score_mean(members)
        return scorer.sign * metric, loss

    models += map(tuner.load_model, trials[1:])
    outputs = list(map(scorer.outputs_of, models))
    chosen = choose_members(outputs, to_lower, max_size, len(scorer.rows))
    for index in chosen if refit_on is not None else ():
        hp, (x, y, *weight) = trials[index].hyperparameters, refit_on
        models[index] = tuner.hypermodel.build(hp.copy())
        options = {"validation_data": (x_val, y_val, sample_weight), "refit": True}
        options |= {"sample_weight": weight[0]} if weight else {}
        tuner.hypermodel.fit(hp, models[index], x, y, **options, **(refit_options or {}))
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
