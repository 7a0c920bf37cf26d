"""Running Keras's own `fit` on our batches."""

from collections.abc import Sequence
from typing import Any

import keras

from keras_numembed import internals
from keras_numembed.data.rows import map_arrays
from keras_numembed.models.batches import Batches
from keras_numembed.tabular.tracing import to_tensors
from keras_numembed.training.callbacks import EarlyStopping, EpochProgress, History
from keras_numembed.training.devices import count_replicas, device_scope
from keras_numembed.training.optimization import inner_optimizer


def run_epochs(
    model: keras.Model,
    batches: Batches,
    validation: Batches | None,
    stopping: EarlyStopping,
    callbacks: Sequence[keras.callbacks.Callback],
    epochs: range,
    verbose: int | str,
) -> History:
    """Fits a compiled model, and leaves it with the weights that `stopping` has kept."""

    def begin_epoch(epoch: int, logs: dict[str, float]) -> None:
        batches.epoch = epoch

    # The other callbacks see the averaged weights, the monitor's alias and at last the best model.
    first = [
        keras.callbacks.LambdaCallback(
            on_epoch_begin=begin_epoch,
            on_epoch_end=lambda epoch, logs: stopping.add_alias(logs),
            on_train_end=lambda logs: stopping.restore(),
        )
    ]
    if inner_optimizer(model.optimizer).use_ema:
        first.append(keras.callbacks.SwapEMAWeights(swap_on_epoch=True))
        callbacks = [c for c in callbacks if not isinstance(c, keras.callbacks.SwapEMAWeights)]
    history = History()
    last = [stopping, *([EpochProgress(stopping)] if verbose in (1, "auto") else []), history]
    try:
        model.fit(
            batches.for_model(model),
            validation_data=validation and validation.for_model(model),
            shuffle=False,  # The batches see to that.
            epochs=epochs.stop,
            initial_epoch=epochs.start,
            callbacks=[*first, *callbacks, *last],
            verbose=2 if verbose == 2 else 0,
        )
    except BaseException:
        internals.repair_after_error(model)
        stopping.restore()
        raise
    history.kept = stopping.best_epoch - epochs.start if stopping.has_best else -1
    return history


def build_before_fit(model: keras.Model, first_batch: tuple[Any, ...]) -> None:
    """Makes the optimizer's and the metrics' variables, or TensorFlow traces the step twice."""
    with device_scope(model):
        if not model.optimizer.built:
            model.optimizer.build(model.trainable_variables)
        if keras.backend.backend() == "tensorflow" and count_replicas(model) == 1:
            x, y, *weight = to_tensors(map_arrays(lambda part: part[:2], first_batch))
            predicted = model(x, training=False)
            model.compute_loss(x, y, predicted, *weight)
            model.compute_metrics(x, y, predicted, *weight)
