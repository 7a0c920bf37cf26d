"""Runs a page's Python blocks in order, in a temporary folder, with the installed package.

python docs/run_page.py README.md
"""

import os
import re
import sys
import tempfile
from pathlib import Path
from typing import Any


def blocks(page: Path) -> list[str]:
    """Returns the code of each Python block."""
    return re.findall(r"```python\n(.*?)```", page.read_text(encoding="utf-8"), re.DOTALL)


def run(page: Path) -> dict[str, Any]:
    """Runs the blocks in the present folder, and returns the names that they define."""
    names: dict[str, Any] = {}
    for block in blocks(page):
        exec(compile(block, str(page), "exec"), names)
    return names


if __name__ == "__main__":
    path = Path(sys.argv[1]).resolve()
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        package = run(path)["kne"]
        os.chdir(path.parent)
    print(f"{path.name} ran with {package.__file__}")
