"""Reads a table's cells: in training, and on a server.

`Schema` reads through this module, and `export(..., reader="serve.py")` writes a copy of it. So it
imports only NumPy and the standard library. A server needs `to_inputs`, and perhaps `to_labels`.
"""

import base64
import collections
import contextlib
import dataclasses
import datetime
import decimal
import functools
import io
import itertools
import math
import numbers
import re
import unicodedata
import zlib
import zoneinfo
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

UNKNOWN = -1
"""The code of a level outside the vocabulary. The models take it for no category."""
MISSING_TEXT = frozenset(["", "na", "n/a", "#n/a", "<na>", "null", "none", "nan", "nat", "?"])
"""What stands for a missing value in any column, in lower case."""
MAX_VALUE_LENGTH = 200
"""A longer cell is no number or date. A pattern could take minutes to find that out."""
DAY = 86_400


@dataclasses.dataclass(frozen=True)
class Notation:
    """What a training column has shown of how it is written. It decides a cell with two readings.

    Attributes:
        unit: In lower case, such as "kg" or "$". A number may also come without it.
        decimal, thousands: The point or the comma, or "" if no cell showed which.
        has_multipliers: Whether "B" stands for billions, as it does beside "56K".
        max_fraction: Among percentages, a bare number up to this could be a fraction too.
        day_first: Whether 01/02/2024 is in February, or None if no cell showed it.
        year_first, last_year: Where a year of two digits stands, and the last that it can mean.
        zone: That of a time which names none: "" for UTC, and None if there were several.
        has_seconds: Whether durations have three fields. Then "12:30" has two readings.
        gaps: Words that stand for a missing value in this column, in lower case.
    """

    unit: str = ""
    decimal: str = ""
    thousands: str = ""
    has_multipliers: bool = False
    max_fraction: float = 0.0
    day_first: bool | None = None
    year_first: bool = False
    last_year: int = 2068
    zone: str | None = ""
    has_seconds: bool = True
    gaps: tuple[str, ...] = ()

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> "Notation":
        """Takes its own fields from JSON."""
        own = {one.name: config[one.name] for one in dataclasses.fields(cls) if one.name in config}
        own["gaps"] = tuple(config.get("gaps", ()))
        return cls(**own)


class CellError(ValueError):
    """A cell with no reading, or with two. `position` is its place among those read."""

    position = 0


# Serving


def to_inputs(
    records: Sequence[Mapping[Any, Any]], description: Mapping[str, Any]
) -> dict[str, np.ndarray]:
    """Returns the arrays that an exported file takes, for records as `predict` takes them."""
    records = [records] if isinstance(records, Mapping) else records
    sources = list(dict.fromkeys(column["source"] for column in description["inputs"]))
    (table, lacking), inputs = gather_records(records, sources), {}
    if lacking:
        raise ValueError(f"A record lacks {lacking[0]!r}. Give None for a missing value.")
    for column in description["inputs"]:
        try:
            inputs[column["name"]] = _read_input(table.get(column["source"], []), column)
        except (TypeError, ValueError) as error:
            raise ValueError(
                f"Cannot read {column['source']!r} as a {column['kind']}. {error}"
            ) from None
    return inputs


def to_labels(probabilities: Any, description: Mapping[str, Any]) -> list[Any]:
    """Returns the decisions for a classifier's first output, by its threshold if it has one."""
    output, values = description["outputs"][0], np.asarray(probabilities, np.float64)
    columns, threshold = output["class_of_each_column"], output.get("threshold")
    if output["task"] == "multiclass" and threshold is None:
        return [columns[index] for index in values.argmax(axis=1)]
    if output["gives_logits"]:
        values = (1 + np.tanh((values if len(columns) != 2 else values - values[:, ::-1]) / 2)) / 2
    is_chosen = values > 0.5 if threshold is None else values >= threshold
    if output["task"] == "multilabel":
        return is_chosen.astype(int).tolist()
    negative, positive = output["classes"]
    return [positive if flag else negative for flag in is_chosen[:, columns.index(positive)]]


