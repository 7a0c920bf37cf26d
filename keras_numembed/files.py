"""Writing a file so that a kill leaves the old content or the new, never a part."""

import errno
import json
import os
import shutil
import uuid
from pathlib import Path
from typing import Any


def write_atomically(path: str | os.PathLike[str], content: bytes) -> None:
    """Writes beside the file, then renames. An existing file keeps its mode, and a link stays."""
    target = Path(os.path.realpath(path))
    # Renaming would replace even a read-only file.
    if target.exists() and not (target.stat().st_mode & 0o222 and os.access(target, os.W_OK)):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), os.fspath(path))
    temporary = target.with_name(f".{uuid.uuid4().hex}.tmp")
    try:
        temporary.touch(0o600 if target.exists() else 0o666)
        with temporary.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        if target.exists():
            shutil.copymode(target, temporary)
        temporary.replace(target)
    except OSError as error:  # It would name the temporary file.
        if error.filename is None:
            raise
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
    finally:
        if os.path.lexists(temporary):
            temporary.unlink()


def write_json(path: str | os.PathLike[str], state: Any) -> None:
    """Writes a state file whole or not at all."""
    write_atomically(path, json.dumps(state).encode())
