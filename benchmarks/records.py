"""Results on disk: one JSON line a run, written as the run ends."""

import json
import os
import platform
from importlib.metadata import version
from pathlib import Path
from typing import Any

import keras

RESULTS = Path(__file__).parent / "results"


def read_records(path: Path) -> list[dict[str, Any]]:
    """Returns a file's records, passing over a line that a kill cut short."""
    lines = path.read_text().splitlines() if path.exists() else []
    return [json.loads(line) for line in lines if line.endswith("}")]


def append_record(path: Path, record: dict[str, Any]) -> None:
    """Adds a record in one write, so that several processes can share a file."""
    path.parent.mkdir(parents=True, exist_ok=True)
    is_cut_short = path.exists() and path.read_bytes()[-1:] not in (b"", b"\n")
    with path.open("a") as file:
        file.write("\n" * is_cut_short + json.dumps(record) + "\n")


def is_stored(path: Path, key: dict[str, Any]) -> bool:
    """Tells whether the file has a record with these values."""
    return any(key.items() <= record.items() for record in read_records(path))


def replace_records(path: Path | None, key: dict[str, Any], records: list[dict[str, Any]]) -> None:
    """Stores the records, if a file was asked for, in place of this backend's with the same key."""
    if path is None:
        return
    kept = [
        record
        for record in read_records(path)
        if not (key.items() <= record.items() and backend_of(record) == keras.backend.backend())
    ]
    added = [{**key, **record, **environment()} for record in records]
    path.write_text("".join(json.dumps(record) + "\n" for record in kept + added))


def backend_of(record: dict[str, Any]) -> str:
    """Returns the name of the backend that a record was measured on."""
    return record["backend"].split()[0]


def environment() -> dict[str, Any]:
    """Describes what a measurement ran on."""
    backend = keras.backend.backend()
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return {
        "backend": f"{backend} {version(backend)}",
        "keras": keras.__version__,
        "machine": platform.machine(),
        "cores": cores,
    }


def markdown_table(header: list[str], rows: list[list[Any]]) -> str:
    """Formats rows as the docs show them."""
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)
