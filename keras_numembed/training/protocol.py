"""`train`: adapt, compile and fit as the paper does."""

import math
from collections.abc import Sequence
from typing import Any

import keras
import numpy as np

from keras_numembed.arguments import check_choice, check_count, check_float, check_int
from keras_numembed.backends import quick_compile_options
from keras_numembed.binning.diagnostics import warn
from keras_numembed.binning.sampling import is_stream
from keras_numembed.models.adaptation import adapt_layers, missing_value_problem, unchanged_on_error
from keras_numembed.models.inputs import input_names, is_input_list, read_inputs
from keras_numembed.training.callbacks import EpochProgress, KeepBest
from keras_numembed.training.problem import Problem, Split, score_name

MAX_EPOCHS = 1000


def train(
    model: keras.Model,
    x: Any,
    y: Any,
    *,
    validation_data: Sequence[Any] | None = None,
    task: str | None = None,
    sample_weight: Any = None,
    learning_rate: float | keras.optimizers.schedules.LearningRateSchedule = 1e-3,
    weight_decay: float = 0.0,
    batch_size: int | None = None,
    epochs: int | None = None,
    patience: int | None = 17,
    metrics: Sequence[Any] = (),
    monitor: str | None = None,
    mode: str | None = None,
    callbacks: Sequence[keras.callbacks.Callback] = (),
    initial_epoch: int = 0,
    verbose: int | str = 1,
) -> keras.callbacks.History:
    """Trains a model by the paper's protocol, and leaves it with its best epoch's weights.

    It adapts the layers that are not yet adapted, compiles the model with AdamW and squared
    error or cross-entropy, and runs `fit` until the validation score stops improving.

    Args:
        model: A Keras model with one output of shape (rows, outputs).
        x: The training features, as the model takes them: arrays, tensors or DataFrames.
        y: The training target: numbers, class codes from 0, or one-hot rows.
        validation_data: (x, y) or (x, y, sample_weight). Without it, give `epochs`.
        task: `"regression"`, `"binary"` or `"multiclass"`. By default, what the model's last
            layer implies, or else y. With no sigmoid or softmax, classes are taken as logits.
        sample_weight: One weight a training row. Only their ratios matter to the loss.
        learning_rate: A number or a Keras schedule.
        weight_decay: AdamW's decay. It applies to kernels only: not to biases, norms,
            frequencies, scalar linear embeddings, category lookups or the CLS token.
        batch_size: By default the paper's: 128 below 10,000 rows, rising to 1024 from 100,000.
        epochs: The most epochs: 1000 by default.
        patience: Stops after this many epochs in a row with no better score. None never does.
        metrics: Keras metrics to report beside `"rmse"` or `"accuracy"`.
        monitor: The score that picks the best epoch: `"val_rmse"` or `"val_accuracy"` by default.
        mode: `"min"` or `"max"`: which way `monitor` improves, if its name does not say.
        callbacks: More callbacks for `fit`.
        initial_epoch: As in `fit`.
        verbose: 0 is silent, 1 shows one bar over the epochs, and 2 prints a line an epoch.

    Returns:
        Keras's `History`. For regression, `loss` is on the standardised target and `rmse` is
        in the target's units.

    Raises:
        FloatingPointError: If the loss is not finite in the first epoch. Later, training stops
            with a warning and the best weights.

    Example:
        >>> data = kne.datasets.load("synthetic")
        >>> model = kne.build_mlp(8, embedding="Q-LR", hidden_dims=[32])
        >>> history = train(model, *data.train, validation_data=data.val, epochs=2, verbose=0)
        >>> sorted(history.history)
        ['loss', 'rmse', 'val_loss', 'val_rmse']
    """
    if is_stream(x, y) and not is_input_list(model, x):
        raise ValueError(
            "`train` takes arrays. For a dataset, call `adapt`, then `compile` and `fit`. "
            f"Received: x of type {type(x).__name__}"
        )
    if validation_data is None and epochs is None:
        raise ValueError("`train` needs `validation_data` to know when to stop, or else `epochs`.")
    epochs = MAX_EPOCHS if epochs is None else check_count("epochs", epochs)
    check_int("initial_epoch", initial_epoch, 0, epochs - 1)
    optimizer = _adamw(learning_rate, weight_decay)

    names, inputs = input_names(model, x), read_inputs(model, x)
    problem = Problem(model, inputs, y, task)
    training = problem.read_split(model, inputs, y, sample_weight, "")
    validation = _read_validation(model, problem, validation_data, names)
    rows = len(training.y)
    batch_size = paper_batch_size(rows) if batch_size is None else batch_size
    batch_size = check_count("batch_size", batch_size)
    if validation is None:  # With nothing to choose by, the last finite epoch is kept.
        keeper = KeepBest("loss", "last", None)
    else:
        monitor = monitor or f"val_{score_name(problem.task)}"
        patience = None if patience is None else check_count("patience", patience)
        keeper = KeepBest(monitor, direction_of(monitor, mode), patience)

    with unchanged_on_error(model):
        adapt_layers(
            model, inputs, training.y, training.weight, problem.task, names, only_unadapted=True
        )
        for split in filter(None, (training, validation)):
            if message := missing_value_problem(model, split.x, names):
                raise ValueError(message)

    exempt = [weight for weight in model.trainable_weights if not weight.name.endswith("kernel")]
    optimizer.exclude_from_weight_decay(var_list=exempt)
    arguments = problem.compile_arguments(training)
    arguments["weighted_metrics"] += metrics
    model.compile(optimizer, **arguments, **quick_compile_options(math.ceil(rows / batch_size)))
    history = model.fit(
        **dict(zip(("x", "y", "sample_weight"), _fit_arrays(training), strict=False)),
        validation_data=validation and _fit_arrays(validation),
        batch_size=batch_size,
        validation_batch_size=max(batch_size, 1024),
        epochs=epochs,
        initial_epoch=initial_epoch,
        callbacks=[
            keeper,
            *callbacks,
            *([EpochProgress(keeper)] if verbose in (1, "auto") else []),
        ],
        verbose=2 if verbose == 2 else 0,
    )
    if keeper.diverged_at is not None:
        message = (
            f"Training diverged: the loss was not finite in epoch {keeper.diverged_at + 1}. "
            "Lower `learning_rate`, or normalise or clip the features."
        )
        if keeper.diverged_at == initial_epoch:
            raise FloatingPointError(message)
        warn(f"{message} The model has the weights of epoch {keeper.best_epoch + 1}.")
    return history


