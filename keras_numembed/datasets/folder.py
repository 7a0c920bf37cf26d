"""Tables in a folder: an `index.json`, and a CSV file with a `split` column for each."""

import csv
import gzip
import json
import unicodedata
import zlib
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from keras_numembed.arguments import check_choice
from keras_numembed.data.notations import infer_notation
from keras_numembed.data.reader import MISSING_TEXT, CellError, read_values
from keras_numembed.data.tables import Column
from keras_numembed.data.value_counts import ValueCounts
from keras_numembed.datasets.dataset import SPLITS, RawTable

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


def read_table(folder: Path, name: str, entry: dict[str, Any]) -> RawTable:
    """Reads the table that one entry of the index describes."""
    if absent := [key for key in _KEYS if key not in entry]:
        raise ValueError(f"The entry {name!r} in {folder / 'index.json'} lacks the keys {absent}.")
    task = check_choice("task", entry["task"], ("regression", "binary", "multiclass"))
    target, numerical = entry["target"], entry["numerical"]
    categorical, dates = entry.get("categorical", []), entry.get("dates", [])
    file = _CsvFile(folder / entry["file"], [*numerical, *categorical, *dates, target, "split"])
    split = file.text("split").str.lower()
    file.require("split", split.isin(SPLITS), f"one of {SPLITS}")
    if absent := [part for part in SPLITS if not (split == part).any()]:
        raise ValueError(f"{file.path} must have rows in every split. Received: none in {absent}")
    y = file.text(target)
    is_gap = y.str.lower().isin(MISSING_TEXT - {"none"})  # Which may be a class.
    file.require(target, ~is_gap, "filled in")
    if task == "regression" or pd.to_numeric(y, errors="coerce").notna().all():
        y = file.quantities(target, "number")
        file.require(target, np.isfinite(y), "finite")
        y = y.astype(np.int64) if task != "regression" and not (y % 1).any() else y
    columns = {column: file.quantities(column, "number") for column in numerical}
    columns |= {column: file.text(column).replace("", None) for column in categorical}
    columns |= {one: pd.to_datetime(file.quantities(one, "date"), unit="s") for one in dates}
    splits = [np.flatnonzero(split == part) for part in SPLITS]
    frame, credit = pd.DataFrame(columns), entry.get("credit", "")
    return RawTable(name, task, frame, categorical, dates, y.rename(target), splits, credit)


class _CsvFile:
    """Some columns of a CSV file in UTF-8, with any separator. Errors give the line."""

    def __init__(self, path: Path, names: list[str]) -> None:
        self.path = path
        try:
            cells = pd.read_csv(
                path,
                sep=None,
                engine="python",
                header=None,
                dtype=object,
                keep_default_na=False,
                encoding="utf-8-sig",
                skipinitialspace=True,
            )
        except (ValueError, csv.Error, EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise ValueError(
                f"{path} must be a whole CSV file in UTF-8, with the header in its first line and "
                f"as many cells in every other. Received: {error}"
            ) from None
        header = [_clean(name).casefold() for name in cells.iloc[0].fillna("")]
        keys = {name: _clean(name).casefold() for name in names}
        if any(header.count(key) > 1 for key in keys.values()):  # Letter case may tell them apart.
            header, keys = (
                list(map(_clean, cells.iloc[0].fillna(""))),
                {n: _clean(n) for n in names},
            )
        if wrong := [name for name in names if header.count(keys[name]) != 1]:
            raise ValueError(
                f"The first line of {path} must be the header, and name each of {wrong} once. "
                f"Received: {cells.iloc[0].tolist()}"
            )
        cells = cells.iloc[1:]
        cells = cells[~(cells.isna() | (cells == "")).all(axis=1)]
        if (is_short := cells.isna().any(axis=1)).any():
            raise ValueError(
                f"Line {is_short.idxmax() + 1} of {path} must have {len(header)} cells."
            )
        self.lines = cells.index + 1  # Blank lines are not counted.
        self.cells = {name: cells[header.index(keys[name])].to_numpy() for name in names}

    def text(self, name: str) -> pd.Series:
        positions, distinct = pd.factorize(self.cells[name])
        return pd.Series(np.array(list(map(_clean, distinct)), object)[positions], dtype=object)

    def quantities(self, name: str, kind: str) -> pd.Series:
        positions, distinct = pd.factorize(self.cells[name])
        notation = infer_notation(ValueCounts.count(Column(name, distinct)), kind)
        try:
            return pd.Series(read_values(distinct, kind, replace(notation, gaps=()))[positions])
        except CellError as error:
            line = self.lines[np.argmax(positions == error.position)]
            raise ValueError(
                f"Column {name!r} in line {line} of {self.path} must be a {kind}. {error}"
            ) from None

    def require(self, name: str, is_valid: Any, rule: str) -> None:
        if not np.all(is_valid):
            row = int(np.argmin(is_valid))
            raise ValueError(
                f"Column {name!r} in line {self.lines[row]} of {self.path} must be {rule}. "
                f"Received: {self.cells[name][row]!r}"
            )


def _clean(text: str) -> str:
    return unicodedata.normalize("NFC", text.strip())
