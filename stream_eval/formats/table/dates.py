"""Dates, times of day and the names of zones, written as text."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta, timezone, tzinfo
from zoneinfo import ZoneInfo, available_timezones

import numpy as np
import polars as pl

from stream_eval.errors import InputError
from stream_eval.events import Floats
from stream_eval.formats.base import Inference
from stream_eval.formats.files import File

HOUR_S, DAY_S = 3600, 86_400
QUARTER_HOUR_S = 900  # every zone's offset, and every change of it, is a multiple of this
LATEST_CHANGE_H = 4  # clocks go back on the hour, between midnight and this
CHANGE_SLACK_S = 300.0  # the rows on either side of the change are at most this far apart
YEARS = (1900, 2200)
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_DATE = r"(?<a>\d{1,4}|[a-z]{3,9})(?<mark>[-/. ]) ?(?<b>\d\d?|[a-z]{3,9})[-/., ]+(?<c>\d{1,4})"
_STAMP = (
    rf"^(?:{_DATE}[t_/, ]+)?(?<h>\d{{1,4}}):(?<m>[0-5]\d)(?::(?<s>[0-5]\d|60))?(?:[.,:](?<f>\d+))?"
    r" ?(?<half>[ap]m\b)? ?(?<zone>[a-z]{1,5}|[a-z_]+/[a-z_/-]+)?"
    r" ?(?:(?<sign>[+-])(?<zh>\d\d?):?(?<zm>\d\d)?)?$"
)
_RESPELLINGS = (
    (r"^'\[?(.*?)\]?'$", "$1"),  # as PhysioNet's `rdsamp` quotes them
    (r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? ", ""),
    (r",? at ", " "),
    (r"([+-]\d\d:?\d\d) ?(?:\[[^\]]*\]|\([^)]*\)| [a-z]{3,5})$", r"$1"),  # a zone's name after its offset
    (r"^([a-z]{3}) +(\d\d?) (\d\d:.+) (\d{4})$", "$1 $2 $4 $3"),  # the year last, as C and Java write it
    (r"^(\d\d?:\d\d:[\d.]+(?: ?[ap]m)?),? (\S+[-/. ]\S+[-/., ]+\d{2,4})$", "$2 $1"),  # the time first
)
_ISO = re.compile(r"\d{4}-\d\d-\d\d([T ])\d\d:\d\d:\d\d(?:\.\d+)?(Z|[+-]\d\d:?\d\d|)")
ABBREVIATIONS = {
    name: hours * 3600.0
    for hours, names in {
        -10: "hst", -9: "akst", -8: "pst akdt", -7: "pdt mst", -6: "mdt", -5: "est cdt", -4: "edt",
        -3.5: "nst", -3: "adt brt", -2.5: "ndt", 0: "z utc utcz ut gmt wet", 1: "cet mez west bst wat",
        2: "cest mesz eet sast cat", 3: "eest msk eat idt", 5: "pkt", 7: "wib ict", 8: "awst hkt sgt",
        9: "jst kst", 9.5: "acst", 10: "aest", 10.5: "acdt", 11: "aedt", 12: "nzst", 13: "nzdt",
    }.items()
    for name in names.split()
}  # fmt: skip
"""The offsets are in seconds. CST, IST and AST are missing on purpose: each names zones far apart."""


def zone_of(name: str) -> ZoneInfo | None:
    """Find the zone with this name, such as `europe/berlin`, in any letter case."""
    known = available_timezones() if "/" in name else ()
    return next((ZoneInfo(each) for each in known if each.lower() == name.lower()), None)


def zone_in_heading(heading: str) -> tzinfo | None:
    """Find the zone in a heading such as `time_utc`, `UTC time`, `Time (EST)` or `Time [Europe/Berlin]`."""
    found = re.search(r"[(\[]([a-z_/]+)[)\]]$|(utc|gmt)$|^(utc|gmt)", heading.lower())
    name = found[found.lastindex or 0] if found else ""
    return timezone(timedelta(seconds=ABBREVIATIONS[name])) if name in ABBREVIATIONS else zone_of(name)


@dataclass(frozen=True, slots=True)
class Stamps:
    """These are the parts of dates and times that were written as text. A missing part is NaN."""

    date: tuple[Floats, Floats, Floats]
    """The date's three fields are in the order in which they are written."""
    seconds: Floats
    """The time of day is in seconds since midnight."""
    offset_s: Floats
    orders: tuple[str, ...]
    """The date's spelling allows these orders of its fields."""
    two_fields: bool
    """The times are written like 12:30, which is either hours and minutes or minutes and seconds."""
    has_fraction: bool
    zone: str = ""
    """This is the first name of a zone that is written with no offset, in lower case."""


