"""Choosing the rows that an estimator validates on, when it is given none."""

import numpy as np
from sklearn.model_selection import train_test_split

_MIN_ROWS = 8  # Fewer say nothing about when to stop.
_MAX_ROWS = 20_000  # More say little more.


def hold_out(
    rows: np.ndarray, classes: np.ndarray | None, fraction: float, seed: int
) -> tuple[np.ndarray, np.ndarray]:
    """Splits `rows` in two, keeping the classes' shares. A rare class stays whole in training."""
    offered, fraction = rows, min(fraction, _MAX_ROWS / len(rows))
    if classes is not None:
        counts = np.bincount(classes[rows])[classes[rows]]
        offered = rows[counts * min(fraction, 1 - fraction) >= 1]
    count = int(len(offered) * fraction)
    if count < _MIN_ROWS:
        return rows, rows[:0]
    _, held = train_test_split(
        offered,
        test_size=count,
        stratify=None if classes is None else classes[offered],
        random_state=seed,
    )
    return np.setdiff1d(rows, held), np.sort(held)
