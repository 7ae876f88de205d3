"""Biopac's AcqKnowledge and Student Lab: their export as text, and `.acq` files."""

import logging
import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from stream_eval.errors import InputError, import_extra
from stream_eval.events import Chunk, Event, Floats, Stream, chunk
from stream_eval.formats.base import Context, Reading, in_pieces, interleaved
from stream_eval.formats.devices import described
from stream_eval.formats.devices.described import NamedChannel, check_size, explained, sampled
from stream_eval.formats.files import File, blamed, unpacked
from stream_eval.formats.limits import MAX_LOADED_BYTES
from stream_eval.formats.table import dates
from stream_eval.formats.table.layout import is_value
from stream_eval.formats.table.rows import Table, resampled
from stream_eval.formats.table.streams import table_reading
from stream_eval.formats.table.timing import RowTiming
from stream_eval.signals import TEXT_SIGNALS
from stream_eval.units import SECONDS, converter, known_unit

DEVICE = "biopac"
_CHANNELS = (  # each row has a signal, how its label starts, and a unit that its own must convert to
    ("hr", r"(heart|pulse|ecg|ekg|ppg)\W*rate|hr\b|pulse", "bpm"),
    ("ecg", r"ecg|ekg", "mV"),
    ("eda", r"eda|gsr|skin\W*cond|sc[lr]?\b", "µS"),
    ("ppg_ir", r"ppg|pulse|pleth", "V"),
    ("temperature", r"skt|(skin\W*)?temp", "°C"),
    ("spo2", r"spo2|sao2|oxy|o2\W*sat", "%"),
)
_DERIVED = re.compile(r"(?i)differen|deriv|integr|phasic|r.wave|amplitude")
_PERIOD = re.compile(r"(?i)\W*(\d+[.,]?\d*(?:e-?\d+)?) ?(m?)sec/sample")
_PADDING = ' \t,;"'
MAX_DIVIDER = 2**12  # a channel's rate is the base rate over a divider; AcqKnowledge goes up to 512
BLOCK_BYTES = 2**20
NEW_SEGMENT = "apnd"  # each press of Start leaves a marker of this type


def channel(index: int, label: str, unit: str) -> NamedChannel:
    label = label.strip() or f"channel {index + 1}"
    unit = known_unit(unit) or unit.strip()
    for signal, start, wanted in () if _DERIVED.search(label) else _CHANNELS:
        if re.match(start, label.lower()) and converter(unit, wanted):
            return NamedChannel(index, label, signal, unit)
    return NamedChannel(index, label, "", unit)


def read(table: Table, context: Context) -> list[Reading] | None:
    above = (*table.layout.preamble[:10], [name.text for name in table.names[:2]])
    period = next((found for row in above if (found := _PERIOD.match(",".join(row)))), None)
    if period is None:
        return None
    period_s = float(period[1].replace(",", ".")) / (1000 if period[2] else 1)
    rate_hz = described.checked_rate(table.file, 1 / period_s if period_s else 0.0)
    lines = described.first_lines(table)
    table, channels = _below_header(table, lines)
    picks = [described.pick(*each) for each in described.streams_of(channels, context, rate_hz)]
    reading = table_reading(table, _timing(table, lines, rate_hz, context), picks, context)
    return [replace(explained(reading, table.file), device=DEVICE)]


def _below_header(table: Table, lines: list[str]) -> tuple[Table, list[NamedChannel]]:
    """The header has a count of channels, a label and a unit for each, column heads and sample counts."""
    count_at = next((n for n, line in enumerate(lines) if re.match(r"(?i)\W*\d+ channels?\b", line)), 0)
    heads_at = next((n for n in range(count_at, len(lines)) if _are_heads(table, lines[n])), 0)
    heads = list(filter(None, described.cells(table, lines[heads_at])))
    columns = [i for i, head in enumerate(heads) if not _seconds(head)]
    pairs = [line.strip(_PADDING) for line in lines[count_at + 1 : heads_at]]
    if len(pairs) != 2 * len(columns):  # otherwise a blank line is a channel with no unit
        pairs = list(filter(None, pairs))
    if not pairs or len(pairs) != 2 * len(columns):
        raise InputError(f"{table.file.name} lacks part of Biopac's header. Export it again, with all of it.")
    table = resampled(table, _first_sample(table, lines, heads_at + 1, columns[0] > 0), heads)
    return table, list(map(channel, columns, pairs[::2], pairs[1::2]))


def _first_sample(table: Table, lines: list[str], start: int, has_times: bool) -> int:
    """Find the first sample's line. The counts of samples may come before it, and have no time."""
    filled = [n for n in range(start, len(lines)) if lines[n].strip(_PADDING)]
    rows = ((n, described.cells(table, lines[n])) for n in filled)
    if has_times:
        return next((n for n, cells in rows if is_value(cells[0])), start)
    n, cells = next(rows, (start, [""]))
    return n + 1 if all(re.fullmatch(r"(?i)\d*( samples?)?", cell) for cell in cells) else n


def _seconds(head: str) -> float:
    """Give the seconds in the unit that heads a column of times, or 0 for any other column."""
    return SECONDS.get("h" if head.lower() == "hr" else known_unit(head, like="s"), 0.0)


def _are_heads(table: Table, line: str) -> bool:
    heads = [cell.lower() for cell in described.cells(table, line) if cell]
    heads = heads[1:] if heads and _seconds(heads[0]) else heads
    return bool(heads) and all(re.fullmatch(r"ch\d+", head) for head in heads)


