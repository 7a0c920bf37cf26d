"""One table, and the many ways in which people write it."""

import numpy as np
import pandas as pd

ROWS = 120
_SWAPPED = str.maketrans(",.", ".,")
NUMBERS = [
    "{:.2f}".format,
    "{:,.2f}".format,
    "${:,.2f}".format,
    "{:.2f} kg".format,
    lambda value: f"{value:.2f}".translate(_SWAPPED),
    lambda value: f"{value:,.2f} €".translate(_SWAPPED),
    lambda value: f"{value:,.2f}".replace(",", " ").translate(_SWAPPED),
    lambda value: f"CHF {value:,.2f}".replace(",", "'"),
    lambda value: f"({-value:,.2f})" if value < 0 else f"{value:,.2f}[a]",
    lambda value: f"{value / 1000:.5f}k" if abs(value) >= 1000 else f"{value:.2f}",
]
COUNTS = [str, "{:,}".format, lambda count: f"{count:,} €".translate(_SWAPPED), "{:,}*".format]
DATES = ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%y", "%d.%m.%y", "%d%b%Y", "%B %d, %Y", "%c", "%y-%m-%d"]
WORDS = [str, str.upper, str.title, " {} ".format]
GAPS = [None, "", "-", "N/A", "#DIV/0!", "?", "n.a."]


def table(seed):
    rng = np.random.default_rng(seed)
    price = (rng.normal(1, 1, ROWS) * 10.0 ** rng.integers(1, 7)).round(2)
    return pd.DataFrame(
        {
            "price": np.where(rng.random(ROWS) < 0.1, np.nan, price),
            "count": rng.lognormal(rng.integers(5, 12), 1, ROWS).astype(int),
            "day": pd.Timestamp("2021-01-01") + pd.to_timedelta(rng.integers(900, size=ROWS), "D"),
            "town": rng.choice(["oslo", "são paulo", "pune"], ROWS),
        }
    )


def written(frame, seed):
    rng = np.random.default_rng(seed)
    number, count, date, gap = (
        one[rng.integers(len(one))] for one in (NUMBERS, COUNTS, DATES, GAPS)
    )
    columns = {
        "price": [gap if np.isnan(value) else number(value) for value in frame.price],
        "count": list(map(count, frame["count"])),
        "day": frame.day.dt.strftime(date),
        "town": [WORDS[rng.integers(len(WORDS))](town) for town in frame.town],
    }
    return pd.DataFrame(columns, dtype=object)
