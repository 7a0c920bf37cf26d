"""The paper's table 10: XGBoost with and without fixed periodic features.

    python -m benchmarks.periodic_trees [--tables california house] [--trials 30]

Each side is tuned by TPE over the paper's XGBoost space, and its best trial is then scored on the
test rows under three seeds. docs/results.md lists the departures from the paper.
"""

import contextlib
from pathlib import Path
from typing import Any

import keras
import numpy as np
import optuna
import xgboost
from sklearn.metrics import root_mean_squared_error

import keras_numembed as kne
from benchmarks import paper, peers
from benchmarks.records import markdown_table, read_records
from benchmarks.runs import make_parser, run_once

MAX_FREQUENCIES, SEEDS = 4, 3
FIRST_LOOK, HOPELESS = 200, 1.3


class GiveUp(xgboost.callback.TrainingCallback):
    """Stops a trial that is still far behind the best one after `FIRST_LOOK` trees."""

    def __init__(self, best: float) -> None:
        super().__init__()
        self.best = best

    def after_iteration(self, model: Any, epoch: int, evals_log: Any) -> bool:
        return epoch == FIRST_LOOK and min(evals_log["validation_0"]["rmse"]) > HOPELESS * self.best


def fit(trial: Any, data: Any, is_periodic: bool, seed: int, best: float = np.inf) -> list[float]:
    """Returns the validation and the test RMSE of a trial's configuration."""

    def zero_or_log(name: str, low: float, high: float) -> float:
        is_used = trial.suggest_categorical(f"use_{name}", [False, True])
        return trial.suggest_float(name, low, high, log=True) if is_used else 0.0

    model = xgboost.XGBRegressor(
        n_estimators=2000,
        early_stopping_rounds=50,
        max_depth=trial.suggest_int("max_depth", 3, 10),
        min_child_weight=trial.suggest_float("min_child_weight", 1e-4, 100, log=True),
        subsample=trial.suggest_float("subsample", 0.5, 1),
        learning_rate=trial.suggest_float("learning_rate", 1e-3, 1, log=True),
        colsample_bytree=trial.suggest_float("colsample_bytree", 0.5, 1),
        gamma=zero_or_log("gamma", 1e-3, 100),
        reg_lambda=zero_or_log("lambda", 0.1, 10),
        random_state=seed,
        callbacks=[GiveUp(best)],
    )
    xs, ys = zip(data.train, data.val, data.test, strict=True)
    if is_periodic:
        keras.utils.set_random_seed(seed)
        count = trial.suggest_int("num_frequencies", 1, MAX_FREQUENCIES)
        layer = kne.Periodic(count, sigma=trial.suggest_float("sigma", 0.01, 100, log=True))
        waves = [keras.ops.convert_to_numpy(layer(x)).reshape(len(x), -1) for x in xs]
        xs = tuple(map(np.hstack, zip(xs, waves, strict=True)))
    ys = tuple((y - ys[0].mean()) / ys[0].std() for y in ys)
    model.fit(xs[0], ys[0], eval_set=[(xs[1], ys[1])], verbose=False)
    return [root_mean_squared_error(ys[split], model.predict(xs[split])) for split in (1, 2)]


def run(folder: Path, table: str, is_periodic: bool, trials: int) -> dict[str, Any]:
    """Tunes one side, and returns its test scores in the target's units."""
    data = paper.prepare(kne.datasets.load(table, folder), seed=0)
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    study = optuna.create_study(sampler=optuna.samplers.TPESampler(seed=0))

    def objective(trial: Any) -> float:
        best = np.inf
        with contextlib.suppress(ValueError):  # No trial has ended.
            best = study.best_value
        return fit(trial, data, is_periodic, 0, best)[0]

    study.optimize(objective, trials)
    chosen, unit = optuna.trial.FixedTrial(study.best_params), float(data.train[1].std())
    scores = [fit(chosen, data, is_periodic, seed)[1] * unit for seed in range(SEEDS)]
    return {"validation": study.best_value * unit, "test": scores, "options": study.best_params}


def main(argv: list[str] | None = None) -> None:
    parser = make_parser(__doc__, "periodic_trees")
    parser.add_argument("--tables", nargs="*", default=["california", "house"])
    parser.add_argument("--trials", type=int, default=30)
    arguments = parser.parse_args(argv)
    for table in arguments.tables:
        for is_periodic in (False, True):
            key = {"table": table, "periodic": is_periodic, "trials": arguments.trials}
            run_once(arguments.output, key, run, arguments.data, *key.values())
    rows = [
        [
            r["table"],
            r["periodic"],
            *map(peers.show, (np.mean(r["test"]), np.std(r["test"], ddof=1))),
        ]
        for r in read_records(arguments.output)
    ]
    print(markdown_table(["table", "periodic", "test RMSE", "deviation"], sorted(rows)))


if __name__ == "__main__":
    main()