def _read_input(cells: list[Any], column: Mapping[str, Any]) -> np.ndarray:
    if column["kind"] == "tensor":
        array = np.array(cells, column["dtype"].replace("string", "object"))
        return array.reshape(-1, 1) if column["shape"] == [None, 1] else array
    if column["kind"] == "text":
        return TextEncoder(column["encoder"]).encode(cells)
    if column["kind"] == "category":
        levels = Levels(column["levels"])
        codes = [levels.code_of("" if is_missing(cell) else cell) for cell in cells]
        return np.array([levels.name_of(code) for code in codes], object)
    return read_values(np.fromiter(cells, object), column["kind"], Notation.from_config(column))


# Columns' names


def match_names(wanted: Iterable[str], given: Iterable[str]) -> dict[str, str]:
    """Returns the wanted name for each given one: itself, or else the only one that it can mean."""
    wanted, given = set(wanted), set(given)
    matches = {name: name for name in wanted & given}
    groups = collections.defaultdict[str, tuple[list[str], list[str]]](lambda: ([], []))
    for side, names in enumerate([wanted - given, given - wanted] if wanted - given else []):
        for name in names:
            groups[plain_name(name)][side].append(name)
    return matches | {b[0]: a[0] for a, b in groups.values() if len(a) == len(b) == 1}


def plain_name(name: str) -> str:
    """Returns a name without its case and spacing."""
    return re.sub(r"[\s_\ufeff]+", " ", unicodedata.normalize("NFC", name)).strip().casefold()


def gather_records(
    records: Sequence[Mapping[Any, Any]], names: Sequence[str]
) -> tuple[dict[str, list[Any]], list[str]]:
    """Returns the named columns that any record has, and the names that any record lacks."""
    table = collections.defaultdict[str, list[Any]](lambda: [None] * len(records))
    matches: dict[tuple[Any, ...], list[tuple[Any, str]]] = {}
    for row, record in enumerate(records):
        if (keys := tuple(record)) not in matches:
            meant = match_names(names, map(str, keys))
            matches[keys] = [(key, meant[str(key)]) for key in keys if str(key) in meant]
        for key, name in matches[keys]:
            table[name][row] = record[key]
    given = [{name for _, name in pairs} for pairs in matches.values()]
    return dict(table), [name for name in names if any(name not in one for one in given)]


# Numbers, dates and durations

_EPOCH = datetime.datetime(1970, 1, 1, tzinfo=datetime.timezone.utc)
_BOOLEANS = {"true": "1", "false": "0"}
_PLAIN_SIGNS = {code + 0xFEE0: chr(code) for code in range(0x21, 0x7F)}  # From full width.
_PLAIN_SIGNS |= dict.fromkeys([0x2013, 0x2212], "-") | dict.fromkeys(
    [0, 0x200B, 0x200E, 0xFEFF], ""
)
_FOOTNOTES = re.compile(r"(?:\s*(?:\[[\w ]{1,15}\]|[*†‡§]|(?<=\d)[¹²³⁴⁵⁶⁷⁸⁹]))+$")
_GAP = re.compile(
    r"[\W_]*|#[a-z][a-z/0_ ]*[!?]?|err:\d+|\\n|\W*(?:[nk]\W*[adr]|nan|nat|nil|null|none|tb[acd]"
    r"|missing|unknown|blank|empty|error|no data|not \w+)\W*"
)


def to_text(cell: Any) -> str:
    """Returns a cell as text. `tf.data` gives bytes."""
    return cell.decode(errors="replace") if isinstance(cell, bytes) else str(cell)


def is_missing(cell: Any) -> bool:
    """Tells None and each library's like of it, such as NaN and NaT, from a value or a text."""
    return not isinstance(cell, str | bytes) and str(cell).lower() in MISSING_TEXT


