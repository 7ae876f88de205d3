"""Apple Health's `export.xml`: years of records of every kind, of which heart rate and SpO2 are taken.

The records are searched for and the XML is not parsed. So no entity is ever expanded, and the exports of
those iOS versions that write an invalid document type or repeat an attribute can be read.
"""

import re
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import polars as pl

from stream_eval.errors import InputError
from stream_eval.events import Notice
from stream_eval.formats import plain
from stream_eval.formats.base import Context, Reading, Skips, Span
from stream_eval.formats.devices import described
from stream_eval.formats.devices.logged import all_day, logged_reading
from stream_eval.formats.files import BLOCK_BYTES, HEAD_BYTES, File
from stream_eval.formats.limits import MAX_LINE_BYTES, MAX_SPAN_DAYS
from stream_eval.formats.table.dates import DAY_S
from stream_eval.formats.table.rows import Table

DEVICE, WATCH = "apple_health", "apple_watch"
MAX_SOURCES = 100
_TYPES = {"HeartRate": "hr", "OxygenSaturation": "spo2"}
_RECORD = re.compile(rb'<Record\s[^<]*?"HKQuantityTypeIdentifier(?:HeartRate|OxygenSaturation)"[^<]*')


def read(file: File, context: Context) -> list[Reading] | None:
    if not re.search(rb"<(!DOCTYPE )?HealthData\b", head := file.read(HEAD_BYTES)):
        return None
    offset_s = None
    if zone := re.search(rb'<ExportDate value="[^"]{0,30} ([+-])(0\d|1[0-4])([0-5]\d)"', head):
        offset_s = int(zone[1] + b"1") * (int(zone[2]) * 3600 + int(zone[3]) * 60)
    return [replace(all_day(DEVICE, partial(_during, file, context)), utc_offset_s=offset_s)]


def read_ecg(table: Table, context: Context) -> list[Reading]:
    """A file that was copied out of `electrocardiograms`. Its last two facts look like a header."""
    table = described.rows_from(table, table.layout.skip_lines, [f"ecg [{table.layout.names[1].unit}]"])
    return [replace(reading, device=WATCH) for reading in plain.read(table, context)]


def _during(file: File, context: Context, span: Span | None) -> list[Reading]:
    """A reading for each watch, strap or app that wrote any."""
    skips, kept, older = Skips(file.name), _records([]), 0
    for block in _blocks(file):
        records = _records(_RECORD.findall(block))
        if unread := records.height - (records := records.drop_nulls()).height:
            skips.add("record(s) with no readable time or value", unread, "heart rate and SpO2")
        kept = pl.concat([kept, records.filter(pl.col("t").is_between(*span)) if span else records])
        count = kept.height
        kept = kept.filter(pl.col("t") > pl.col("t").max() - MAX_SPAN_DAYS * DAY_S)
        older += count - kept.height
    notices = skips.notices()
    if older:
        text = f"only the last {MAX_SPAN_DAYS} days are read. For others, add the other device's files"
        notices.append(Notice(f"{file.name}: {text}.", code="log-narrowed"))
    if kept["source"].n_unique() > MAX_SOURCES:
        raise InputError(f"{file.name} has over {MAX_SOURCES} sources, which is the limit. Export it again.")
    readings = []
    for (source,), records in kept.sort("source").group_by("source", maintain_order=True):
        series = {
            signal: (rows["t"].to_numpy(), rows["value"].to_numpy())
            for (signal,), rows in records.group_by("signal", maintain_order=True)
        }
        readings += logged_reading(file, str(source), series, context, all_day=True)
    return [replace(each, notices=(*each.notices, *notices)) for each in readings]


def _blocks(file: File) -> Iterator[bytes]:
    """Cut between tags, since a tool may have put the whole document on one line."""
    rest = b""
    with file.open() as stream:
        while data := stream.read(BLOCK_BYTES):
            block, opening, rest = (rest + data).rpartition(b"<")
            rest = opening + rest
            if len(rest) > MAX_LINE_BYTES:
                raise InputError(
                    f"{file.name} has a tag of over {MAX_LINE_BYTES:,} bytes, the limit. Export it again."
                )
            yield block
    if not rest.startswith(b"</HealthData"):
        raise InputError(f"{file.name} is cut short. Copy or export it again.")


def _records(tags: list[bytes]) -> pl.DataFrame:
    def attribute(name: str) -> pl.Expr:
        return pl.col("tag").str.extract(rf'\s{name}="([^"]*)"')

    signal = attribute("type").str.strip_prefix("HKQuantityTypeIdentifier").replace(_TYPES)
    value = attribute("value").str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
    start = attribute("startDate").str.to_datetime("%Y-%m-%d %H:%M:%S %z", strict=False, time_zone="UTC")
    # Apple's devices are named after their owner, so they are called by their kind.
    name = attribute("sourceName").fill_null(DEVICE)
    source = (
        pl.when(name.str.contains(r"Apple\sWatch") | pl.col("tag").str.contains("model:Watch", literal=True))
        .then(pl.lit(WATCH))
        .otherwise(name.str.extract("(iPhone|AirPods)").fill_null(name))
    )
    return (
        pl.DataFrame({"tag": [tag.decode(errors="replace") for tag in tags]}, {"tag": pl.String})
        .select(
            t=start.dt.epoch("ms") / 1000,
            value=pl.when(signal == "spo2", value <= 1)
            .then(100 * value)
            .otherwise(value),  # a fraction, as %
            signal=signal,
            source=source,
        )
        .filter(pl.col("signal").is_in(list(_TYPES.values())))
    )