def take_apart(cells: pl.Series, minutes_first: bool = False) -> Stamps:
    text = cells.str.normalize("NFKC").str.to_lowercase()  # phones put a narrow space before AM
    for spelling, usual in _RESPELLINGS:
        text = text.str.replace(spelling, usual)
    parts = text.str.extract_groups(_STAMP).struct.unnest()

    def number(name: str) -> pl.Expr:
        return pl.col(name).cast(pl.Float64, strict=False)

    def field(name: str) -> pl.Expr:
        month = pl.col(name).str.head(3).replace_strict(_MONTHS, range(1, 13), default=None)
        return number(name).fill_null(month)

    hour = (number("h") % 12 + 12 * (pl.col("half") == "pm")).fill_null(number("h"))
    # Only a stopwatch counts past 24 hours. After a date, such an hour is damage and would add days.
    hour = pl.when(pl.col("a").is_null() | (number("h") <= 24)).then(hour)
    whole = hour * 3600 + number("m") * 60 + number("s").fill_null(0)
    # A stopwatch shows its hours only once there are any.
    no_hours = pl.col("s").is_null() & (pl.col("f").is_not_null() & pl.col("a").is_null() | minutes_first)
    whole = pl.when(no_hours).then(whole / 60).otherwise(whole)
    fraction = ("0." + pl.col("f")).cast(pl.Float64, strict=False).fill_null(0)
    offset = (number("zh") * 3600 + number("zm").fill_null(0) * 60) * (1 - 2 * (pl.col("sign") == "-"))
    named = pl.col("zone").replace_strict(ABBREVIATIONS, default=None, return_dtype=pl.Float64)
    numbers = parts.select(field("a"), field("b"), number("c"), t=whole + fraction, z=offset.fill_null(named))
    a, b, c, seconds, offset_s = (column.to_numpy() for column in numbers)
    first = parts.drop_nulls("a").head(1).to_dicts()
    two_fields = all(parts[name].null_count() == parts.height for name in ("a", "s", "half"))
    orders = _orders(first[0]) if first else ()
    zone = "".join(parts.filter(pl.col("sign").is_null())["zone"].drop_nulls().head(1))
    has_fraction = parts["f"].null_count() < parts.height
    return Stamps((a, b, c), seconds, offset_s, orders, two_fields, has_fraction, zone)


def _orders(parts: dict[str, str]) -> tuple[str, ...]:
    if parts["a"].isalpha():
        return ("mdy",)
    if len(parts["a"]) == 4:
        return ("ymd",)
    if parts["b"].isalpha() or parts["mark"] == ".":
        return ("dmy",)
    return ("dmy", "mdy", "ymd") if len(parts["c"]) == 2 and parts["mark"] == "-" else ("dmy", "mdy")


def wall_seconds(stamps: Stamps, order: str) -> Floats:
    """Give each date and time in seconds, as if it were in UTC."""
    year, month, day = (stamps.date[order.index(letter)] for letter in "ymd")
    year = np.where(year < 100, year + np.where(year < 70, 2000, 1900), year)
    valid = (year >= YEARS[0]) & (year <= YEARS[1]) & (month >= 1) & (month <= 12) & (day >= 1)
    months = np.where(valid, (year - 1970) * 12 + month - 1, 0).astype(np.int64).astype("M8[M]")
    first, after = (each.astype("M8[D]").astype(np.float64) for each in (months, months + 1))
    return np.where(valid & (day <= after - first), (first + day - 1) * DAY_S + stamps.seconds, np.nan)


def wall_and_offset(cells: pl.Series, order: str) -> tuple[Floats, Floats]:
    """Read each date and time as if it were UTC, with its zone's offset, which is NaN if it names none."""
    # Long files mostly have ISO dates, which polars reads faster than they can be taken apart.
    if iso := _ISO.fullmatch("".join(cells.drop_nulls().head(1))):
        zone = {"": "", "Z": "Z"}.get(iso[2], "%:z")
        spelling = f"%Y-%m-%d{iso[1]}%H:%M:%S%.f{zone}"
        read = cells.str.to_datetime(spelling, time_unit="us", strict=False, cache=False)
        if read.null_count() == cells.null_count() and read.dt.year().is_between(*YEARS).all():
            wall = read.to_physical().to_numpy() / 1e6
            return wall, np.full(len(wall), 0.0 if iso[2] else np.nan)
    stamps = take_apart(cells)
    return wall_seconds(stamps, order), stamps.offset_s


