"""Watches' logs, which list readings with their times, as Fitbit, Garmin Connect and Apple export them."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any, TypeVar

import msgspec
import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from stream_eval.errors import InputError
from stream_eval.events import Chunk, Floats, Stream
from stream_eval.formats import limits, plain
from stream_eval.formats.base import Clock, Context, Reading, Skips, Span, is_unix, whole_reading
from stream_eval.formats.documents import read_json
from stream_eval.formats.files import HEAD_BYTES, File, Unrecognised
from stream_eval.formats.limits import MAX_DOCUMENT_BYTES, MAX_SPAN_S, require_at_most
from stream_eval.formats.table import dates
from stream_eval.formats.table.dates import DAY_S
from stream_eval.formats.table.rows import Table, resampled
from stream_eval.signals import SIGNALS, Kind
from stream_eval.streams.timing.rows import sorted_rows

T = TypeVar("T")
WILD_SHARE = 0.01  # if more than this share of the readings is far off in time, it is no slip
FITBIT = "fitbit"
_INTRADAY = "activities-heart-intraday"
GARMIN = "garmin"
HEART_PACE_MS = 120_000  # a night's stress, body battery and HRV look the same, but come every 3 or 5 min
_KEYS = re.compile(r'"(heartRateValues|sleepHeartRate|dailySleepDTO|directHeartRate|startGMT)"')
APPLE_HEALTH, APPLE_WATCH = "apple_health", "apple_watch"
MAX_SOURCES = 100
_TYPES = {"HeartRate": "hr", "OxygenSaturation": "spo2"}
_RECORD = re.compile(rb'<Record\s[^<]*?"HKQuantityTypeIdentifier(?:HeartRate|OxygenSaturation)"[^<]*')


def logged_reading(
    file: File,
    device: str,
    series: Mapping[str, tuple[ArrayLike, ArrayLike]],
    context: Context,
    span: Span | None = None,
    all_day: bool = False,
) -> list[Reading]:
    """Make a reading, if there is any value, from each signal's times and values, which may be unsorted."""
    skips, chunks = Skips(file.name), []
    for signal, pair in series.items():
        t, v = (np.asarray(each, dtype=np.float64) for each in pair)
        low, high = SIGNALS[signal].valid
        if untimed := np.count_nonzero(~np.isfinite(t)):
            skips.add("reading(s) with no readable time", int(untimed), signal)
        keep, is_reading = np.isfinite(t + v), (v > low) & (v <= high)
        if span:
            keep &= (t >= span[0]) & (t <= span[1])
        if not (keep & is_reading).any():
            continue
        middle = np.quantile(t[keep], 0.5, method="lower")
        wild = keep & (np.abs(t - middle) > MAX_SPAN_S)
        if wild.sum() > max(1, WILD_SHARE * keep.sum()):
            raise limits.too_long(file.name, "Split it.")
        if wild.any():
            skips.add("reading(s) with a wild time", int(wild.sum()), signal)
        clock: Clock = "unix" if is_unix(middle) else "own"
        stream = Stream(device, signal, unit=SIGNALS[signal].unit, clock=clock, all_day=all_day)
        keep &= ~wild & (is_reading | (signal != "ibi"))  # a mark of no reading ends the value before it
        chunks.append(Chunk(stream, *sorted_rows(t[keep], v[keep, None])))
    if not chunks:
        return []
    # All of a watch's files are parts of one log, whichever signals each has.
    whole = whole_reading(chunks, context)
    return [replace(whole, device=device, layout=chunks[0].stream.clock, notices=tuple(skips.notices()))]


def json_head(file: File) -> str:
    """Give the start of a JSON file, to recognise it by. It may be one line, so it is not read as lines."""
    head = file.read(HEAD_BYTES)
    return head.decode(json.detect_encoding(head), "replace")


def document(file: File, type: type[T]) -> T:
    """Only the fields of `type` are decoded, which is quick. `read_json` says what is wrong, if anything."""
    data = file.read(MAX_DOCUMENT_BYTES + 1)
    if len(data) <= MAX_DOCUMENT_BYTES:
        with suppress(msgspec.DecodeError, RecursionError, UnicodeError):
            return msgspec.json.decode(data, type=type, strict=False)
    return read_json(data, type, file.name)


class _Rate(msgspec.Struct, gc=False):
    bpm: float | None


class _Exported(msgspec.Struct, rename="camel", gc=False):
    date_time: str
    value: _Rate


class _Point(msgspec.Struct, gc=False):
    time: str
    value: float | None


class _Series(msgspec.Struct):
    dataset: list[_Point]


class _Response(msgspec.Struct, rename={"days": "activities-heart", "series": _INTRADAY}):
    series: _Series
    days: list[dict[str, Any]] = []