def clean(cell: str | bytes) -> str:
    """Returns the text of a value, without footnote marks, and with plain spaces and signs."""
    text = to_text(cell).strip()
    if len(text) > MAX_VALUE_LENGTH:
        return "1 long text, 1"
    return _FOOTNOTES.sub("", " ".join(text.translate(_PLAIN_SIGNS).split()))


def is_gap(text: str) -> bool:
    """Tells whether clean text among values is a mark such as "-", "n.a." or "#DIV/0!"."""
    return bool(_GAP.fullmatch(text.lower()))


def read_values(cells: np.ndarray, kind: str, notation: Notation) -> np.ndarray:
    """Returns float64 values, in seconds for times, with NaN for a gap. Raises `CellError`."""
    if kind == "empty":
        return np.full(len(cells), np.nan)
    if cells.dtype != object:
        own_kind = {"M": "date", "m": "duration"}.get(cells.dtype.kind, "number")
        values = cells.astype(np.float64) if own_kind == "number" else _to_seconds(cells)
        if own_kind == kind and not notation.max_fraction:
            return values
    if kind == "date" and notation.day_first is None:
        texts = [
            clean(cell) for cell in cells if isinstance(cell, str | bytes) and not _is_iso(cell)
        ]
        notation = dataclasses.replace(notation, day_first=settle_day_first(texts))
    values = np.empty(len(cells))
    for position, cell in enumerate(cells):
        try:
            values[position] = _read_cell(cell, kind, notation)
        except CellError as error:
            failure = CellError(f"{error} Received: {to_text(cell)[:MAX_VALUE_LENGTH]!r}")
            failure.position = position
            raise failure from None
    return values


def _read_cell(cell: Any, kind: str, notation: Notation) -> float:
    if not isinstance(cell, str | bytes):
        if is_missing(cell):
            return math.nan
        own_kind, value = read_object(cell, notation.zone)
        if own_kind != kind:
            raise _not_like(kind, notation)
        return _check_bare(value, notation) if kind == "number" else value
    with contextlib.suppress(ValueError):  # Most text is plain, and Python reads that quickest.
        if kind == "number" and not (
            notation.unit or notation.thousands or notation.decimal == ","
        ):
            return float(cell)
        if kind == "date" and _is_iso(cell):
            return read_object(datetime.datetime.fromisoformat(str(cell)), notation.zone)[1]
    text = clean(cell)
    if is_gap(text) or text.lower() in notation.gaps:
        return math.nan
    read = {"number": _read_number, "date": _read_date, "duration": _read_duration}[kind]
    return read(text, notation)


def read_object(cell: Any, zone: str | None = "") -> tuple[str, float]:
    """Returns the kind and the value of a cell that is not text."""
    if isinstance(cell, datetime.datetime):
        moment = cell if cell.tzinfo else cell.replace(tzinfo=to_zone(zone))
        return "date", (moment - _EPOCH).total_seconds()
    if isinstance(cell, np.timedelta64):
        return "duration", float(_to_seconds(cell))
    if isinstance(cell, numbers.Real | decimal.Decimal | np.bool_):
        return "number", float(cell)
    if isinstance(cell, datetime.timedelta):
        return "duration", cell.total_seconds()
    if isinstance(cell, datetime.time):
        return read_object(datetime.datetime.combine(_EPOCH, cell, _EPOCH.tzinfo) - _EPOCH)
    if isinstance(cell, datetime.date):
        return read_object(datetime.datetime.combine(cell, datetime.time()), zone)
    if isinstance(cell, np.datetime64):
        return read_object(cell.astype("M8[us]").item(), zone)
    if hasattr(cell, "to_timestamp"):  # A pandas period.
        return read_object(cell.to_timestamp(), zone)
    return "text", math.nan


def _to_seconds(values: Any) -> Any:
    if values.dtype.kind == "M":
        values = values - np.datetime64(0, "s")
    return values / np.timedelta64(1, "s")


