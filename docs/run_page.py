"""Runs a page's Python blocks or a notebook's cells, in a temporary folder, as installed.

python docs/run_page.py README.md
"""

import json
import os
import re
import sys
import tempfile
from pathlib import Path
from typing import Any


def blocks(page: Path) -> list[str]:
    """Returns the code of each Python block, or of each cell."""
    text = page.read_text(encoding="utf-8")
    if page.suffix == ".ipynb":
        cells = json.loads(text)["cells"]
        return ["".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"]
    return re.findall(r"```python\n(.*?)```", text, re.DOTALL)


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
        sys.path.insert(0, folder)  # A page may import what it has written.
        package = run(path)["kne"]
        os.chdir(path.parent)
    print(f"{path.name} ran with {package.__file__}")