def read_fitbit(file: File, context: Context) -> list[Reading] | None:
    """Read a day of Fitbit's heart rates, from the account's export or the Web API's intraday series."""
    head = json_head(file)
    intraday = f'"{_INTRADAY}"' in head
    if not intraday and not ('"dateTime"' in head and '"bpm"' in head):
        return None

    def during(span: Span | None) -> list[Reading]:
        if span and _is_of_another_day(file, span):
            return []
        series = _of_response(file, context) if intraday else _of_export(file)
        return logged_reading(file, FITBIT, {"hr": series}, context, span, all_day=True)

    return [Reading(device=FITBIT, during=during, local_time=intraday)]


def _is_of_another_day(file: File, span: Span) -> bool:
    """An export has a file for each day of years, and their names spare parsing most of them."""
    if not (found := re.fullmatch(r"heart_rate-(\d{4}-\d\d-\d\d)", file.path.stem)):
        return False
    midnight = float(_wall_seconds([f"{found[1]} 00:00"])[0])
    return midnight > span[1] + DAY_S or midnight + DAY_S < span[0] - DAY_S  # in whichever zone


def _of_export(file: File) -> tuple[Floats, Floats]:
    """An export's times are in UTC, month first, wherever the account is."""
    rows = document(file, list[_Exported])
    values = np.array([each.value.bpm for each in rows], dtype=np.float64)
    return _wall_seconds([each.date_time for each in rows]), values


def _of_response(file: File, context: Context) -> tuple[Floats, Floats]:
    """The Web API's times are the account's time of day."""
    response = document(file, _Response)
    date = context.settings.get("date") or "".join(str(each.get("dateTime")) for each in response.days[:1])
    if not re.fullmatch(r"\d{4}-\d\d-\d\d", date):
        raise InputError(f"{file.name} does not say its day. Give {file.answer('date', 'YYYY-MM-DD')}.")
    points = response.series.dataset
    wall = _wall_seconds([f"{date} {each.time}" for each in points])
    wall += DAY_S * np.cumsum(np.diff(wall, prepend=wall[:1]) < -DAY_S / 2)  # a request may cross midnight
    return dates.Localiser(context.zone)(wall), np.array([each.value for each in points], dtype=np.float64)


def _wall_seconds(texts: list[str]) -> Floats:
    stamps = dates.take_apart(pl.Series(texts, dtype=pl.String))
    return dates.wall_seconds(stamps, "ymd" if stamps.orders == ("ymd",) else "mdy")


class _Sample(msgspec.Struct, gc=False):
    t: float = msgspec.field(name="startGMT")
    value: float | None = None


class _Pair(msgspec.Struct, array_like=True, gc=False):
    t: float
    value: float | None


class _Metric(msgspec.Struct, rename="camel"):
    key: str
    metrics_index: int


class _Row(msgspec.Struct):
    metrics: list[float | None]


class _Document(msgspec.Struct, rename="camel"):
    heart_rate_values: list[_Pair] | None = None
    sleep_heart_rate: list[_Sample] | None = None
    metric_descriptors: list[_Metric] = []
    activity_detail_metrics: list[_Row] = []


def read_garmin(file: File, context: Context) -> list[Reading] | None:
    """Read the heart rates of a day, a night or an activity from Garmin Connect's JSON."""
    if not (key := _KEYS.search(head := json_head(file))):
        return None
    signal = "hr"
    pairs: Sequence[_Pair | _Sample]
    is_list = head.lstrip().startswith("[")
    if is_list and key[1] == "startGMT" and re.search(r'"startGMT"\s*:\s*"?\d{13}', head):
        pairs = document(file, list[_Sample])
        signal = _signal_of_list(file, np.array([each.t for each in pairs]), context)
    elif is_list:
        pairs = [pair for each in document(file, list[_Document]) for pair in _pairs(each)]
    else:
        pairs = _pairs(document(file, _Document))
    t_ms = np.array([each.t for each in pairs], dtype=np.float64)
    values = np.array([each.value for each in pairs], dtype=np.float64)
    during = partial(logged_reading, file, GARMIN, {signal: (t_ms / 1000, values)}, context, all_day=True)
    if not (values > 0).any():
        raise Unrecognised(f"{file.name} is from Garmin Connect, but has no heart rates. Use the FIT file.")
    return during(None) if key[1] == "directHeartRate" else [Reading(device=GARMIN, during=during)]


def _pairs(document: _Document) -> list[_Pair | _Sample]:
    pairs: list[_Pair | _Sample] = [*(document.heart_rate_values or ()), *(document.sleep_heart_rate or ())]
    index = {each.key: each.metrics_index for each in document.metric_descriptors}
    for row in document.activity_detail_metrics:
        cells = dict(enumerate(row.metrics))
        if t := cells.get(index.get("directTimestamp", -1)):
            pairs.append(_Pair(t, cells.get(index.get("directHeartRate", -1))))
    return pairs