def _not_like(kind: str, notation: Notation) -> CellError:
    example = {"number": "1234.5", "date": "2024-01-31", "duration": "01:30:00"}[kind]
    unit = notation.unit if kind == "number" else ""
    return CellError(f"Each value must be missing, or like {f'{example} {unit}'.strip()}.")


# Numbers

_CURRENCY = r"[A-Z]{0,2}[$€£¥₹₩₽₺₪฿]|USD|EUR|GBP|JPY|CHF|INR|CAD|AUD|CNY|Rs\.?|Rp|kr\.?"
# Letters before a number make an ID, so only a currency may come first.
_NUMBER = re.compile(
    rf"(?P<open>[-+(]?) ?(?P<before>{_CURRENCY})? ?(?P<sign>[-+(]?)"
    r"(?P<digits>[.,]?\d(?:[.,'\u2019 ]?\d)*\.?)(?P<exponent>[eE][-+]?\d+)?(?P<space> ?)"
    r"(?P<after>(?:[^\W\d_]|[%‰°$€£¥₹₩₽₺₪฿])(?:[^\W\d_]|[/. $€£¥₹])*[23]?)?(?P<close>[-)]?)"
)
_DIGITS = {
    ".": re.compile(
        r"(\d*|[1-9]\d{0,2}(?:(?:,\d\d)*|(?:[,'\u2019 ]\d{3})*)[,'\u2019 ]\d{3})(?:\.(\d*))?"
    ),
    ",": re.compile(r"(\d*|[1-9]\d{0,2}(?:[.'\u2019 ]\d{3})+)(?:,(\d+))?"),
}
_POWERS = {"k": 3, "m": 6, "b": 9, "t": 12, "mn": 6, "mio": 6, "bn": 9, "lakh": 5, "crore": 7}
_POWERS |= {"thousand": 3, "million": 6, "billion": 9, "trillion": 12}
_MULTIPLIER = re.compile(rf"({'|'.join(_POWERS)})(?![^\W_])\.? ?", re.IGNORECASE)


class Number(NamedTuple):
    """A number's text, taken apart."""

    digits: str
    readings: dict[str, str]
    """For each decimal mark that fits the digits, the signed number as Python writes it."""
    exponent: int
    before: str
    after: str
    is_spaced: bool

    def unit(self, has_multipliers: bool | None) -> tuple[str, int]:
        """Returns the unit and a multiplier's power of ten. With None, "k" is a unit too."""
        after, power = self.after, 0
        if has_multipliers is not None and (match := _MULTIPLIER.match(after)):
            name, rest = match[1], after[match.end() :]
            is_money = self.before or re.match(_CURRENCY, rest)
            is_plain = len(name) > 1 or name == "k" or (name in "KM" and not self.is_spaced)
            if is_plain or is_money or (has_multipliers and name.isupper()):
                after, power = rest, _POWERS[name.lower()]
        return f"{self.before}{after}".strip().lower(), power


def split_number(text: str) -> Number | None:
    """Takes clean text apart, if it is a number in any notation."""
    if not (match := _NUMBER.fullmatch(text)):
        return None
    signs = match["open"] + match["sign"] + match["close"]
    if signs not in ("", "+", "-", "()"):  # Accounts write a loss as (12), or as 12-.
        return None
    readings = {
        mark: "-" * (signs in ("-", "()")) + re.sub(r"\D", "", parts[1]) + f".{parts[2] or 0}"
        for mark, pattern in _DIGITS.items()
        if (parts := pattern.fullmatch(match["digits"]))
    }
    exponent, before, after = int((match["exponent"] or "e0")[1:]), match["before"], match["after"]
    number = Number(
        match["digits"], readings, exponent, before or "", after or "", bool(match["space"])
    )
    return number if readings else None


def singular(unit: str) -> str:
    """Returns "day" for "days"."""
    return unit.removesuffix("s") if len(unit) > 2 else unit


