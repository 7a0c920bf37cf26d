"""Measuring the memory that a call needs, from Linux's own high-water mark."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import Any


def megabytes(field: str) -> float:
    """Returns this process's resident memory: "VmRSS" now, or "VmHWM" at its peak."""
    return int(re.findall(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[0]) / 1024


def extra_memory(work: Callable[[], Any]) -> float:
    """Returns the peak megabytes during the call, less those held before it."""
    Path("/proc/self/clear_refs").write_text("5")  # Resets the mark.
    before = megabytes("VmRSS")
    work()
    return megabytes("VmHWM") - before
