"""Helps the readers of files that describe their own channels, above or beside the samples."""

import csv
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from stream_eval.errors import InputError
from stream_eval.events import Chunk, Floats, Stream
from stream_eval.formats.base import IGNORE, KEEP, Context, Inference, Reading, listed, squash
from stream_eval.formats.files import File
from stream_eval.formats.limits import MAX_CHANNELS, MAX_SPAN_DAYS, MAX_SPAN_S
from stream_eval.formats.table.columns import own_name, parse_name
from stream_eval.formats.table.quantities import markers, readings
from stream_eval.formats.table.rows import Table
from stream_eval.formats.table.streams import Pick
from stream_eval.formats.table.timing import RowTiming, TimeKind, steady
from stream_eval.signals import MOTION_SIGNALS, SIGNALS, TEXT_SIGNALS

RATES_HZ = (1e-3, 1e6)  # a header that gives a rate outside these is damaged
_WIDTHS = dict.fromkeys(MOTION_SIGNALS, 3) | {"eeg": MAX_CHANNELS}  # every other signal has one channel


@dataclass(frozen=True, slots=True)
class NamedChannel:
    index: int
    label: str
    signal: str = ""
    """The format takes the channel for this signal, if for any."""
    unit: str = ""


def streams_of(
    channels: Sequence[NamedChannel], context: Context, rate_hz: float = 0.0
) -> list[tuple[Stream, tuple[int, ...]]]:
    """Sort the channels into streams, each with its channels' indexes.

    A signal goes to the channel that the user names, or else to the first. The others keep their own names.
    """
    told = {each: context.named(each.label) for each in channels}
    members: dict[str, list[NamedChannel]] = {}
    for each in sorted(channels, key=lambda each: not told[each]):
        if told[each] == IGNORE:
            continue
        signal = told[each] or each.signal
        overruled = not told[each] and signal in told.values()
        if signal in ("", KEEP) or overruled or len(members.get(signal, ())) >= _WIDTHS.get(signal, 1):
            signal = own_name(parse_name(each.label))
            if signal in SIGNALS or signal in members:
                signal = f"{signal}_channel_{each.index + 1}"
        members.setdefault(signal, []).append(each)
    streams = []
    for signal, found in members.items():
        unit = context.units.get(squash(found[0].label)) or found[0].unit
        stream = Stream("", signal, channels=tuple(each.label for each in found), unit=unit, rate_hz=rate_hz)
        streams.append((stream, tuple(each.index for each in found)))
    return streams


def at_rate(rate_hz: float, start: float, kind: TimeKind) -> RowTiming:
    timing = RowTiming(kind, steady(rate_hz, start))
    return timing.because(f"the rows are at {rate_hz:g} Hz", "the file says so")


def pick(stream: Stream, columns: tuple[int, ...], scale: Callable[[Floats], Floats] = lambda v: v) -> Pick:
    if stream.signal == "markers":
        return Pick(replace(stream, unit="", rate_hz=0.0), columns, markers)
    if stream.signal in TEXT_SIGNALS:
        return Pick(stream, columns)
    return Pick(stream, columns, lambda t, v, rows: (t, readings(stream.signal, scale(v))))


def first_lines(table: Table) -> list[str]:
    return table.file.head()[0].decode(errors="replace").split("\n")


def cells(table: Table, line: str) -> list[str]:
    return [cell.strip() for cell in next(csv.reader([line], delimiter=table.layout.separator), [])]


def checked_rate(file: File, rate_hz: float) -> float:
    if not RATES_HZ[0] <= rate_hz <= RATES_HZ[1]:
        raise InputError(f"{file.name} gives {rate_hz:g} Hz as its sampling rate. Export it again.")
    return rate_hz


def check_size(file: File, channels: int, seconds: float) -> None:
    if channels > MAX_CHANNELS or not seconds <= MAX_SPAN_S:
        limit = f"{MAX_CHANNELS:,} channels or {MAX_SPAN_DAYS} days"
        raise InputError(f"{file.name} is past the limit of {limit}. Split it.")


def explained(reading: Reading, file: File) -> Reading:
    """Say which channels each signal is, and which are not understood, since one may be the one wanted."""
    said, unknown, notices = list(reading.inferences), [], reading.notices
    for each in (each for each in reading.streams if each.channels):
        if each.signal in SIGNALS:
            labels = listed([repr(label) for label in each.channels])
            said.append(Inference(f"{each.signal} is {labels}", "the file or --read says so"))
        else:
            unknown.append(each.channels[0])
    if unknown:
        text = f"channels kept under their own names: {', '.join(map(repr, unknown))}. Name one as in"
        notices += (file.notice(f"{text} {file.answer(unknown[0], 'SIGNAL')}.", "columns-unknown"),)
    return replace(reading, notices=notices, inferences=tuple(said))


def sampled(stream: Stream, start: float, first: int, values: Floats) -> Chunk:
    """Time a block that starts at sample number `first`, and leave out the samples that are missing."""
    samples = Chunk(stream, start + (first + np.arange(len(values))) / stream.rate_hz, values)
    return samples[np.flatnonzero(np.isfinite(readings(stream.signal, values)).all(axis=1))]