def _read_number(text: str, notation: Notation) -> float:
    if text.lower().lstrip("+-") in ("inf", "infinity"):
        return float(text)
    if not (number := split_number(_BOOLEANS.get(text.lower(), text))):
        raise _not_like("number", notation)
    for unit, power in map(number.unit, [None, notation.has_multipliers]):
        if singular(unit) in ("", singular(notation.unit)):
            value = float(f"{_choose_reading(number, notation)}e{number.exponent + power}")
            return value if unit else _check_bare(value, notation)
    raise _not_like("number", notation)


def _choose_reading(number: Number, notation: Notation) -> str:
    if len(readings := set(number.readings.values())) == 1:
        return readings.pop()
    mark = notation.decimal or {",": ".", ".": ","}.get(notation.thousands)
    if not mark and (notation.unit or "," in number.digits):
        raise CellError(
            "Nothing shows whether the mark before three digits parts the decimals or the "
            "thousands. Give `pd.read_csv` its `decimal` or `thousands`, or remove the mark."
        )
    return number.readings[mark or "."]


def _check_bare(value: float, notation: Notation) -> float:
    if 0 < abs(value) <= notation.max_fraction:
        raise CellError("Among percentages, this could be a fraction too. Write it with `%`.")
    return value


# Dates and durations

_MONTHS = "january february march april may june july august september october november december"
_MONTH_OF = {
    name[:length]: month
    for month, name in enumerate(_MONTHS.split(), 1)
    for length in (3, 4, len(name))
} | {"q1": 1, "q2": 4, "q3": 7, "q4": 10}
_CLOCK = (
    r"(?<!\d)(?P<hours>\d+):(?P<minutes>[0-5]\d)(?::(?P<seconds>[0-6]\d(?:[.,]\d+)?))?"
    r" ?(?:(?P<half>[ap])\.?m\.?)?"
)
_OFFSET = r"[-+]\d\d?(?::?\d\d)?"
_TIME = re.compile(
    rf"(?:(?<=\d)t|:|\b)(?!\d{{3}}){_CLOCK} ?(?P<utc>z|utc|gmt)? ?(?P<offset>{_OFFSET})?"
)
_DURATION = re.compile(rf"(?P<sign>-(?=\d+:))?(?:(?P<days>-?\d+) days?,? \+?)?{_CLOCK}")
_FILLERS = re.compile(
    r"\b(?:(?:mon|tues?|wed(?:nes)?|thu(?:rs?)?|fri|sat(?:ur)?|sun)(?:day)?|of|at)\b|(?<=\d)(?:st|nd|rd|th)\b"
)
_FIELDS = re.compile(r"q[1-4]|\d+|[^\W\d_年月日]+|[^-/.,' 年月日]")
_DIGITS_ALONE = re.compile(r"\d+[-/.年] ?\d+(?:[-/.月] ?\d+)?[月日]?")


class Date(NamedTuple):
    """A date's text, taken apart."""

    fields: list[str]
    """Two or three, as written: digits, or a month's name."""
    seconds: float
    """Since midnight."""
    zone: str

    def day(self, order: str, last_year: int) -> datetime.datetime | None:
        """Returns the day that the fields give in an order such as "dmy", if there is one."""
        if len(order) != len(self.fields):
            return None
        fields = {"d": "1", **dict(zip(order, self.fields, strict=True))}
        year, month, day = fields["y"], str(_MONTH_OF.get(fields["m"], fields["m"])), fields["d"]
        if not (year + month + day).isdecimal() or max(len(month), len(day)) > 2:
            return None
        # Without a day, 04/23 and 23-Apr could lack the year instead, and 1234-5 is a code.
        if len(order) == 2 and len(year) == 2 and self.fields[0] not in _MONTH_OF:
            return None
        if len(year) not in (2, 4) or (
            len(order) == 2 and len(year) == 4 and year[:2] not in ("18", "19", "20")
        ):
            return None
        number = int(year) if len(year) == 4 else last_year - (last_year - int(year)) % 100
        try:
            return datetime.datetime(number, int(month), int(day))
        except ValueError:
            return None

    def days(self, notation: Notation) -> set[datetime.datetime]:
        """Returns each day that it can mean in a column."""
        orders = ["ym", "my", "dmy", "mdy"]
        if (len(self.fields) == 3 and len(self.fields[0]) == 4 and self.fields[0].isdecimal()) or (
            len(self.fields) == 3 and notation.year_first and len(self.fields[2]) < 4
        ):
            orders = ["ymd"]
        elif notation.day_first is not None and "".join(self.fields).isdecimal():
            orders.remove("mdy" if notation.day_first else "dmy")
        return {day for order in orders if (day := self.day(order, notation.last_year))}


