"""Trials that run in a process of their own."""

import os

import keras
import keras_tuner
import pytest

import keras_numembed as kne
from keras_numembed.tuning import processes
from tests.tuning.searches import FIT, VALIDATION, X, Y, make_tuner

pytestmark = pytest.mark.slow


def test_a_process_is_replaced_in_time_and_its_death_fails_one_trial(tmp_path):
    class ReportsItsProcess(keras_tuner.HyperModel):
        def build(self, hp):
            hp.Int("units", 1, 100)
            return keras.Sequential([keras.Input((3,)), keras.layers.Dense(1)])

        def fit(self, hp, model, callbacks):
            hp.Fixed("declared_in_fit", 1)
            with (tmp_path / "processes").open("a") as file:
                print(os.getpid(), file=file)
            if len((tmp_path / "processes").read_text().split()) == 3:
                os._exit(1)
            return hp["units"]

    options = {"max_trials": 3, "trials_per_process": 2, "time_limit": 600, "directory": tmp_path}
    tuner = kne.tuning.RandomSearch(ReportsItsProcess(), **options)
    tuner.search()
    first, second, third = map(int, (tmp_path / "processes").read_text().split())
    assert first == second and len({first, third, os.getpid()}) == 3
    table = kne.tuning.results_table(tuner)
    assert list(table.status) == ["COMPLETED", "COMPLETED", "FAILED"]
    assert list(table.default_objective[:2]) == list(table.units[:2])
    assert "process died" in table.reason[2] and table.declared_in_fit[0] == 1


@pytest.mark.tensorflow
def test_our_hypermodel_leaves_its_model_from_another_process(tmp_path):
    tuner = make_tuner("TPETuner", tmp_path, max_trials=1, trials_per_process=1)
    tuner.search(X, Y, **FIT)
    scores = tuner.get_best_models()[0].evaluate(*VALIDATION, return_dict=True, verbose=0)
    assert scores["rmse"] == pytest.approx(tuner.oracle.get_best_trials()[0].score, 1e-4)


def test_by_default_only_xla_on_tensorflow_without_the_users_code_leaves_this_process(tmp_path):
    tuner, given = make_tuner("TPETuner", tmp_path), {"x": X, "y": Y, **FIT, "jit_compile": True}
    assert processes.is_needed_and_safe(tuner, given) == (keras.backend.backend() == "tensorflow")
    others = {"jit_compile": False, "callbacks": [keras.callbacks.Callback()], "x": iter([(X, Y)])}
    others["validation_data"] = (batch for batch in [VALIDATION])
    for name, value in others.items():
        assert not processes.is_needed_and_safe(tuner, given | {name: value})
