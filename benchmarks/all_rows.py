"""Learning from every row: groups, later rows, intervals and oversampling.

    python -m benchmarks.all_rows [--only groups later small_intervals intervals copies]

The data folder needs `everyday.json` beside `index.json`. It is an index of the same form, whose
tables have test rows that are later (`time`) or of new groups (`group`). Every score is on the
test rows.
"""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

import keras_numembed as kne
from benchmarks import peers
from benchmarks.records import read_records
from benchmarks.runs import make_parser, run_once


class Table(NamedTuple):
    """All of a table's rows, with the name of each row's split."""

    task: str
    x: pd.DataFrame
    y: pd.Series
    split: pd.Series
    groups: pd.Series | None

    def rows(self, *splits: str) -> tuple[pd.DataFrame, pd.Series]:
        """Returns the x and y of these splits."""
        is_chosen = self.split.isin(splits)
        return self.x[is_chosen], self.y[is_chosen]


def load(folder: Path, name: str) -> Table:
    """Reads a table of either index."""
    indexes = (json.loads((folder / f"{one}.json").read_bytes()) for one in ("index", "everyday"))
    entry = next(index[name] for index in indexes if name in index)
    dates, categories = entry.get("dates", []), entry["categorical"]
    frame = pd.read_csv(folder / entry["file"], parse_dates=dates)
    x = frame[entry["numerical"] + categories + dates + entry.get("text", [])]
    x = x.astype(dict.fromkeys(categories, "category"))
    groups = frame[entry["group"]] if entry.get("group") else None
    return Table(entry["task"], x, frame[entry["target"]], frame["split"], groups)


def make_estimator(table: Table, seed: int, **options: Any) -> Any:
    """Returns the estimator for the table's task."""
    kind = kne.NumEmbedRegressor if table.task == "regression" else kne.NumEmbedClassifier
    return kind(random_state=seed, verbose=0, **options)


def fit_on_all(table: Table, seed: int, **options: Any) -> Any:
    """Fits on the training and validation rows together, with their groups if they have any."""
    x, y = table.rows("train", "val")
    groups = {} if table.groups is None else {"groups": table.groups[x.index]}
    return make_estimator(table, seed, **options).fit(x, y, **groups)


def score_with_groups(table: Table, seed: int) -> dict[str, float]:
    """Returns our error, and that of CatBoost, which stops on the validation rows' groups."""
    rival = peers.fit("CatBoost", table.task, table.rows("train"), table.rows("val"), seed)
    return {
        "score": peers.score("ours", table.task, fit_on_all(table, seed), *table.rows("test")),
        "catboost": peers.score("CatBoost", table.task, rival, *table.rows("test")),
    }


def score_later_rows(table: Table, seed: int) -> dict[str, float]:
    """Returns the error with the latest rows as validation and a refit, and CatBoost's alike."""
    import catboost

    ours = peers.fit("ours", table.task, table.rows("train"), table.rows("val"), seed, refit=True)
    dates = table.x.select_dtypes("datetime")
    parts = {f"{name} weekday": dates[name].dt.day_of_week for name in dates}
    parts |= {f"{name} day": dates[name].dt.day_of_year for name in dates}
    wider = table._replace(x=table.x.assign(**parts))
    stopped = peers.fit("CatBoost", table.task, wider.rows("train"), wider.rows("val"), seed)
    sizes = {"iterations": stopped.tree_count_, "learning_rate": stopped.learning_rate_}
    x, y = wider.rows("train", "val")
    rival = catboost.CatBoostRegressor(**stopped.get_params(), **sizes)
    rival.fit(peers.prepare("CatBoost", x), y, list(x.select_dtypes("category")))
    return {
        "score": peers.score("ours", table.task, ours, *table.rows("test")),
        "catboost": peers.score("CatBoost", table.task, rival, *wider.rows("test")),
    }


def score_intervals(table: Table, seed: int) -> dict[str, float]:
    """Returns the share of the test rows inside their 90% intervals."""
    x, y = table.rows("test")
    low, high = fit_on_all(table, seed, loss="quantile").predict_quantiles(x, [0.05, 0.95]).T
    return {"coverage": float(np.mean((low <= y) & (y <= high))), "rows": len(y)}


def score_copies(table: Table, seed: int) -> dict[str, float]:
    """Returns the AUC with the rare class copied until it is as common, and with it weighted."""
    x, y = table.rows("train", "val")
    counts = y.value_counts()
    extra = y[y == counts.idxmin()].sample(np.ptp(counts), replace=True, random_state=seed)
    rows = y.index.append(extra.index)
    fitted = {
        "copied": make_estimator(table, seed).fit(x.loc[rows], y.loc[rows]),
        "weighted": fit_on_all(table, seed, class_weight="balanced"),
    }
    x, y = table.rows("test")
    return {name: roc_auc_score(y, one.predict_proba(x)[:, 1]) for name, one in fitted.items()}


class Job(NamedTuple):
    """One measurement, and what it runs on."""

    measure: Callable[[Table, int], dict[str, float]]
    tables: str
    seeds: int = 1


JOBS = {
    "groups": Job(score_with_groups, "storms nls_wages"),
    "later": Job(score_later_rows, "births tx_sales computers maize", seeds=3),
    "small_intervals": Job(score_intervals, "concrete saratoga", seeds=3),
    "intervals": Job(
        score_intervals,
        "storms nls_wages california california_messy house king_county diamonds",
    ),
    "copies": Job(score_copies, "churn"),
}


def run(job: str, folder: Path, table: str, seed: int) -> dict[str, float]:
    """Makes one measurement."""
    return JOBS[job].measure(load(folder, table), seed)


def main(argv: list[str] | None = None) -> None:
    parser = make_parser(__doc__, "all_rows")
    parser.add_argument("--only", nargs="+", choices=JOBS, default=list(JOBS))
    parser.add_argument("--tables", nargs="*", help="by default, each job's own")
    arguments = parser.parse_args(argv)
    for job in arguments.only:
        for table in arguments.tables or JOBS[job].tables.split():
            for seed in range(JOBS[job].seeds):
                key = {"job": job, "table": table, "seed": seed}
                run_once(arguments.output, key, run, job, arguments.data, table, seed)
    records = pd.DataFrame(read_records(arguments.output)).drop(columns=["seed", "cores"])
    for job, own in records.groupby("job"):
        means = own.dropna(axis=1).groupby("table").mean(numeric_only=True)
        print(job, means.to_string(), sep="\n", end="\n\n")


if __name__ == "__main__":
    main()