def split_date(text: str) -> Date | None:
    """Takes clean text apart, if it has the shape of a date."""
    text, seconds, zone = text.lower(), 0.0, ""
    if time := _TIME.search(text):
        text = f"{text[: time.start()]} {text[time.end() :]}"
        seconds, zone = _clock_seconds(time), time["offset"] or ("UTC" if time["utc"] else "")
    text = _FILLERS.sub("", text).strip(" ,.")
    fields = _FIELDS.findall(text)
    is_named = any(field in _MONTH_OF for field in fields)
    if not (is_named or _DIGITS_ALONE.fullmatch(text)) or re.fullmatch(r"\D+ \d\d?", text):
        return None
    return Date(fields, seconds, zone) if len(fields) in (2, 3) and seconds <= DAY else None


def settle_day_first(texts: Iterable[str]) -> bool | None:
    """Returns whether dates such as 31/01/2024 have the day first, or None if they do not say."""
    dates = [date for date in map(split_date, texts) if date and "".join(date.fields).isdecimal()]
    fits = {(bool(date.day("dmy", 2068)), bool(date.day("mdy", 2068))) for date in dates}
    day_first, month_first = (True, False) in fits, (False, True) in fits
    return None if day_first == month_first else day_first


def to_zone(zone: str | None) -> datetime.tzinfo:
    """Returns the time zone of a name such as "Asia/Tokyo" or "+09:00"."""
    if zone is None:
        raise CellError("The training times had several zones, so each time must name its own.")
    if zone in ("", "UTC"):
        return datetime.timezone.utc
    if offset := re.fullmatch(r"(?:UTC)?([-+])(\d\d?):?(\d\d)?", zone):
        shift = datetime.timedelta(hours=int(offset[2]), minutes=int(offset[3] or 0))
        return datetime.timezone(-shift if offset[1] == "-" else shift)
    return zoneinfo.ZoneInfo(zone)


def zone_of(cell: Any) -> str | None:
    """Returns a date's time zone, "" if it has none, and None if the cell is no date."""
    if isinstance(cell, str | bytes):
        date = split_date(clean(cell))
        zone = date and date.zone
    elif isinstance(cell, datetime.date | np.datetime64) and not is_missing(cell):
        zone = str(getattr(cell, "tzinfo", None) or "")
    else:
        return None
    return "UTC" if zone and re.fullmatch(r"Etc/UTC|tzutc\(\)|[-+:0]+", zone) else zone


def _is_iso(cell: str | bytes) -> bool:
    return cell[4:5] == "-" == cell[7:8] and cell[:4].isdigit()


def _read_date(text: str, notation: Notation) -> float:
    date = split_date(text)
    if not date or not (days := date.days(notation)):
        raise _not_like("date", notation)
    if len(days) > 1:
        raise CellError(
            "Nothing shows whether the day or the month comes first. Convert the dates with "
            "`pd.to_datetime(column, dayfirst=...)`, or write the year first."
        )
    midnight = days.pop().replace(tzinfo=to_zone(date.zone or notation.zone))
    return (midnight + datetime.timedelta(seconds=date.seconds) - _EPOCH).total_seconds()


