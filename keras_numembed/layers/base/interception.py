"""How a layer hands its input to whoever is watching a forward pass, as `adapt` does."""

import contextlib
import functools
import threading
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

Watcher = Callable[[Any, Any], Any]
"""Takes a layer and its input. Returns what stands in for the output, or None to run the layer."""
Call = TypeVar("Call", bound=Callable[..., Any])


class _Watching(threading.local):
    watcher: Watcher | None = None


_WATCHING = _Watching()


@contextlib.contextmanager
def watched_by(watcher: Watcher) -> Iterator[None]:
    """Within this, the watcher sees every `watchable` call of this thread."""
    before, _WATCHING.watcher = _WATCHING.watcher, watcher
    try:
        yield
    finally:
        _WATCHING.watcher = before


def watchable(call: Call) -> Call:
    """Decorates a layer's `call`."""

    @functools.wraps(call)
    def wrapper(self: Any, inputs: Any, *args: Any, **kwargs: Any) -> Any:
        stand_in = None if _WATCHING.watcher is None else _WATCHING.watcher(self, inputs)
        return call(self, inputs, *args, **kwargs) if stand_in is None else stand_in

    return wrapper  # type: ignore[return-value]
