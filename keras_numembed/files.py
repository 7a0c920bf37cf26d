"""Writing so that a failure or a kill leaves the old content or the new, never a mixture."""

import contextlib
import errno
import json
import os
import shutil
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import Any


def is_remote(path: Any) -> bool:
    """Tells a URL such as `gs://bucket/name` from a path on this machine."""
    return "://" in str(path)


@contextlib.contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[Any]:
    """Yields where to write a file or a folder, which takes the place of `path` if the block ends.

    An existing file keeps its mode, and a link stays. In an existing folder, only the files that
    are written anew are replaced. A remote store replaces each object whole by itself.
    """
    if is_remote(path):
        yield path
        return
    target = Path(os.path.realpath(path))
    # Renaming would replace even a read-only file.
    if target.exists() and not (target.stat().st_mode & 0o222 and os.access(target, os.W_OK)):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), os.fspath(path))
    staging = (target if target.is_dir() else target.parent) / f".{uuid.uuid4().hex}.tmp"
    written = staging / "new" / (Path(path).name or target.name)
    try:
        staging.mkdir(0o700)
        written.parent.mkdir()
        yield written
        _move_into_place(written, target, staging)
    except OSError as error:
        if staging.name not in str(error.filename):
            raise
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    finally:
        shutil.rmtree(staging, ignore_errors=True)


def write_atomically(path: str | os.PathLike[str], content: bytes) -> None:
    """Writes a file whole or not at all."""
    with replacing(path) as written:
        written.write_bytes(content)


def write_json(path: str | os.PathLike[str], state: Any) -> None:
    """Writes a state file whole or not at all."""
    write_atomically(path, json.dumps(state).encode())


def _move_into_place(written: Path, target: Path, staging: Path) -> None:
    """Also moves what was written beside it, such as the shards of large weights."""
    moves = {}
    for new in sorted(written.parent.rglob("*")):
        first, *rest = new.relative_to(written.parent).parts
        place = Path(target if first == written.name else target.with_name(first), *rest)
        if new.is_dir():
            place.mkdir(exist_ok=True)
            continue
        if place.is_dir():
            raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), os.fspath(place))
        with new.open("r+b") as file:
            os.fsync(file.fileno())
        if place.exists():
            shutil.copymode(place, new)
        moves[new] = place
    # Of several files, all the old ones leave before a new one comes, so that they never mix.
    old = [place for place in moves.values() if len(moves) > 1 and place.exists()]
    steps = [*((place, staging / f"old_{n}") for n, place in enumerate(old)), *moves.items()]
    with contextlib.ExitStack() as undo:
        for source, destination in steps:
            source.replace(destination)
            if len(steps) > 1:
                undo.callback(destination.replace, source)
        undo.pop_all()
