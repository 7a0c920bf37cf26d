"""The last step of the paper's protocol: the best configuration over several seeds."""

from dataclasses import dataclass, field
from typing import Any

import keras
import keras_tuner

from keras_numembed.arguments import check_count
from keras_numembed.models.ensembling import ensemble
from keras_numembed.training.problem import Split
from keras_numembed.tuning.hypermodel import NumEmbedHyperModel
from keras_numembed.tuning.results import finished_trials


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
    y: Any,
    *,
    validation_data: tuple[Any, ...],
    test_data: tuple[Any, ...] | None = None,
    num_seeds: int = 5,
    **kwargs: Any,
) -> Retrained:
    """Trains a search's best configuration afresh under several seeds, and averages the models.

    The best trial's own score is flattered by its having been chosen, so the seeds used here
    are new: the hypermodel's plus 1, 2 and so on.

    Args:
        tuner: A tuner over a `NumEmbedHyperModel`, after its search.
        x, y, validation_data: As in `train`.
        test_data: (x, y) or (x, y, sample_weight) to score on. It decides nothing.
        num_seeds: The number of models. The paper's ensembles have 5.
        **kwargs: More arguments for `train`.
    """
    hypermodel = tuner.hypermodel
    if not isinstance(hypermodel, NumEmbedHyperModel):
        raise ValueError(
            f"`tuner` must search a `NumEmbedHyperModel`. Received: {type(hypermodel).__name__}"
        )
    hp = finished_trials(tuner, 1)[0].hyperparameters
    first_seed = (hypermodel.seed or 0) + 1
    models: list[keras.Model] = []
    for seed in range(first_seed, first_seed + check_count("num_seeds", num_seeds)):
        model = hypermodel.build_seeded(hp, seed)
        if not models:  # Refuses bad rows before any training.
            read = hypermodel.problem.read_held_out
            validation = read(model, validation_data, "validation", x)
            scored = validation if test_data is None else read(model, test_data, "test", x)
        hypermodel.fit(hp, model, x, y, validation_data=validation_data, **kwargs)
        models.append(model)
    average = ensemble(models)
    hypermodel.compile(average)

    def score(model: keras.Model, split: Split) -> float:
        logs = model.evaluate(**split.as_keywords(), batch_size=1024, return_dict=True, verbose=0)
        return float(logs[hypermodel.score.name])

    return Retrained(
        hyperparameters={k: v for k, v in hp.values.items() if not k.startswith("tuner/")},
        scores=[score(model, scored) for model in models],
        ensemble_score=score(average, scored),
        validation_scores=[score(model, validation) for model in models],
        models=models,
        ensemble=average,
    )
