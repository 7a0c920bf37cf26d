"""`train`: adapt, compile and fit as the paper does."""

import math
from collections.abc import Sequence
from typing import Any

import keras

from keras_numembed.arguments import check_choice, check_count, check_int
from keras_numembed.backends import quick_compile_options
from keras_numembed.binning.diagnostics import warn
from keras_numembed.binning.sampling import is_stream
from keras_numembed.models.adaptation import (
    adapt_layers,
    forget_compiled_functions,
    missing_value_problem,
    unchanged_on_error,
)
from keras_numembed.models.inputs import input_names, is_input_list, read_inputs
from keras_numembed.training.callbacks import EpochProgress, KeepBest
from keras_numembed.training.optimization import compile_model, make_optimizer
from keras_numembed.training.problem import Problem, score_name

MAX_EPOCHS = 1000


def train(
    model: keras.Model,
    x: Any,
    y: Any,
    *,
    validation_data: Sequence[Any] | None = None,
    task: str | None = None,
    from_logits: bool | None = None,
    sample_weight: Any = None,
    learning_rate: float | keras.optimizers.schedules.LearningRateSchedule = 1e-3,
    weight_decay: float = 0.0,
    batch_size: int | None = None,
    epochs: int | None = None,
    patience: int | None = 17,
    metrics: Sequence[Any] | None = None,
    monitor: str | None = None,
    mode: str | None = None,
    callbacks: Sequence[keras.callbacks.Callback] | None = None,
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
            layer implies, or else y.
        from_logits: For classes, whether the model gives logits. Needed only where its last
            layer does not show it, as in a subclassed model.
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
    optimizer = make_optimizer(learning_rate, weight_decay)

    names, inputs = input_names(model, x), read_inputs(model, x)
    problem = Problem.infer(model, inputs, y, task, from_logits)
    training = problem.read_split(model, inputs, y, sample_weight, "")
    validation = None
    if validation_data is not None:
        validation = problem.read_held_out(model, validation_data, "validation", x)
    rows = len(training.y)
    batch_size = paper_batch_size(rows) if batch_size is None else batch_size
    batch_size = check_count("batch_size", batch_size)
    if validation is None:  # With nothing to choose by, the last finite epoch is kept.
        keeper = KeepBest("loss", "last", None)
    else:
        monitor = monitor or f"val_{score_name(problem.task)}"
        if not metrics and not callbacks:  # These may report more.
            own = ("loss", score_name(problem.task))
            check_choice("monitor", monitor, (*own, *(f"val_{name}" for name in own)))
        patience = None if patience is None else check_count("patience", patience)
        keeper = KeepBest(monitor, direction_of(monitor, mode), patience)

    with unchanged_on_error(model):
        adapt_layers(
            model, inputs, training.y, training.weight, problem.task, names, only_unadapted=True
        )
        for split in filter(None, (training, validation)):
            if message := missing_value_problem(model, split.x, names):
                raise ValueError(message)

    compile_model(
        model,
        problem,
        optimizer,
        metrics or (),
        training,
        **quick_compile_options(math.ceil(rows / batch_size)),
    )
    history = model.fit(
        **training.as_keywords(),
        validation_data=validation and tuple(validation.as_keywords().values()),
        batch_size=batch_size,
        validation_batch_size=max(batch_size, 1024),
        epochs=epochs,
        initial_epoch=initial_epoch,
        callbacks=[
            keeper,
            *(callbacks or ()),
            *([EpochProgress(keeper)] if verbose in (1, "auto") else []),
        ],
        verbose=2 if verbose == 2 else 0,
    )
    # TensorFlow would stretch these to fit a later y of another rank, and then fail.
    forget_compiled_functions(model)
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


def direction_of(monitor: str, mode: str | None, argument: str = "mode") -> str:
    """Returns `"min"` or `"max"`: which way a metric improves."""
    if mode is not None:
        return check_choice(argument, mode, ("min", "max"))
    name = monitor.lower()
    if any(word in name for word in ("loss", "error", "entropy", "mse", "mae", "mape", "msle")):
        return "min"
    if any(word in name for word in ("acc", "auc", "precision", "recall", "r2", "f1")):
        return "max"
    raise ValueError(f"`{argument}` must say which way {monitor!r} improves: 'min' or 'max'.")
