"""Watches' logs, which list readings with their times, and the JSON in which Fitbit and Garmin give them."""

import json
import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import TypeVar

import msgspec
import numpy as np
import polars as pl
from numpy.typing import ArrayLike

from stream_eval.errors import InputError
from stream_eval.events import Chunk, Floats, Stream
from stream_eval.formats.base import EPOCH_S, Context, During, Reading, Skips, Span, whole_reading
from stream_eval.formats.documents import read_json
from stream_eval.formats.files import HEAD_BYTES, File, Unrecognised
from stream_eval.formats.limits import MAX_DOCUMENT_BYTES, MAX_SPAN_DAYS
from stream_eval.formats.table import dates
from stream_eval.formats.table.dates import DAY_S
from stream_eval.signals import SIGNALS, Kind
from stream_eval.streams.timing.rows import sorted_rows

T = TypeVar("T")
WILD_SHARE = 0.01  # of the readings; any more that are far off in time are no slip
FITBIT = "fitbit"
_INTRADAY = "activities-heart-intraday"
GARMIN = "garmin"
HEART_PACE_MS = 120_000  # a night's stress, body battery and HRV look the same, but come every 3 or 5 min
_KEYS = re.compile(r'"(heartRateValues|sleepHeartRate|dailySleepDTO|directHeartRate|startGMT)"')


def logged_reading(
    file: File,
    device: str,
    series: Mapping[str, tuple[ArrayLike, ArrayLike]],
    context: Context,
    span: Span | None = None,
    all_day: bool = False,
) -> list[Reading]:
    """`series` has the times and the values of each signal, in any order. Empty if none is a reading."""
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
        wild = keep & (np.abs(t - middle) > MAX_SPAN_DAYS * DAY_S)
        if wild.sum() > max(1, WILD_SHARE * keep.sum()):
            raise InputError(f"{file.name} spans over {MAX_SPAN_DAYS} days, which is the limit. Split it.")
        if wild.any():
            skips.add("reading(s) with a wild time", int(wild.sum()), signal)
        absolute = EPOCH_S[0] < middle < EPOCH_S[1]
        stream = Stream(
            device, signal, unit=SIGNALS[signal].unit, clock="unix" if absolute else "own", all_day=all_day
        )
        keep &= ~wild & (is_reading | (signal != "ibi"))  # a mark of no reading ends the value before it
        chunks.append(Chunk(stream, *sorted_rows(t[keep], v[keep, None])))
    if not chunks:
        return []
    # All of a watch's files are parts of one log, whichever signals each has.
    whole = whole_reading(chunks, context)
    return [replace(whole, device=device, layout=chunks[0].stream.clock, notices=tuple(skips.notices()))]


def all_day(device: str, during: During) -> Reading:
    """Stands in for a log until the dataset knows which part of it is wanted."""
    return Reading(lambda: iter(()), device=device, during=during)


def json_head(file: File) -> str:
    """The start of a JSON file, to recognise it by. It may be all one line, so it is not read as lines."""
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


class _Day(msgspec.Struct, rename="camel"):
    date_time: str


class _Point(msgspec.Struct, gc=False):
    time: str
    value: float | None


class _Series(msgspec.Struct):
    dataset: list[_Point]


class _Response(msgspec.Struct, rename={"days": "activities-heart", "series": _INTRADAY}):
    series: _Series
    days: list[_Day] = []


def read_fitbit(file: File, context: Context) -> list[Reading] | None:
    """Fitbit's heart rates: a day of the account's export, or of the Web API's intraday series."""
    head = json_head(file)
    intraday = f'"{_INTRADAY}"' in head
    if not intraday and not ('"dateTime"' in head and '"bpm"' in head):
        return None

    def during(span: Span | None) -> list[Reading]:
        if span and _is_of_another_day(file, span):
            return []
        series = _of_response(file, context) if intraday else _of_export(file)
        return logged_reading(file, FITBIT, {"hr": series}, context, span, all_day=True)

    return [replace(all_day(FITBIT, during), local_time=intraday)]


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
    date = context.settings.get("date") or "".join(each.date_time for each in response.days[:1])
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
    """Garmin Connect's JSON: the heart rates of a day, of a night, or of an activity."""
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
    return during(None) if key[1] == "directHeartRate" else [all_day(GARMIN, during)]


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
