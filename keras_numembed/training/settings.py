"""How to train: the arguments of `train`, checked, in one record."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import keras

from keras_numembed.arguments import check_count, check_float, check_int

MAX_EPOCHS = 1000


@dataclass(frozen=True, kw_only=True)
class Settings:
    """All the arguments of `train` but the model and the rows. That function describes them."""

    # What the outputs are trained for. Each may be a dict, with an entry for each output.
    task: Any = None
    from_logits: Any = None
    loss: Any = None
    loss_weights: Any = None
    class_weight: Any = None
    metrics: Any = None

    # The optimizer.
    optimizer: keras.optimizers.Optimizer | str | dict[str, Any] | None = None
    learning_rate: float | keras.optimizers.schedules.LearningRateSchedule | None = None
    weight_decay: float = 0.0
    global_clipnorm: float | None = None
    ema_momentum: float | None = None

    # The loop.
    batch_size: int | None = None
    shuffle: bool = True
    steps_per_epoch: int | None = None
    epochs: int | None = None
    initial_epoch: int = 0
    patience: int | None = 17
    time_limit: float | None = None
    monitor: str | None = None
    mode: str | None = None
    callbacks: Sequence[keras.callbacks.Callback] | None = None
    jit_compile: bool | str = "auto"
    verbose: int | str = 1
    # What the recipe adds.
    min_evidence: float = 0.0
    """Minimum gain in log-likelihood over the first epoch, for under 40 validation rows."""
    stops_on_overfit: bool = False
    """Whether `OverfitStopping` may end a fit before the patience is used up."""
    label_smoothing: float = 0.0
    """For the members of a `build_tabm` classifier."""

    def __post_init__(self) -> None:
        for name in ("batch_size", "steps_per_epoch", "epochs", "patience"):
            if getattr(self, name) is not None:
                check_count(name, getattr(self, name))
        if self.time_limit is not None:
            check_float("time_limit", self.time_limit)
        check_int("initial_epoch", self.initial_epoch, 0, self.max_epochs - 1)

    @property
    def max_epochs(self) -> int:
        """The epoch before which training ends at the latest."""
        return MAX_EPOCHS if self.epochs is None else int(self.epochs)
