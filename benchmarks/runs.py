"""Running each fit of a benchmark in a process of its own, and storing it as it ends."""

import argparse
import multiprocessing
import os
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

from benchmarks.records import RESULTS, append_record, environment, is_stored


def make_parser(description: str | None, name: str) -> argparse.ArgumentParser:
    """Returns a parser with `--data` and `--output`."""
    parser = argparse.ArgumentParser(description=description)
    folder = os.environ.get("KERAS_NUMEMBED_DATA")
    parser.add_argument("--data", type=Path, default=folder, required=folder is None)
    parser.add_argument("--output", type=Path, default=RESULTS / f"{name}.jsonl")
    return parser


def run_once(output: Path, key: dict[str, Any], function: Callable[..., Any], *given: Any) -> None:
    """Stores what the function returns, unless the file has a record with this key."""
    if not is_stored(output, key):
        context = multiprocessing.get_context("forkserver")
        context.set_forkserver_preload(["keras_numembed"])  # Importing outlasts a small fit.
        with ProcessPoolExecutor(1, context) as pool:
            record = key | pool.submit(function, *given).result()
        append_record(output, record | environment())
        print(record, flush=True)
