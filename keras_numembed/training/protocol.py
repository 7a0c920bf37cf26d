"""`train`: adapt, compile and fit as the paper does."""

from collections.abc import Sequence
from typing import Any

import keras

from keras_numembed.arguments import check_choice, check_count, check_int
from keras_numembed.backends import device_scope, quick_compile_options
from keras_numembed.data.diagnostics import warn
from keras_numembed.models.adaptation import (
    adapt_layers,
    forget_compiled_functions,
    missing_value_problem,
    unchanged_on_error,
)
from keras_numembed.models.inputs import input_names, is_dataset, read_inputs
from keras_numembed.training.callbacks import EpochProgress, KeepBest
from keras_numembed.training.members import losses_of_members
from keras_numembed.training.optimization import compile_model, make_optimizer
from keras_numembed.training.problem import Problem, score_name
from keras_numembed.training.sources import Source

MAX_EPOCHS = 1000


def train(
    model: keras.Model,
    x: Any,
    y: Any = None,
    *,
    validation_data: Any = None,
    task: str | None = None,
    from_logits: bool | None = None,
    sample_weight: Any = None,
    learning_rate: float | keras.optimizers.schedules.LearningRateSchedule = 1e-3,
    weight_decay: float = 0.0,
    global_clipnorm: float | None = None,
    ema_momentum: float | None = None,
    batch_size: int | None = None,
    steps_per_epoch: int | None = None,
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
    Each of TabM's members is trained on its own loss.

    Args:
        model: A Keras model with one output of shape (rows, outputs).
        x: The training features, as the model takes them: arrays, tensors or DataFrames. Or a
            dataset or iterable of (x, y) or (x, y, weight) batches, which is read once to adapt
            and check, and then once an epoch.
        y: The training target: numbers, class codes from 0, or one-hot rows.
        validation_data: (x, y), (x, y, sample_weight) or a dataset. Without it, give `epochs`.
        task: `"regression"`, `"binary"` or `"multiclass"`. By default, what the model's last
            layer implies, or else y.
        from_logits: For classes, whether the model gives logits. Needed only where its last
            layer does not show it, as in a subclassed model.
        sample_weight: One weight a training row. Only their ratios matter to the loss.
        learning_rate: A number or a Keras schedule.
        weight_decay: AdamW's decay. It applies to kernels only: not to biases, norms,
            frequencies, scalar linear embeddings, category lookups or the CLS token.
        global_clipnorm: The greatest norm of all the gradients together.
        ema_momentum: Validates and keeps a moving average of the weights, with this momentum a
            step, such as 0.99.
        batch_size: By default the paper's: 128 below 10,000 rows, rising to 1024 from 100,000.
        steps_per_epoch: Makes an epoch this many batches, each epoch going on from the last. A
            generator or an endless dataset needs it, and is adapted on that many first batches.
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
    if validation_data is None and epochs is None:
        raise ValueError("`train` needs `validation_data` to know when to stop, or else `epochs`.")
    epochs = MAX_EPOCHS if epochs is None else check_count("epochs", epochs)
    check_int("initial_epoch", initial_epoch, 0, epochs - 1)
    steps = None if steps_per_epoch is None else check_count("steps_per_epoch", steps_per_epoch)
    if batch_size is not None and is_dataset(model, x, y):
        raise ValueError(f"A dataset has its own batches. Received: batch_size={batch_size!r}")
    with device_scope(model):
        optimizer = make_optimizer(learning_rate, weight_decay, global_clipnorm, ema_momentum)

    source = Source.for_training(model, x, y, sample_weight, steps, verbose)
    x, y, sample_weight = source.rows
    names, inputs = input_names(model, x), read_inputs(model, x)
    problem = Problem.infer(model, inputs, y, task, from_logits)
    training = problem.read_split(model, inputs, y, sample_weight, "")
    batch_size = paper_batch_size(len(training.y)) if batch_size is None else batch_size
    batch_size = check_count("batch_size", batch_size)
    batches = source.batches(model, problem, training, batch_size, is_training=True, steps=steps)
    splits, validation_batches = [training], None
    if validation_data is None:  # With nothing to choose by, the last finite epoch is kept.
        keeper = KeepBest("loss", "last", None)
    else:
        held_out = Source.held_out(model, validation_data, "validation_data")
        splits.append(problem.read_held_out(model, held_out.rows, "validation", x))
        validation_batches = held_out.batches(model, problem, splits[1], batch_size)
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
        for split in splits:
            if message := missing_value_problem(model, split.x, names):
                raise ValueError(message)

    with device_scope(model):
        options = quick_compile_options(len(batches))
        compile_model(model, problem, optimizer, metrics or (), training, **options)
    with losses_of_members(model):
        history = model.fit(
            batches,
            validation_data=validation_batches,
            shuffle=False,  # The batches see to that.
            epochs=epochs,
            initial_epoch=initial_epoch,
            callbacks=[
                keras.callbacks.LambdaCallback(
                    on_epoch_begin=lambda epoch, logs: setattr(batches, "epoch", epoch)
                ),
                *([keras.callbacks.SwapEMAWeights(swap_on_epoch=True)] if ema_momentum else []),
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