def _signal_of_list(file: File, t_ms: Floats, context: Context) -> str:
    """A list that was cut out of a night's document no longer says what it is of."""
    if (told := context.named("value")) in SIGNALS and SIGNALS[told].kind is Kind.READING:
        return told
    named = re.search(r"(?i)heart|pulse(?!.?ox)|puls\b|bpm|(^|[^a-z])hr($|[^a-z])", file.path.stem)
    paced = len(t_ms) > 2 and np.median(np.diff(np.sort(t_ms))) == HEART_PACE_MS
    if told or not (named or paced):
        raise Unrecognised(
            f"{file.name} is a list from Garmin Connect that does not say what its values are. If they are "
            f"heart rates, give {file.answer('value', 'hr')}."
        )
    return "hr"


def read_apple_health(file: File, context: Context) -> list[Reading] | None:
    """Read heart rate and SpO2 from Apple Health's `export.xml`, which has years of records of every kind.

    The records are searched for and the XML is not parsed. So no entity is ever expanded, and the exports of
    those iOS versions that write an invalid document type or repeat an attribute can be read.
    """
    if not re.search(rb"<(!DOCTYPE )?HealthData\b", head := file.read(HEAD_BYTES)):
        return None
    offset_s = None
    if zone := re.search(rb'<ExportDate value="[^"]{0,30} ([+-])(0\d|1[0-4])([0-5]\d)"', head):
        offset_s = int(zone[1] + b"1") * (int(zone[2]) * 3600 + int(zone[3]) * 60)
    return [
        Reading(device=APPLE_HEALTH, during=partial(_apple_readings, file, context), utc_offset_s=offset_s)
    ]


def read_apple_ecg(table: Table, context: Context) -> list[Reading]:
    """Read a file that was copied out of `electrocardiograms`. Its last two facts look like a header."""
    table = resampled(table, table.layout.skip_lines, [f"ecg [{table.names[1].unit}]"])
    return [replace(reading, device=APPLE_WATCH) for reading in plain.read(table, context)]


def _apple_readings(file: File, context: Context, span: Span | None) -> list[Reading]:
    """Make a reading for each watch, strap or app that wrote any record."""
    skips, kept, older = Skips(file.name), _apple_records([]), 0
    for block in _xml_blocks(file):
        records = _apple_records(_RECORD.findall(block))
        if unread := records.height - (records := records.drop_nulls()).height:
            skips.add("record(s) with no readable time or value", unread, "heart rate and SpO2")
        kept = pl.concat([kept, records.filter(pl.col("t").is_between(*span)) if span else records])
        count = kept.height
        kept = kept.filter(pl.col("t") > pl.col("t").max() - MAX_SPAN_S)
        older += count - kept.height
    notices = skips.notices()
    if older:
        text = f"only the last {limits.MAX_SPAN_DAYS} days are read. For others, add the other device's files"
        notices.append(file.notice(f"{text}.", "log-narrowed"))
    require_at_most(MAX_SOURCES, kept["source"].n_unique(), "sources", file.name, "Export it again.")
    readings = []
    for (source,), records in kept.sort("source").group_by("source", maintain_order=True):
        signals = records.group_by("signal", maintain_order=True)
        series = {signal: (rows["t"], rows["value"]) for (signal,), rows in signals}
        readings += logged_reading(file, str(source), series, context, all_day=True)
    return [replace(each, notices=(*each.notices, *notices)) for each in readings]


def _xml_blocks(file: File) -> Iterator[bytes]:
    """Cut between tags, since a tool may have put the whole document on one line."""
    rest = b""
    for data in file.pieces():
        block, opening, rest = (rest + data).rpartition(b"<")
        rest = opening + rest
        require_at_most(limits.MAX_LINE_BYTES, len(rest), "bytes in a tag", file.name, "Export it again.")
        yield block
    if not rest.startswith(b"</HealthData"):
        raise InputError(f"{file.name} is cut short. Copy or export it again.")


def _apple_records(tags: list[bytes]) -> pl.DataFrame:
    def attribute(name: str) -> pl.Expr:
        return pl.col("tag").str.extract(rf'\s{name}="([^"]*)"')

    signal = attribute("type").str.strip_prefix("HKQuantityTypeIdentifier").replace(_TYPES)
    value = attribute("value").str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
    start = attribute("startDate").str.to_datetime("%Y-%m-%d %H:%M:%S %z", strict=False, time_zone="UTC")
    # Apple's devices are named after their owner, so they are called by their kind.
    name = attribute("sourceName").fill_null(APPLE_HEALTH)
    is_watch = name.str.contains(r"Apple\sWatch") | pl.col("tag").str.contains("model:Watch", literal=True)
    kind = name.str.extract("(iPhone|AirPods)").fill_null(name)
    source = pl.when(is_watch).then(pl.lit(APPLE_WATCH)).otherwise(kind)
    value = pl.when(signal == "spo2", value <= 1).then(100 * value).otherwise(value)  # a fraction, as %
    records = pl.DataFrame({"tag": [tag.decode(errors="replace") for tag in tags]}, {"tag": pl.String})
    records = records.select(t=start.dt.epoch("ms") / 1000, value=value, signal=signal, source=source)
    return records.filter(pl.col("signal").is_in(list(_TYPES.values())))