def paper_batch_size(rows: int) -> int:
    """Returns the batch size that the paper uses for a table with this many training rows."""
    return 128 if rows < 10_000 else 256 if rows < 30_000 else 512 if rows < 100_000 else 1024


def direction_of(monitor: str, mode: str | None = None) -> str:
    """Returns `"min"` or `"max"`: which way a metric improves."""
    if mode is not None:
        return check_choice("mode", mode, ("min", "max"))
    name = monitor.lower()
    if any(word in name for word in ("loss", "error", "entropy", "mse", "mae", "mape", "msle")):
        return "min"
    if any(word in name for word in ("acc", "auc", "precision", "recall", "r2", "f1")):
        return "max"
    raise ValueError(f"Say whether {monitor!r} improves by `mode='min'` or `mode='max'`.")


def _adamw(learning_rate: Any, weight_decay: float) -> keras.optimizers.Optimizer:
    if not isinstance(learning_rate, keras.optimizers.schedules.LearningRateSchedule):
        learning_rate = check_float("learning_rate", learning_rate)
    if decay := check_float("weight_decay", weight_decay, allow_zero=True):
        return keras.optimizers.AdamW(learning_rate, decay, epsilon=1e-8)
    return keras.optimizers.Adam(learning_rate, epsilon=1e-8)  # The same, with less to compute.


def _read_validation(
    model: keras.Model, problem: Problem, data: Sequence[Any] | None, names: list[Any]
) -> Split | None:
    if data is None:
        return None
    if not isinstance(data, tuple | list) or len(data) not in (2, 3):
        raise ValueError(
            "`validation_data` must be (x, y) or (x, y, sample_weight). "
            f"Received: {type(data).__name__}"
        )
    x, y, weight = (*data, None)[:3]
    for expected, received in zip(names, input_names(model, x), strict=True):
        if expected and received and expected != received:
            raise ValueError(
                f"`validation_data` must have the training columns, {expected}, in that order. "
                f"Received: {received}"
            )
    return problem.read_split(model, x, y, weight, "validation ")


def _fit_arrays(split: Split) -> tuple[Any, ...]:
    if split.weight is None:
        return split.x, split.y
    return split.x, split.y, (split.weight / split.weight.mean()).astype(np.float32)
