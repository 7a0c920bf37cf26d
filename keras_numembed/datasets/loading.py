"""Finding a table by its name."""

import os
from pathlib import Path
from typing import Any

from keras_numembed.datasets import synthetic
from keras_numembed.datasets.dataset import Dataset, RawTable
from keras_numembed.datasets.downloads import SOURCES, download
from keras_numembed.datasets.folder import read_index, read_table

FOLDER_VARIABLE = "KERAS_NUMEMBED_DATA"


def load(
    name: str, directory: str | os.PathLike[str] | None = None, *, as_frame: bool = False
) -> Dataset:
    """Returns a table with the paper's splits: from a folder, or else downloaded.

    Args:
        name: `"synthetic"`, which needs nothing; a table in the folder; or `"california"`,
            `"adult"`, `"house"`, `"gesture"`, `"higgs"` or `"covertype"`, which scikit-learn
            can download.
        directory: A folder with an `index.json`, laid out as docs/data.md says. By default,
            the one that the environment variable `KERAS_NUMEMBED_DATA` names, if it is set.
        as_frame: Whether to give the table as it was saved, with its text, dates, gaps and labels,
            for `Schema.infer`. Its categorical columns have the `category` dtype.

    Raises:
        FileNotFoundError: If the table cannot be had. The message says where to get it.

    Example:
        >>> data = load("synthetic")
        >>> x_train, y_train = data.train
        >>> x_train.shape, data.task
        ((10000, 8), 'regression')
    """
    return _find(name, directory).to_dataset(as_frame)


def _find(name: str, directory: Any) -> RawTable:
    if name == "synthetic":
        return synthetic.generate()
    directory = directory or os.environ.get(FOLDER_VARIABLE)
    folder = Path(directory or "").expanduser()
    index = read_index(folder) if directory else {}
    absent = ""
    if name in index:
        try:
            return read_table(folder, name, index[name])
        except FileNotFoundError as error:
            if name not in SOURCES:
                raise
            absent = f" {error.filename} is missing."
    if name not in SOURCES:
        known = sorted({"synthetic", *SOURCES, *index})
        raise ValueError(f"`name` must be one of {known}. Received: name={name!r}")
    advice = (
        f"{absent} Get it from {SOURCES[name].address}, put it in a folder as docs/data.md "
        f"describes, and give that folder as `directory` or in {FOLDER_VARIABLE}."
    )
    if SOURCES[name].fetcher is None:
        raise FileNotFoundError(f"The table {name!r} has no automatic download.{advice}")
    try:
        return download(name)
    except (OSError, ValueError) as error:  # `OpenMLError` is the second.
        raise FileNotFoundError(f"Downloading {name!r} failed ({error}).{advice}") from error
