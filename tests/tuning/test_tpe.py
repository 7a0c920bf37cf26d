"""The sampler, on functions that need no training."""

import math
import sys

import keras_tuner
import numpy as np
import pytest

from keras_numembed.tuning import TPETuner, results_table


class Function(TPETuner):
    def __init__(self, function, directory, direction="min", **options):
        hp = keras_tuner.HyperParameters()
        function(hp)
        objective = keras_tuner.Objective("score", direction)
        super().__init__(None, objective, hyperparameters=hp, directory=directory, **options)
        self.function = function

    def run_trial(self, trial, **kwargs):
        return {"score": self.function(trial.hyperparameters)}


def bowl(hp):
    branch = hp.Choice("branch", ["bad", "good"])
    steps = hp.Int("steps", 0, 40, step=8, parent_name="branch", parent_values=["bad"])
    rate = hp.Float("rate", 1e-6, 1, sampling="log", parent_name="branch", parent_values=["good"])
    return 5 + steps if branch == "bad" else abs(math.log10(rate) + 4)


def search(function, directory, **options):
    tuner = Function(function, directory, **options)
    tuner.search(verbose=0)
    return results_table(tuner).sort_values("trial", ignore_index=True)


@pytest.mark.parametrize("sign", [1, -1])
def test_it_starts_from_the_defaults_and_closes_in(sign, tmp_path):
    direction = "min" if sign > 0 else "max"
    table = search(lambda hp: sign * bowl(hp), tmp_path, direction=direction, max_trials=40, seed=0)
    assert (table.branch[0], table.steps[0]) == ("bad", 0)
    assert (table.rate.isna() == (table.branch == "bad")).all()
    assert set(table.steps.dropna()) <= set(range(0, 41, 8))
    assert np.median(sign * table.score[20:]) < 1  # Random sampling has a median of 4.5.


def test_leads_come_second_and_later_points_stay_near_the_best(tmp_path):
    def slope(hp):
        others = [hp.Float(f"x{number}", 0, 1, default=0.5) for number in range(8)]
        return -hp.Int("width", 0, 100) + 0 * hp.Fixed("depth", 2) + sum(others) / 100

    tuner = Function(slope, tmp_path, max_trials=10, seed=0)
    tuner.oracle.leads = [{"width": 90, "depth": 5, "absent": 1}]
    tuner.search(verbose=0)
    table = results_table(tuner).sort_values("trial", ignore_index=True)
    assert list(table.width[:2]) == [0, 90] and table.x0[1] == 0.5 and set(table.depth) == {2}
    assert table.width[2:].min() > 40 and table.x0[2:].nunique() > 4


def test_zero_is_a_seed(tmp_path):
    first, again, other = (
        search(bowl, tmp_path / str(index), max_trials=6, seed=seed)
        for index, seed in enumerate([0, 0, 1])
    )
    assert first.equals(again) and not first.equals(other)


def test_a_small_space_ends_without_repeats(tmp_path):
    table = search(lambda hp: hp.Int("n", 1, 3), tmp_path, max_trials=9, seed=0)
    assert sorted(table.n) == [1, 2, 3]


def test_without_optuna_the_error_says_how_to_get_it(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "optuna", None)
    with pytest.raises(ImportError, match="pip install optuna"):
        Function(bowl, tmp_path)
