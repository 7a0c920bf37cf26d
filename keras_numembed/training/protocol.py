"""`train`: adapt, compile and fit as the paper does."""

from typing import Any

import keras

from keras_numembed.models.encoding import BatchEncoder
from keras_numembed.models.inputs import is_dataset, schema_of
from keras_numembed.training.callbacks import deadline_after
from keras_numembed.training.fitting import fit
from keras_numembed.training.settings import Settings
from keras_numembed.training.sources import RowSource
from keras_numembed.training.splitting import split_rows


def train(
    model: keras.Model,
    x: Any,
    y: Any = None,
    *,
    validation_data: Any = None,
    validation_split: float = 0.0,
    sample_weight: Any = None,
    groups: Any = None,
    refit: bool = False,
    **options: Any,
) -> keras.callbacks.History:
    """Trains a model by the paper's protocol, and leaves it with its best epoch's weights.

    It adapts the layers that are not yet adapted, compiles the model, and runs `fit` until the
    validation score stops improving. Each of TabM's members is trained on its own loss. After
    Ctrl-C too, the model has the best weights so far. If you have compiled the model, it keeps
    that optimizer, loss, `loss_weights` and metrics, unless you give others here.

    For several outputs, `y`, `task`, `from_logits`, `loss`, `loss_weights`, `sample_weight`,
    `class_weight` and `metrics` may be dicts, by the outputs' names.

    Args:
        model: Any Keras model.
        x: The training features, as the model takes them: a raw table if it has a schema. Or a
            dataset or iterable of (x, y) or (x, y, weight) batches, or a function that yields
            them. That is read to adapt and check, and then once an epoch.
        y: The training target: numbers, class codes from 0, or rows of zeros and ones. With a
            schema that saw y, your own labels.
        validation_data: (x, y), (x, y, sample_weight) or a dataset.
        validation_split: In its place, the share of the rows to take from the end, or from the
            end of each class if they are sorted by it. With neither, give `epochs` or `time_limit`.
        task: `"regression"`, `"binary"`, `"multiclass"` or `"multilabel"`. By default, what the
            model's last layer implies, or else y.
        from_logits: For classes, whether the model gives logits. Needed only where its last
            layer does not show it, as in a subclassed model.
        loss: Any Keras loss, or one of `build_mlp`'s. By default, the one that the model was
            built for: else squared error on the standardised target, or cross-entropy.
        loss_weights, shuffle, initial_epoch, jit_compile: As in `compile` and `fit`.
        sample_weight: One weight a training row. Only their ratios matter to the loss, and a row
            of weight 0 is left out.
        class_weight: A dict from label to weight, or `"balanced"`, for the training rows.
        optimizer: A Keras optimizer, or a name, which the next four arguments then set up. By
            default, AdamW.
        learning_rate: A number or a Keras schedule: 0.001 for the default optimizer.
        weight_decay: It applies to kernels only: not to biases, norms, frequencies, scalar linear
            embeddings, the Transformer's category lookups or its CLS token.
        global_clipnorm: The greatest norm of all the gradients together.
        ema_momentum: Validates and keeps a moving average of the weights, with this momentum a
            step, such as 0.99.
        batch_size: By default the paper's: 128 below 10,000 rows, rising to 1024 from 100,000.
            A dataset keeps its own batches, except that chunks of a raw table are cut to size.
        steps_per_epoch: Makes an epoch this many batches, each epoch going on from the last. A
            generator or an endless dataset needs it, and is adapted on that many first batches.
        epochs: The most epochs: 1000 by default.
        patience: Stops after this many epochs in a row with no better score: 17 by default. None
            never does.
        time_limit: Stops after this many seconds from the call, but not before step 256, and
            validates once more.
        metrics: Keras metrics to report beside `"rmse"` or `"accuracy"`. They get probabilities,
            even from a model that gives logits, unless they were made for logits.
        monitor: The score that picks the best epoch: `"val_rmse"` under squared error, else
            `"val_loss"`. For classes, the paper's is `"val_accuracy"`.
        mode: `"min"` or `"max"`: which way `monitor` improves, for a metric that is not Keras's.
        callbacks: More callbacks for `fit`. Their `params["validation_rows"]` numbers the rows
            that validate it, counting on from x into `validation_data`.
        verbose: 0 is silent, the default of 1 shows one bar over the epochs, and 2 prints a
            line an epoch.
        groups: One label a row. A group's rows stay on one side of `validation_split`, and of the
            folds of target statistics if some features are constant within groups.
        refit: Whether to end by training again from the same start on the training and validation
            rows together, up to the best epoch and at the same rates. Callbacks do not see that.

    Returns:
        Keras's `History`. `rmse` is in the target's units. The best epoch's validation scores are
        those after any blend of TabM's members.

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
    settings = Settings(**options)
    deadline = deadline_after(settings.time_limit)
    has_end = settings.epochs is not None or settings.time_limit is not None
    if validation_data is None and not validation_split and not has_end:
        raise ValueError(
            "`train` needs `validation_data` or `validation_split` to know when to stop, or else "
            "`epochs` or `time_limit`."
        )
    if settings.batch_size is not None and not schema_of(model) and is_dataset(model, x, y):
        raise ValueError(
            f"A dataset has its own batches. Received: batch_size={settings.batch_size!r}"
        )
    source = RowSource.for_training(BatchEncoder(model), x, y, sample_weight, settings, groups)
    split = split_rows(
        source, validation_data=validation_data, validation_split=validation_split, refit=refit
    )
    return fit(split, settings, deadline)
