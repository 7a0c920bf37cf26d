"""Noticing that a worker of a shared search has died. Each beats in a file of the folder."""

import contextlib
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from keras_tuner import synchronized
from keras_tuner.engine.trial import Trial

from keras_numembed.files import write_atomically
from keras_numembed.internals import OracleState

MEMBER_MARK = "/member_"
"""It follows a worker's name in the IDs under which it holds the other trials of its pack."""
_BEATS_PER_TIMEOUT = 12
_HAS_LEFT = "left"


@contextlib.contextmanager
def heartbeat(folder: Path, name: str, timeout: float) -> Iterator[None]:
    """Shows that this worker is alive for as long as the block runs, and then that it has left."""
    stopped = threading.Event()

    def write(text: str) -> None:
        with contextlib.suppress(OSError):
            write_atomically(_file(folder, name), text.encode())

    def beat() -> None:
        while not stopped.wait(timeout / _BEATS_PER_TIMEOUT):
            write(str(time.time()))

    write(str(time.time()))
    (thread := threading.Thread(target=beat, daemon=True)).start()
    try:
        yield
    finally:
        stopped.set()
        thread.join()
        write(_HAS_LEFT)


def watch(serve: Callable[[], None], oracle: Any, folder: Path, timeout: float) -> None:
    """Serves the workers until none is left, and hands a dead one's trial to the others."""
    server = threading.Thread(target=serve, daemon=True)
    server.start()
    seen: dict[str, tuple[str, float]] = {}  # Each one's last beat, and our time when it came.
    while server.is_alive() and (oracle.tuner_ids or not (seen or oracle._has_had_workers)):
        server.join(min(timeout / _BEATS_PER_TIMEOUT, 1))
        for name in list(oracle.tuner_ids):
            beat = _file(folder, name).read_text() if _file(folder, name).exists() else ""
            if name not in seen or seen[name][0] != beat:
                seen[name] = beat, time.monotonic()
            elif beat == _HAS_LEFT or time.monotonic() > seen[name][1] + timeout:
                release(oracle, name)
    server.join(2)  # Lets the last answer out.


@synchronized
def release(oracle: Any, name: str) -> None:
    """Forgets a tuner ID, and queues its trial again."""
    oracle.tuner_ids.discard(name)
    if trial := oracle.ongoing_trials.pop(name, None):
        oracle.trials[trial.trial_id] = Trial(trial.hyperparameters, trial.trial_id)
        OracleState(oracle).queue.append(trial.trial_id)
        oracle.save()


def _file(folder: Path, name: str) -> Path:
    return folder / f"{name.partition(MEMBER_MARK)[0]}.beat"