def split_duration(text: str) -> re.Match[str] | None:
    """Matches clean text that is a duration or a time of day."""
    text = text.lower()
    if re.fullmatch(r"\d+:\d\d\.\d+", text):  # Only seconds have decimals.
        minutes, seconds = text.split(":")
        text = f"{int(minutes) // 60}:{int(minutes) % 60:02}:{seconds}"
    return _DURATION.fullmatch(f"{text} 0:00:00" if re.fullmatch(r"-?\d+ days?", text) else text)


def _read_duration(text: str, notation: Notation) -> float:
    if not (match := split_duration(text)):
        raise _not_like("duration", notation)
    if notation.has_seconds and not (match["seconds"] or match["half"]):
        raise CellError("Beside three fields, two could be hours or minutes. Write all three.")
    return int(match["days"] or 0) * DAY + _clock_seconds(match) * (-1 if match["sign"] else 1)


def _clock_seconds(match: re.Match[str]) -> float:
    hours = int(match["hours"])
    if match["half"]:
        hours = hours % 12 + 12 * (match["half"] == "p")
    seconds = float((match["seconds"] or "0").replace(",", "."))
    return hours * 3600 + int(match["minutes"]) * 60 + seconds


# Categories

_WHOLE_NUMBER = re.compile(r"^(-?\d+)\.0+$")
_PADDED_NUMBER = re.compile(r"([+-]?)0*(\d+)(?:\.(\d*?)0*)?")


class Levels:
    """Finds a cell's level: the one of its name, or else the only one that it can mean."""

    def __init__(self, names: Sequence[str]) -> None:
        self.names = names
        self.codes = {name: code for code, name in enumerate(names)}
        self._codes_by_meaning: dict[str, int] | None = None

    @property
    def codes_by_meaning(self) -> dict[str, int]:
        """A meaning that several levels share has the code `UNKNOWN`."""
        if self._codes_by_meaning is None:
            codes: dict[str, int] = {}
            for code, meaning in enumerate(map(meaning_of, self.names)):
                codes[meaning] = UNKNOWN if meaning in codes else code
            self._codes_by_meaning = codes
        return self._codes_by_meaning

    def code_of(self, cell: Any) -> int:
        """Returns the level's position, or `UNKNOWN`."""
        name = cell if isinstance(cell, str) and cell in self.codes else read_level(cell)
        if name in self.codes:
            return self.codes[name]
        return self.codes_by_meaning.get(meaning_of(name), UNKNOWN)

    def name_of(self, code: int) -> str:
        """Returns a text that an exported file takes for this code."""
        return self.names[code] if code != UNKNOWN else "a level that training did not have"


def read_level(cell: Any) -> str:
    """Returns a category's name, under which 1, 1.0, "1" and True are equal."""
    if not isinstance(cell, str | bytes):
        if isinstance(cell, list | dict | set | np.ndarray):
            raise TypeError(f"Each value must be text, a number or a date. Received: {cell!r}")
        kind, value = read_object(cell)
        if kind in ("date", "duration"):
            return f"{value} s"
        if kind == "number" and value.is_integer():
            return str(int(cell))
    text = unicodedata.normalize("NFC", to_text(cell).strip())
    return _BOOLEANS.get(text.lower()) or _WHOLE_NUMBER.sub(r"\1", text)


def meaning_of(level: str) -> str:
    """Returns what is left of a level after any trip through a file or a spreadsheet."""
    text = " ".join(level.split())
    if len(text) <= MAX_VALUE_LENGTH and re.search(r"\d", text):
        if number := _PADDED_NUMBER.fullmatch(text):
            return f"{number[1].strip('+')}{number[2]}.{number[3] or ''}".rstrip(".")
        with contextlib.suppress(CellError):
            return f"{_read_date(text, Notation())} s"
    return "" if text.lower() in MISSING_TEXT else fold(text)


def fold(level: str) -> str:
    """Returns a level without its case, its spacing, unseen characters or a full stop."""
    text = " ".join(level.translate(_PLAIN_SIGNS).split()).casefold()
    return text[:-1] if text.endswith(".") and text[-2:-1].isalpha() else text


# Free text