def date_order(stamps: Stamps, example: str, file: File) -> str:
    """Find the one order of day, month and year in which the dates exist and follow one another."""
    read = {order: wall_seconds(stamps, order) for order in stamps.orders}
    read = {order: t[np.isfinite(t)] for order, t in read.items()}
    most = max(map(len, read.values()))
    days = {order: np.unique(t // DAY_S) for order, t in read.items() if len(t) == most}
    running = {order: d for order, d in days.items() if np.all(np.diff(d) == 1)} or days
    if len({d.tobytes() for d in running.values()}) > 1:
        choices = " or ".join(file.answer("date_order", order) for order in running)
        raise InputError(
            f"{file.name}: in {example!r} the day or the month could come first. Say which with {choices}."
        )
    return next(iter(running))


class Localiser:
    """Turns a zone's wall time into Unix time, block by block, through the hour that autumn repeats.

    With no zone, or a fixed offset, only the order of the rows shows that hour. It is then noted
    in `found`.
    """

    def __init__(self, zone: tzinfo | None, found: dict[Inference, None] | None = None) -> None:
        self._zone, self._found = zone or UTC, {} if found is None else found
        self._latest = -np.inf
        self._recent: Floats = np.empty(0)
        self._repeated_s = 0.0

    def __call__(self, wall: Floats) -> Floats:
        known = np.isfinite(wall)
        unix = wall.copy()
        if isinstance(self._zone, timezone):
            unix[known] = self._unfolded(wall[known]) - self._offset_s(0, 0)
        else:
            unix[known] = self._in_zone(wall[known])
        return unix

    def _unfolded(self, wall: Floats) -> Floats:
        if self._repeated_s:
            return wall + self._repeated_s
        t = np.concatenate((self._recent, wall))
        self._recent = t[-2:]
        back = np.flatnonzero(np.diff(t) < -HOUR_S + CHANGE_SLACK_S) + 1
        if len(back) != 1 or not t[max(back[0] - 2, 0)] < t[back[0]] + HOUR_S:  # these rows are in no order
            return wall
        before, after = t[back[0] - 1], t[back[0]] + HOUR_S
        change = after // HOUR_S * HOUR_S
        rising = np.mean(np.diff(t) >= 0) > 0.7
        if not (rising and before <= change <= after and change % DAY_S <= LATEST_CHANGE_H * HOUR_S):
            return wall
        self._repeated_s = HOUR_S
        twice = f"the hour from {datetime.fromtimestamp(change - HOUR_S, UTC):%H:%M} comes twice"
        self._found[Inference("daylight saving ends, and the times run on", twice, True)] = None
        return np.where(np.arange(len(t)) >= back[0], t + HOUR_S, t)[len(t) - len(wall) :]

    def _in_zone(self, t: Floats) -> Floats:
        quarters, index = np.unique(t // QUARTER_HOUR_S, return_inverse=True)
        offsets = np.array([[self._offset_s(q * QUARTER_HOUR_S, fold) for fold in (0, 1)] for q in quarters])
        first, second = offsets.reshape(-1, 2)[index].T
        offset: Floats = first.copy()
        if len(rows := np.flatnonzero(first > second)):
            went_back = np.diff(t[rows], prepend=self._latest) < (second - first)[rows] / 2
            later = rows[np.logical_or.accumulate(went_back)]
            offset[later] = second[later]
            self._latest = np.inf if len(later) else t[rows[-1]]
        return t - offset

    def _offset_s(self, wall: float, fold: int) -> float:
        moment = datetime(1970, 1, 1) + timedelta(seconds=wall)
        return (moment.replace(tzinfo=self._zone, fold=fold).utcoffset() or timedelta()).total_seconds()


def moment(text: str, order: str, zone: tzinfo | None) -> float:
    """Read a local date and time as Unix time, or NaN. `order` applies unless the year is first."""
    stamps = take_apart(pl.Series([text]))
    order = "ymd" if stamps.orders == ("ymd",) else order
    return float(Localiser(zone)(wall_seconds(stamps, order))[0]) if order else np.nan


def local_to_unix(moment: datetime, zone: tzinfo | None) -> float:
    return moment.replace(tzinfo=zone or UTC).timestamp()


def midnight(date: str) -> float:
    """Give the start of an ISO date, as if it were in UTC."""
    try:
        return local_to_unix(datetime.fromisoformat(date), UTC)
    except ValueError as error:
        raise InputError(f"{date} is not a date: {error}. Give one with --read date=YYYY-MM-DD.") from error