def _timing(table: Table, lines: list[str], rate_hz: float, context: Context) -> RowTiming:
    """The column of times is rounded to six digits, so only its first value is used."""
    start = float(table.finite(0)[:1].sum()) * _seconds(table.names[0].text)
    began = next((line for line in lines[:10] if "recording on:" in line.lower()), "")
    unix = dates.moment(began.partition(":")[2].strip(_PADDING), "", context.zone)
    if np.isnan(unix):
        return described.at_rate(rate_hz, start, "elapsed")
    return described.at_rate(rate_hz, start + unix, "local")


def read_acq(file: File, context: Context) -> list[Reading]:
    """Read AcqKnowledge's binary format, in which each channel has a rate of its own."""
    with _opened(file) as (reader, _):
        graph = reader.datafile
        _check(file, graph)
        segments = [each for each in graph.event_markers if each.type_code == NEW_SEGMENT]
        dated = sorted((each.time_index, each.date_created_utc) for each in segments if each.date_created_utc)
        general = [each for each in graph.event_markers if each.text and each.channel_number is None]
        notes = sorted((each.time_index, each.text) for each in general if each.type_code != NEW_SEGMENT)
    # The file's own time stands still between segments.
    onsets = np.array([onset for onset, _ in dated])
    shifts = np.maximum.accumulate([began.timestamp() - onset for onset, began in dated] or [0.0])
    check_size(file, len(graph.channels), shifts[-1] - shifts[0])
    blank = Stream("", "markers", clock="unix" if dated else "own")

    def placed(samples: Chunk) -> Chunk:
        segment = (np.searchsorted(onsets, samples.t + 0.1 / graph.samples_per_second) - 1).clip(0)
        return replace(samples, t=samples.t + shifts[segment])

    # An amplifier's channels hold integers, and come before those that were calculated from them.
    order = sorted(enumerate(graph.channels), key=lambda each: each[1].dtype.kind == "f")
    found = described.streams_of([channel(i, each.name, each.units) for i, each in order], context)
    wanted = [
        (replace(stream, rate_hz=graph.channels[among[0]].samples_per_second, clock=blank.clock), among)
        for stream, among in found
        if context.wants(stream.signal) and stream.signal not in TEXT_SIGNALS
    ]
    marks = [placed(chunk(blank, *zip(*notes, strict=True)))] if notes else []

    def events() -> Iterator[Event]:
        yield from marks
        for block in _blocks(file, [i for _, among in wanted for i in among]):
            chunks = (
                sampled(stream, 0.0, block[among[0]][0], np.column_stack([block[i][1] for i in among]))
                for stream, among in wanted
            )
            with blamed(file, "Biopac file"):
                pieces = [in_pieces(placed(each)) for each in chunks]
            yield from interleaved(pieces)

    streams = (*(stream for stream, _ in wanted), *(each.stream for each in marks))
    notices = []
    if len(segments) > max(1, len(dated)):
        text = f"its {len(segments)} segments are not all dated, so the pauses between them are missing"
        notices.append(file.notice(f"{text}. Save each alone.", "undated-segments", "warning"))
    layout = " ".join([blank.clock, *(stream.signal for stream, _ in found)])
    reading = Reading(events, streams, DEVICE, layout=layout, notices=tuple(notices))
    return [explained(reading, file)]


def _check(file: File, graph: Any) -> None:
    if graph is None or graph.event_markers is None:
        raise InputError(f"{file.name} is not a readable Biopac file, or is cut short. Save it again.")
    for each in graph.channels:
        rate_hz = described.checked_rate(file, each.samples_per_second)
        check_size(file, len(graph.channels), each.point_count / rate_hz)
    if math.lcm(*(each.frequency_divider for each in graph.channels)) > MAX_DIVIDER:
        raise InputError(f"{file.name} has channel rates that AcqKnowledge never writes. Save it again.")
    if graph.is_compressed and sum(each.data_length for each in graph.channels) > MAX_LOADED_BYTES:
        raise InputError(
            f"{file.name} expands to over {MAX_LOADED_BYTES >> 30} GiB, the limit for a compressed Biopac "
            "file. Save it without compression."
        )


def _blocks(file: File, indexes: list[int]) -> Iterator[dict[int, tuple[int, Floats]]]:
    """Each block gives, for each channel, the number of its first sample and the values."""
    with _opened(file) as (reader, source):
        channels = reader.datafile.channels
        if reader.is_compressed:
            whole = import_extra("bioread", "devices").read(source.name, indexes)
            yield {i: (0, whole.channels[i].data.astype(np.float64)) for i in indexes}
            return
        for buffers in reader.stream(indexes, BLOCK_BYTES):
            file.done = source.tell()
            yield {i: (buffers[i].channel_slice.start, _scaled(buffers[i], channels[i])) for i in indexes}


def _scaled(read: Any, channel: Any) -> Any:
    return read.buffer.astype(np.float64) * channel.raw_scale_factor + channel.raw_offset


@contextmanager
def _opened(file: File) -> Iterator[tuple[Any, Any]]:
    bioread = import_extra("bioread", "devices")
    logging.getLogger("bioread").setLevel(logging.CRITICAL)  # it prints its complaints over ours
    with unpacked(file) as path, blamed(file, "Biopac file"), path.open("rb") as source:
        yield bioread.reader_for_streaming(source), source
