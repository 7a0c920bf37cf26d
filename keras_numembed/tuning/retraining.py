"""The last step of the paper's protocol: the best configuration over several seeds."""

from dataclasses import dataclass, field
from typing import Any

import keras
import keras_tuner

from keras_numembed.arguments import check_count
from keras_numembed.models.ensembling import ensemble
from keras_numembed.models.examples import Reader
from keras_numembed.models.inputs import is_dataset, read_inputs, schema_of
from keras_numembed.models.outputs import describe_outputs
from keras_numembed.models.table_model import taking_encoded_rows
from keras_numembed.training.objective import Objective
from keras_numembed.training.sources import RowSource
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
            f"`tuner` must search a `NumEmbedHyperModel`. Received: {type(hypermodel).__name__}"
        )
    objective = hypermodel.training_objective
    hp = finished_trials(tuner, 1)[0].hyperparameters

    def read(model: keras.Model, data: Any, name: str) -> RowSource:
        names = None if is_dataset(model, x, y) or schema_of(model) else read_inputs(model, x).names
        reader = Reader(model, describe_outputs(model))
        return RowSource.for_scoring(reader, data, name, names).checked(objective, f"{name} ")

    first_seed = (hypermodel.seed or 0) + 1
    models: list[keras.Model] = []
    for seed in range(first_seed, first_seed + check_count("num_seeds", num_seeds)):
        model = hypermodel.build_seeded(hp, seed)
        if not models:  # Refuses bad rows before any training.
            validation = read(model, validation_data, "validation")
            scored = validation if test_data is None else read(model, test_data, "test")
        hypermodel.fit(hp, model, x, y, validation_data=validation_data, **kwargs)
        models.append(model)
    average = ensemble(models)
    objective = Objective.infer(describe_outputs(models[0]))
    arguments = objective.compile_arguments(hypermodel.score.extra_metrics())
    average.compile(**arguments | {"loss": models[0].loss})  # In the training rows' units.

    def score(model: keras.Model, source: RowSource) -> float:
        batches = source.scoring_batches(objective).for_backend()
        logs = taking_encoded_rows(model).evaluate(batches, return_dict=True, verbose=0)
        return float(logs[hypermodel.score.name])

    return Retrained(
        hyperparameters={k: v for k, v in hp.values.items() if not k.startswith("tuner/")},
        scores=[score(model, scored) for model in models],
        ensemble_score=score(average, scored),
        validation_scores=[score(model, validation) for model in models],
        models=models,
        ensemble=average,
    )
