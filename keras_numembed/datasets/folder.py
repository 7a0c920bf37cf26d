"""Tables in a folder: an `index.json`, and a CSV file with a `split` column for each."""

import csv
import gzip
import json
import math
import unicodedata
from pathlib import Path
from typing import Any

import numpy as np

from keras_numembed.arguments import TASKS, check_choice
from keras_numembed.data.arrays import MISSING_TEXT
from keras_numembed.datasets.dataset import SPLITS, Dataset, assemble

_KEYS = ("file", "task", "target", "numerical")


def read_index(folder: Path) -> dict[str, Any]:
    """Returns the description of each table in the folder."""
    path = folder / "index.json"
    if not path.is_file():
        raise FileNotFoundError(f"The data folder must hold an index.json. Not found: {path}")
    try:
        index = json.loads(path.read_bytes())
    except ValueError as error:
        raise ValueError(f"{path} must be valid JSON. Received: {error}") from None
    if not isinstance(index, dict):
        raise ValueError(f"{path} must map names to tables. Received: a {type(index).__name__}")
    return index


def read_table(folder: Path, name: str, entry: dict[str, Any]) -> Dataset:
    """Reads the table that one entry of the index describes."""
    if absent := [key for key in _KEYS if key not in entry]:
        raise ValueError(f"The entry {name!r} in {folder / 'index.json'} lacks the keys {absent}.")
    task, target = check_choice("task", entry["task"], TASKS), entry["target"]
    numerical, categorical = entry["numerical"], entry.get("categorical", [])
    file = _CsvFile(folder / entry["file"], [*numerical, *categorical, target, "split"])
    split = file.text("split")
    file.require("split", np.isin(split, SPLITS), f"one of {SPLITS}")
    if absent := [part for part in SPLITS if part not in split]:
        raise ValueError(f"{file.path} must have rows in every split. Received: none in {absent}")
    file.require(target, ~np.isin(file.text(target), MISSING_TEXT), "filled in")
    try:
        y = file.numbers(target)
        file.require(target, np.isfinite(y), "finite")
        y = y.astype(np.int64) if task != "regression" and not (y % 1).any() else y
    except ValueError:
        if task == "regression":
            raise
        y = file.text(target)
    return assemble(
        name,
        task,
        {column: file.numbers(column) for column in numerical},
        {column: file.text(column) for column in categorical},
        y,
        [np.flatnonzero(split == part) for part in SPLITS],
        entry.get("credit", ""),
    )


class _CsvFile:
    """Some columns of a comma-separated UTF-8 file. Errors give the line."""

    def __init__(self, path: Path, names: list[str]) -> None:
        self.path = path
        opener: Any = gzip.open if path.suffix == ".gz" else open
        try:
            with opener(path, "rt", encoding="utf-8-sig", newline="") as file:
                reader = csv.reader(file, skipinitialspace=True)
                numbered = ((reader.line_num, row) for row in reader)
                rows = {line: row for line, row in numbered if "".join(row).strip()}
        except (UnicodeError, csv.Error, EOFError, gzip.BadGzipFile) as error:
            raise ValueError(f"{path} must be a whole CSV file in UTF-8: {error}") from None
        header = [name.strip() for name in rows.pop(next(iter(rows), 0), [])]
        if wrong := [name for name in names if header.count(name) != 1]:
            raise ValueError(
                f"The first line of {path} must name each of {wrong} once, separated by commas. "
                f"Received: {header}"
            )
        for line, row in rows.items():
            if len(row) != len(header):
                raise ValueError(
                    f"Line {line} of {path} must have {len(header)} cells. Received: {len(row)}"
                )
        self.lines = list(rows)
        positions = {name: header.index(name) for name in names}
        self.cells = {n: [row[i].strip() for row in rows.values()] for n, i in positions.items()}

    def text(self, name: str) -> np.ndarray:
        return np.array([unicodedata.normalize("NFC", cell) for cell in self.cells[name]], str)

    def numbers(self, name: str) -> np.ndarray:
        values = np.empty(len(self.lines))
        for row, cell in enumerate(self.cells[name]):
            try:
                values[row] = math.nan if cell in MISSING_TEXT else float(cell)
            except ValueError:
                self.require(name, np.arange(len(values)) != row, "a number such as 1234.5")
        return values

    def require(self, name: str, is_valid: np.ndarray, rule: str) -> None:
        if not is_valid.all():
            row = int(is_valid.argmin())
            raise ValueError(
                f"Column {name!r} in line {self.lines[row]} of {self.path} must be {rule}. "
                f"Received: {self.cells[name][row]!r}"
            )