MAX_TEXT_LENGTH = 10_000
"""The characters of a cell that are read."""
UNSPACED = re.compile(r"[\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff]")
"""Letters of the scripts that put no space between words."""
_WORD = re.compile(r"[!?]|[^\s!-&(-/:-@\[-`{-~\u2000-\u206f\u3000-\u303f]+")


def words_of(cell: Any) -> list[str]:
    """Returns a text's words, in one spelling. A missing cell has none."""
    if not isinstance(cell, str | bytes):
        cell = "" if is_missing(cell) else read_level(cell)
    text = unicodedata.normalize("NFKC", to_text(cell[:MAX_TEXT_LENGTH])).casefold()
    return _WORD.findall(text.replace("\u2019", "'"))


def hash_text(text: str) -> int:
    """Returns a number that stands for a text, and is the same on every machine."""
    return zlib.crc32(text.encode(errors="replace"))


def terms_of(words: Sequence[str]) -> list[int]:
    """Returns a hash of each word, each pair of words, and each short run of letters."""
    terms = [hash_text(f"{first} {second}") for first, second in itertools.pairwise(words)]
    for word in words:
        terms += _terms_of_word(word) if len(word) < 30 else _terms_of_word.__wrapped__(word)
    return terms


@functools.lru_cache(maxsize=50_000)
def _terms_of_word(word: str) -> list[int]:
    marked, lengths = f"<{word}>", (1, 2, 3) if UNSPACED.search(word) else (4,)
    runs = [marked[start : start + n] for n in lengths for start in range(len(marked) - n + 1)]
    return list(map(hash_text, [f" {word} ", *runs]))


class TextEncoder:
    """Turns a text into a few numbers: its category, if texts repeat, and sums over its terms.

    Attributes:
        repeats: The sorted hashes of the texts that are categories.
        terms, idf: The sorted hashes of the known terms, and their inverse document frequencies.
        topics: (terms, features): what each term adds to each feature.
        scores: (folds, terms, features): the same for the features that predict the target. A
            text reads the fold that its hash picks, which was fitted without it.
    """

    def __init__(self, packed: str) -> None:
        arrays = np.load(io.BytesIO(base64.b64decode(packed)), allow_pickle=False)
        self.repeats, self.terms = arrays["repeats"], arrays["terms"]
        self.idf, self.topics, self.scores = (
            arrays[name].astype(np.float64) for name in ("idf", "topics", "scores")
        )

    @staticmethod
    def pack(**arrays: Any) -> str:
        """Returns the attributes as the text that the constructor takes."""
        np.savez(content := io.BytesIO(), **arrays)
        return base64.b64encode(content.getvalue()).decode()

    def encode(self, cells: Sequence[Any]) -> np.ndarray:
        """Returns float32 of shape (cells, features)."""
        first = int(len(self.repeats) > 0)
        width = first + self.topics.shape[1] + self.scores.shape[2]
        features, keys = np.zeros((len(cells), width), np.float32), np.zeros(len(cells), np.uint32)
        for row, cell in enumerate(cells):
            words = words_of(cell)
            keys[row] = key = hash_text(" ".join(words))
            terms, counts = np.unique(np.array(terms_of(words), np.uint32), return_counts=True)
            places = _places(self.terms, terms)
            counts, places = counts[places != UNKNOWN], places[places != UNKNOWN]
            weights = (1 + np.log(counts)) * self.idf[places]
            sums = (
                weights @ self.topics[places],
                weights @ self.scores[key % len(self.scores), places],
            )
            features[row, first:] = np.concatenate(sums) / (math.sqrt(weights @ weights) or 1)
        if first:
            features[:, 0] = _places(self.repeats, keys)
        return features


def _places(known: np.ndarray, hashes: np.ndarray) -> np.ndarray:
    if not len(known):
        return np.full(len(hashes), UNKNOWN)
    places = known.searchsorted(hashes) % len(known)
    return np.where(known[places] == hashes, places, UNKNOWN)
