"""Fitbit's heart rates: a day of the account's export, or of the Web API's intraday series."""

import re
from dataclasses import replace

import msgspec
import numpy as np
import polars as pl

from stream_eval.errors import InputError
from stream_eval.events import Floats
from stream_eval.formats.base import Context, Reading, Span
from stream_eval.formats.devices import logged
from stream_eval.formats.files import File
from stream_eval.formats.table import dates
from stream_eval.formats.table.dates import DAY_S

DEVICE = "fitbit"
_INTRADAY = "activities-heart-intraday"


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


def read(file: File, context: Context) -> list[Reading] | None:
    head = logged.json_head(file)
    intraday = f'"{_INTRADAY}"' in head
    if not intraday and not ('"dateTime"' in head and '"bpm"' in head):
        return None

    def during(span: Span | None) -> list[Reading]:
        if span and _is_of_another_day(file, span):
            return []
        series = _of_response(file, context) if intraday else _of_export(file)
        return logged.reading(file, DEVICE, {"hr": series}, context, span, all_day=True)

    return [replace(logged.all_day(DEVICE, during), local_time=intraday)]


def _is_of_another_day(file: File, span: Span) -> bool:
    """An export has a file for each day of years, and their names spare parsing most of them."""
    if not (found := re.fullmatch(r"heart_rate-(\d{4}-\d\d-\d\d)", file.path.stem)):
        return False
    midnight = float(_wall_seconds([f"{found[1]} 00:00"])[0])
    return midnight > span[1] + DAY_S or midnight + DAY_S < span[0] - DAY_S  # in whichever zone


def _of_export(file: File) -> tuple[Floats, Floats]:
    """An export's times are in UTC, month first, wherever the account is."""
    rows = logged.document(file, list[_Exported])
    values = np.array([each.value.bpm for each in rows], dtype=np.float64)
    return _wall_seconds([each.date_time for each in rows]), values


def _of_response(file: File, context: Context) -> tuple[Floats, Floats]:
    """The Web API's times are the account's time of day."""
    response = logged.document(file, _Response)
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
