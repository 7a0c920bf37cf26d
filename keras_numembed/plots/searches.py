"""Pictures of a keras-tuner search."""

from typing import Any

import numpy as np

from keras_numembed.arguments import check_selection
from keras_numembed.plots import canvas
from keras_numembed.plots.labels import write


def plot_search_progress(tuner: Any, *, ax: Any = None) -> Any:
    """Draws each trial's score in order, and the best so far. Failed trials are marked on top.

    Trials count from 1, as in keras-tuner's log. Their IDs count from 0.

    Args:
        tuner: Any keras-tuner tuner.
        ax: A Matplotlib Axes. By default, a new figure.

    Returns:
        The Axes.
    """
    trials = _trials(tuner)
    numbers, scores = np.transpose([(n, t.score) for n, t in trials if t.status == "COMPLETED"])
    is_max = tuner.oracle.objective.direction == "max"
    best = (np.maximum if is_max else np.minimum).accumulate(scores)
    (panel,) = canvas.panels(1, ax)
    panel.plot(numbers, scores, "o", alpha=0.7, label="trial")
    panel.step(numbers, best, where="post", label="best so far")
    if failed := [number for number, trial in trials if trial.status == "FAILED"]:
        on_frame = panel.get_xaxis_transform()
        panel.plot(failed, [0.97] * len(failed), "x", c="C3", label="failed", transform=on_frame)
    panel.set_xlabel("trial")
    panel.locator_params(axis="x", integer=True)
    write(panel.yaxis.label, tuner.oracle.objective.name)
    panel.legend()
    return panel


def plot_hyperparameters(tuner: Any, *, names: Any = None, ax: Any = None) -> Any:
    """Draws the finished trials' scores against each hyperparameter. A star marks the best.

    Args:
        tuner: Any keras-tuner tuner.
        names: A hyperparameter's name, or a list. By default, all that took several values.
        ax: A Matplotlib Axes, or one a hyperparameter. By default, a new figure.

    Returns:
        The Axes, or an array of them.
    """
    trials = [trial for _, trial in _trials(tuner) if trial.status == "COMPLETED"]
    (best,) = tuner.oracle.get_best_trials(1)
    space = {hp.name: hp for hp in tuner.oracle.get_space().space}
    if names is None:
        taken = {n: {t.hyperparameters.values.get(n) for t in trials} - {None} for n in space}
        names = [name for name in space if len(taken[name]) > 1] or list(space)
    chosen = [list(space)[index] for index in check_selection("names", names, list(space))]
    axes = canvas.panels(len(chosen), ax)
    for name, panel in zip(chosen, axes, strict=True):
        used = [trial for trial in trials if name in trial.hyperparameters.values]
        values = [trial.hyperparameters.values[name] for trial in used]
        if any(isinstance(value, str | bool) for value in values):
            levels = sorted(set(values), key=str)
            values = [levels.index(value) for value in values]
            panel.set(xticks=range(len(levels)), xlim=(-0.5, len(levels) - 0.5))
            panel.set_xticklabels(levels, parse_math=False, rotation=45 * (len(levels) > 4))
        elif getattr(space[name], "sampling", None) == "log" and _spans_a_decade(values):
            panel.set_xscale("log")
            steps = (1, 3) if max(values) < 100 * min(values) else (1,)
            panel.xaxis.set_major_locator(canvas.matplotlib("ticker").LogLocator(subs=steps))
            panel.xaxis.set_major_formatter("{x:g}")
            panel.tick_params(axis="x", which="minor", labelbottom=False)
        else:
            panel.locator_params(axis="x", nbins=4, integer=all(isinstance(v, int) for v in values))
            panel.ticklabel_format(axis="x", scilimits=(-2, 5))
        panel.plot(values, [trial.score for trial in used], "o", alpha=0.7)
        if best in used:
            panel.plot(values[used.index(best)], best.score, "*", color="C1", markersize=14)
        write(panel.xaxis.label, name)
        write(panel.yaxis.label, tuner.oracle.objective.name, 24)
    return canvas.returned(axes)


def _spans_a_decade(values: list[float]) -> bool:
    """Over less, a log axis has too few ticks, and Matplotlib crowds others in."""
    return bool(values) and max(values) >= 10 * min(values)


def _trials(tuner: Any) -> list[tuple[int, Any]]:
    """Returns the trials in the order in which they began, numbered from 1."""
    trials = [tuner.oracle.trials[trial_id] for trial_id in tuner.oracle.start_order]
    if not any(trial.status == "COMPLETED" for trial in trials):
        raise ValueError("The search has no finished trial. Call `search` first.")
    return list(enumerate(trials, 1))
