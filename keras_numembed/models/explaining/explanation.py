"""`explain`, and the record that it returns."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from keras_numembed.arguments import check_count
from keras_numembed.data.rows import Rows
from keras_numembed.extras import require
from keras_numembed.models.explaining.predictor import Predictor
from keras_numembed.models.explaining.shapley import default_num_paths, shapley_values

_TYPICAL_ROWS = 96
_ROWS_FOR_IMPORTANCES = 256
_MAX_BACKGROUND = 1000


@dataclass(frozen=True, eq=False)
class Explanation:
    """Each column's share of each prediction, under the names that `shap.Explanation` uses.

    Attributes:
        values: (rows, columns), or (rows, columns, outputs) if the model gives several.
        base_values: (rows,) or (rows, outputs): the background's mean prediction. With a row's
            values, it adds up to that row's prediction.
        data: (rows, columns): the table's own values.
        feature_names: The columns' names.
        output_names: What is explained, or a list of that for several outputs.
        threshold: The classifier's, if it has one. `plot_explanation` draws it.
    """

    values: np.ndarray
    base_values: np.ndarray
    data: np.ndarray
    feature_names: list[str]
    output_names: str | list[str]
    threshold: float | None = None

    def to_shap(self) -> Any:
        """Returns the `shap.Explanation` that the plots of `shap` take."""
        parts = {name: part for name, part in vars(self).items() if name != "threshold"}
        return require("shap", "`to_shap`", "test").Explanation(**parts)


def explain(
    model: Any,
    table: Any,
    *,
    background: Any = None,
    num_paths: int | None = None,
    verbose: int = 1,
) -> Explanation:
    """Estimates each column's Shapley value for each row. The same call gives the same values.

    A number is explained in the target's units, and a quantile head by its mean. Two classes are
    explained in the log-odds of `pos_label` or else the second, and more in centred
    log-probabilities.

    Args:
        model: A fitted estimator, or a Keras model.
        table: The rows to explain, as the model's `predict` takes them. A model with a
            `TableFeatures` or a `TableEmbedding` also takes the raw table.
        background: The rows to compare with, of which up to 1,000 are used. By default they are
            made up from the schema's summary of each training column.
        num_paths: The orders of the columns to average over: by default 20, and down to 8 on a
            very wide table. Four times as many halve the error.
        verbose: Whether work that lasts over 3 seconds gets a progress bar.

    Example:
        >>> x = np.random.default_rng(0).normal(size=(200, 3))
        >>> regressor = kne.NumEmbedRegressor(max_steps=10, verbose=0).fit(x, 5 * x[:, 0])
        >>> explain(regressor, x[:2]).values.shape
        (2, 3)
    """
    predictor = Predictor(model, table)
    if num_paths is None:
        num_paths = default_num_paths(len(predictor.names))
    num_paths = check_count("num_paths", num_paths)
    rows = predictor.read(table, "table")
    reference = _read_background(predictor, background)
    values, base = shapley_values(predictor, rows, reference, num_paths, verbose)
    base, data = np.tile(base, (len(rows), 1)), predictor.cells(table, rows)
    outputs = [
        f"{scale} of {label}" if scale else label
        for scale, label in zip(predictor.scales, predictor.labels, strict=True)
    ]
    if len(outputs) == 1:
        values, base = values[..., 0], base[:, 0]
    subject = outputs[0] if len(outputs) == 1 else outputs
    return Explanation(values, base, data, predictor.names, subject, predictor.threshold)


def feature_importances(model: Any) -> np.ndarray:
    """Returns each column's share of the mean absolute Shapley value, over made-up typical rows.

    The shares sum to 1, and are equal for a model whose prediction never moves.

    Args:
        model: A fitted estimator, or a Keras model with a schema and no other input.
    """
    predictor = Predictor(model)
    if (rows := predictor.typical_rows(_ROWS_FOR_IMPORTANCES)) is None:
        raise ValueError(
            "This model has no summary of the training rows for each of its inputs. Use "
            "`explain(model, x, background=x)`."
        )
    paths = default_num_paths(len(predictor.names)) // 2
    sizes = importances(shapley_values(predictor, rows, rows, paths, verbose=0)[0])
    return sizes / sizes.sum() if sizes.any() else np.full(len(sizes), 1 / len(sizes))


def importances(values: np.ndarray) -> np.ndarray:
    """Returns each column's mean absolute value, summed over any outputs."""
    return np.abs(values).reshape(*values.shape[:2], -1).sum(axis=2).mean(axis=0)


def _read_background(predictor: Predictor, given: Any) -> Rows:
    rows = (
        predictor.typical_rows(_TYPICAL_ROWS)
        if given is None
        else predictor.read(given, "background")
    )
    if rows is None:
        raise ValueError(
            "This model has no summary of the training rows for each of its inputs. Pass about "
            "100 of those rows as `background`."
        )
    if len(rows) > _MAX_BACKGROUND:
        return rows.take(np.random.default_rng(0).permutation(len(rows))[:_MAX_BACKGROUND])
    return rows
