"""Draws the manual's charts from the stored results, and the index of a folder of tables.

python -m benchmarks.figures
"""

import json
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from matplotlib.ticker import PercentFormatter

import keras_numembed as kne
from benchmarks import peers
from benchmarks.estimators import mean_score
from benchmarks.records import RESULTS, read_records
from benchmarks.runs import make_parser
from benchmarks.search import SPACES, untuned_score

DOCS = Path(__file__).parents[1] / "docs"


def against_catboost(index: dict[str, Any]) -> None:
    """One bar a table, cut at the axis's end so that the small differences show."""
    runs = [r for r in read_records(RESULTS / "estimators.jsonl") if r["split"] == "test"]
    ratios = {
        table: mean_score(runs, index, table, "ours") / mean_score(runs, index, table, "CatBoost")
        for table in {run["table"] for run in runs}
    }
    change = (pd.Series(ratios) - 1).sort_values()
    _, ax = plt.subplots(figsize=(9, 3), layout="constrained")
    shown = change.clip(-0.2)
    bars = ax.bar(change.index, shown, color=["C0" if one < 0 else "C3" for one in change])
    ax.bar_label(
        bars, [f"{100 * one:+.{abs(one) < 0.1:d}f}" for one in change], fontsize=8, padding=1
    )
    ax.axhline(0, color="black", linewidth=0.8)
    ax.set(ylim=(-0.23, max(change.max(), 0) + 0.03), xlim=(-0.7, len(change) - 0.3))
    ax.set_title(
        "Test error against CatBoost's, both with defaults (bars cut at -20%)", fontsize=10
    )
    ax.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    ax.spines[["top", "right"]].set_visible(False)
    plt.xticks(rotation=40, ha="right", fontsize=8)
    plt.savefig(DOCS / "catboost.png", dpi=100)


def search_over_time() -> None:
    """In each space, the best trial so far and the ensemble, beside the untuned estimator."""
    figure, axes = plt.subplots(1, 2, figsize=(9, 3.4), sharey=True, layout="constrained")
    records = sorted(read_records(RESULTS / "search.jsonl"), key=lambda one: one["table"])
    for ax, space in zip(axes, SPACES, strict=True):
        for record in (one for one in records if one["space"] == space):
            untuned, end = untuned_score(record["table"]), record["seconds"]
            seconds, scores = np.transpose([*record["curve"], [end, record["curve"][-1][1]]])
            (line,) = ax.step(
                seconds / 60, scores / untuned - 1, where="post", label=record["table"]
            )
            ax.plot(end / 60, record["score"] / untuned - 1, "*", color=line.get_color(), ms=11)
        ax.axhline(0, color="black", linewidth=0.8)
        ax.set(xlabel="minutes", xlim=(0, None), ylim=(-0.18, 0.15), title=f"space={space!r}")
    axes[0].set_ylabel("test error against untuned")
    axes[0].yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    axes[1].legend(loc="center left", bbox_to_anchor=(1, 0.5), fontsize=8, frameon=False)
    figure.suptitle("The best trial so far, and the final ensemble (star)", fontsize=10)
    plt.savefig(DOCS / "search.png", dpi=100)


def one_loan(folder: Path) -> None:
    """The reasons for the first test row of hmeq that defaulted."""
    data = kne.datasets.load("hmeq", folder, as_frame=True)
    train, val = ((x, y.map({0: "repaid", 1: "unpaid"})) for x, y in (data.train, data.val))
    classifier = peers.fit("ours", data.task, train, val)
    x, y = data.test
    kne.plots.plot_explanation(classifier, x[y == 1][:1], max_columns=7)
    plt.savefig(DOCS / "explanation.png", dpi=100)


if __name__ == "__main__":
    folder = make_parser(__doc__, "estimators").parse_args().data
    against_catboost(json.loads((folder / "index.json").read_bytes()))
    one_loan(folder)
    if read_records(RESULTS / "search.jsonl"):
        search_over_time()
