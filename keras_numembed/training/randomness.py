"""Seeding one fit without touching the process's random state."""

import contextlib
import random
import threading
from collections.abc import Iterator
from typing import Any

import keras
import numpy as np

from keras_numembed.arguments import MAX_SEED, check_int

_ONE_AT_A_TIME = threading.RLock()


def draw_seed(random_state: Any) -> int:
    """Returns the seed that `random_state` stands for. None draws from the system."""
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(MAX_SEED))
    if random_state is None or isinstance(random_state, np.random.Generator):
        return int(np.random.default_rng(random_state).integers(MAX_SEED))
    return check_int("random_state", random_state, 0, 2**32 - 1)


@contextlib.contextmanager
def borrowed_randomness(seed: int) -> Iterator[None]:
    """Seeds Python's `random`, where layers and batches get their seeds, and then puts it back."""
    with _ONE_AT_A_TIME, _own_backend_generator(seed):
        state = random.getstate()
        random.seed(seed)
        try:
            yield
        finally:
            random.setstate(state)


@contextlib.contextmanager
def _own_backend_generator(seed: int) -> Iterator[None]:
    """Seeds PyTorch's random state, from which `Dropout` draws there, and then puts it back."""
    if keras.backend.backend() != "torch":
        yield
        return
    import torch

    with torch.random.fork_rng(devices=range(torch.cuda.device_count())):
        torch.manual_seed(seed)
        yield
