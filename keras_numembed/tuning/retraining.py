"""The last step of the paper's protocol: the best configuration over several seeds."""

from dataclasses import dataclass, field
from typing import Any

import keras
import keras_tuner

from keras_numembed.arguments import check_count
from keras_numembed.models.ensembling import ensemble
from keras_numembed.models.inputs import is_dataset, read_inputs, schema_of
from keras_numembed.models.outputs import compiled_loss
from keras_numembed.tuning.hypermodel import NumEmbedHyperModel
from keras_numembed.tuning.results import finished_trials
from keras_numembed.tuning.scoring import Scorer


@dataclass(frozen=True)
class Retrained:
    """What `retrain` returns. Scores are in the search's metric.

    Attributes:
        hyperparameters: The best trial's values.
        scores: Each seed's score, on the test rows if any were given, else the validation rows.
        ensemble_score: The ensemble's score on the same rows.
        validation_scores: Each seed's validation score.
        models: One model a seed.
        ensemble: Their average.
    """

    hyperparameters: dict[str, Any]
    scores: list[float]
    ensemble_score: float
    validation_scores: list[float]
    models: list[keras.Model] = field(repr=False)
    ensemble: keras.Model = field(repr=False)


def retrain(
    tuner: keras_tuner.Tuner,
    x: Any,
    y: Any = None,
    *,
    validation_data: Any,
    test_data: Any = None,
    num_seeds: int = 5,
    **kwargs: Any,
) -> Retrained:
    """Trains a search's best configuration afresh under several seeds, and averages the models.

    The best trial's own score is flattered by its having been chosen, so the seeds used here
    are new: the hypermodel's plus 1, 2 and so on.

    Args:
        tuner: A tuner over a `NumEmbedHyperModel`, after its search.
        x, y, validation_data: As in `train`.
        test_data: Rows to score on, in the form of `validation_data`. It decides nothing.
        num_seeds: The number of models. The paper's ensembles have 5.
        **kwargs: More arguments for `train`.
    """
    hypermodel = tuner.hypermodel
    if not isinstance(hypermodel, NumEmbedHyperModel):
        raise ValueError(
            "`tuner` must search a `NumEmbedHyperModel`. With your own, fit "
            "`tuner.hypermodel.build(tuner.get_best_hyperparameters()[0])`. "
            f"Received: {type(hypermodel).__name__}"
        )
    hp = finished_trials(tuner, 1)[0].hyperparameters

    def scorer_of(model: keras.Model, data: Any, name: str) -> Scorer:
        names = None if is_dataset(model, x, y) or schema_of(model) else read_inputs(model, x).names
        return Scorer(model, data, name, names, hypermodel.score)

    first_seed = (hypermodel.seed or 0) + 1
    seeds = range(first_seed, first_seed + check_count("num_seeds", num_seeds))
    models = [hypermodel._build_seeded(hp, seed) for seed in seeds]
    validation = scorer_of(models[0], validation_data, "validation")  # It refuses bad rows at once.
    scored = validation if test_data is None else scorer_of(models[0], test_data, "test")
    for model in models:
        hypermodel.fit(hp, model, x, y, validation_data=validation_data, **kwargs)
    for scorer in (validation, scored):  # In the training rows' units, as in the search.
        scorer.losses = [compiled_loss(models[0], output) for output in scorer.plan.outputs]
    outputs = list(map(scored.outputs_of, models))
    return Retrained(
        hyperparameters={k: v for k, v in hp.values.items() if not k.startswith("tuner/")},
        scores=[scored.score_mean([one])[0] for one in outputs],
        ensemble_score=scored.score_mean(outputs)[0],
        validation_scores=[validation.score_mean([validation.outputs_of(m)])[0] for m in models],
        models=models,
        ensemble=ensemble(models),
    )
