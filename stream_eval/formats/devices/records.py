"""Records of labelled channels at steady rates: EDF, EDF+, BDF and PhysioNet's WFDB.

A WFDB record's signals are the device, and the beats in its `.atr` file are the reference.
"""

import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any

import numpy as np

from stream_eval.errors import InputError, import_extra
from stream_eval.events import Chunk, Event, Stream, chunk
from stream_eval.formats.base import Clock, Context, Inference, Reading, whole_reading
from stream_eval.formats.devices.described import check_size, explained, sampled
from stream_eval.formats.files import File, Unrecognised, blamed, require_within, unpacked
from stream_eval.formats.limits import MAX_LOADED_BYTES
from stream_eval.formats.table.columns import ColumnName, group, parse_name, signal_of
from stream_eval.formats.table.dates import local_to_unix
from stream_eval.signals import TEXT_SIGNALS
from stream_eval.units import known_unit

BLOCK_S = 120
BLOCK_SAMPLES = 200_000  # a block has this many samples of the fastest channel
BEAT_SYMBOLS = list("NLRBAaJSVrFejnE/fQ?")  # the other annotations mark rhythms, noise and waves
ABSENT = "~"  # a header has this in place of a missing segment's name or signal's file
_KIND = "WFDB record"
# An EDF+ label is a type, a space and a detail, such as `ECG V5` or `Temp rectal`.
_TYPED = re.compile(r"([^\W_]{3,})[ _-]+(?P<detail>.+)")
_DERIVED = re.compile(r"(?i)rate|hr|rr|bpm|quality|sqi|stat|amp|imp|ambient|tonic|phasic")
_LEAD = re.compile(
    r"(v|mcl|cm|cc|cs|mv|d|ml|ecg)\d\w*|(lead|ch|chan|channel|record\w*signal|signal|sig)\w{0,3}|v[xyz]?|mcl"
)


def read_edf(file: File, context: Context) -> list[Reading]:
    if file.suffix == ".bdf":
        require_within(file, MAX_LOADED_BYTES, "BDF")
    with warnings.catch_warnings(record=True) as complaints, _opened_edf(file) as edf:
        warnings.simplefilter("always")
        check_size(file, edf.num_signals, edf.duration)
        if not edf.is_continuous:
            raise InputError(
                f"{file.name} has gaps between its records (EDF+D). Export it as continuous EDF."
            )
        clock: Clock
        try:
            start, clock = local_to_unix(datetime.combine(edf.startdate, edf.starttime), context.zone), "unix"
        except ValueError:  # the date was removed
            start, clock = 0.0, "own"
        channels = [(each.label, each.physical_dimension, each.sampling_frequency) for each in edf.signals]
        found = _streams(channels, clock, context, file)
        notes = sorted((start + each.onset, each.text) for each in edf.annotations)
    marks = [chunk(Stream("", "markers", clock=clock), *zip(*notes, strict=True))] if notes else []

    def events() -> Iterator[Event]:
        yield from marks
        with _opened_edf(file) as edf:
            for second in range(0, int(np.ceil(edf.duration)), BLOCK_S):
                file.done = int(file.size * second / edf.duration)
                until = min(second + BLOCK_S, edf.duration)
                for stream, columns in found:
                    block = np.column_stack([edf.signals[i].get_data_slice(second, until) for i in columns])
                    yield sampled(stream, start, round(second * stream.rate_hz), block)

    streams = (*(stream for stream, _ in found), *(each.stream for each in marks))
    notices = tuple(file.notice(str(each.message), "file-damaged", "warning") for each in complaints[:3])
    layout = " ".join([clock, *(stream.signal for stream, _ in found)])
    reading = Reading(events, streams, layout=layout, local_time=clock == "unix", notices=notices)
    return [explained(reading, file)]


@contextmanager
def _opened_edf(file: File) -> Iterator[Any]:
    edfio = import_extra("edfio", "edf")
    with unpacked(file) as path, blamed(file, "EDF file"):
        yield edfio.read_bdf(path) if file.suffix == ".bdf" else edfio.read_edf(path)


@dataclass(frozen=True, slots=True)
class RecordSegment:
    """A stretch of a WFDB record. A record that is not in segments has only one."""

    file: File
    header: Any
    first_frame: int
    data: tuple[File, ...]

    @property
    def labels(self) -> list[tuple[str, int]]:
        """List each channel's name, with the number of channels before it that have the same name."""
        names = [name or f"signal {i}" for i, name in enumerate(self.header.sig_name)]
        return [(name, names[:i].count(name)) for i, name in enumerate(names)]


def read_wfdb(file: File, context: Context) -> list[Reading] | None:
    if not (header_file := file if file.suffix == ".hea" else file.beside(f"{file.path.stem}.hea")):
        return None
    file = header_file
    header = _header(file)
    frame_hz = float(header.fs)
    check_size(file, header.n_sig, (header.sig_len or 0) / frame_hz)
    segments = list(_segments(file, header))
    if not any(segment.data for segment in segments):
        raise Unrecognised(f"{file.name} is a WFDB header with no samples. Give its record's own .hea file.")
    # A record's first segment lists every channel, though it may hold no samples.
    first = segments[0]
    labels, units = [name for name, _ in first.labels], first.header.units
    rates_hz = [frame_hz * (count or 1) for count in first.header.samps_per_frame]
    leads = _unnamed_leads(labels, units)
    said = [Inference(f"{leads[0]!r} is an ECG", "it is in mV and named as a lead is")] if leads else []
    start = 0.0
    if dated := bool(header.base_datetime):
        start = local_to_unix(header.base_datetime, context.zone)
        said.append(Inference(f"it starts at {header.base_datetime}", "its header says so"))
    channels, named = list(zip(labels, units, rates_hz, strict=True)), dict.fromkeys(leads, "ecg")
    found = _streams(channels, "unix" if dated else "own", context.assuming(named), file)
    wanted = [(stream, [first.labels[i] for i in columns]) for stream, columns in found]

    def events() -> Iterator[Event]:
        for segment in segments:
            if segment.data and wanted:
                for frame, samples in _samples(segment, wanted, start + segment.first_frame / frame_hz):
                    file.done = file.size * (segment.first_frame + frame) // (header.sig_len or 1)
                    yield samples

    parts = (file.name, *(each.name for segment in segments for each in (segment.file, *segment.data)))
    signals = Reading(events, tuple(stream for stream, _ in found), file.path.stem, role="device")
    readings = [explained(replace(signals, local_time=dated, companions=parts, inferences=tuple(said)), file)]
    if marks := file.beside(f"{file.path.stem}.atr"):
        readings.append(_annotated_beats(marks, frame_hz, start, context))
    return readings


def _header(file: File) -> Any:
    wfdb = import_extra("wfdb", "wfdb")
    with unpacked(file) as path, blamed(file, _KIND):
        header = wfdb.rdheader(str(path.with_suffix("")))
        if not header.fs > 0:
            raise ValueError("its rate is zero")
        return header


def _beside(file: File, name: str) -> File:
    if not (found := file.beside(name)):
        raise InputError(f"{file.name} needs {name} beside it. Copy the whole record.")
    return found


def _segments(file: File, header: Any) -> Iterator[RecordSegment]:
    def segment(file: File, header: Any, first_frame: int) -> RecordSegment:
        names = dict.fromkeys(getattr(header, "file_name", None) or ())
        if not names:
            raise Unrecognised(f"{file.name} is a WFDB header with no signals. Give a record that has some.")
        return RecordSegment(file, header, first_frame, tuple(_beside(file, n) for n in names if n != ABSENT))

    if not getattr(header, "seg_name", None):
        yield segment(file, header, 0)
        return
    for name, first_frame in zip(header.seg_name, np.cumsum([0, *header.seg_len]).tolist(), strict=False):
        if name != ABSENT:
            part = _beside(file, f"{name}.hea")
            yield segment(part, _header(part), first_frame)


def _samples(
    segment: RecordSegment, wanted: list[tuple[Stream, list[tuple[str, int]]]], start: float
) -> Iterator[tuple[int, Chunk]]:
    """Give each chunk with the frame at which it starts. A segment need not have every channel."""
    wfdb, frames, labels = import_extra("wfdb", "wfdb"), segment.header.sig_len, segment.labels
    block = max(1, BLOCK_SAMPLES // max(count or 1 for count in segment.header.samps_per_frame))
    with unpacked(segment.file, *segment.data) as path:
        for first in range(0, frames or 1, block):
            last = min(first + block, frames) if frames else None
            with blamed(segment.file, _KIND):
                record = wfdb.read_record(path.with_suffix(""), layout="expanded", start=first, stop=last)
                channels = dict(zip(labels, record.signals.values, strict=True))
                for stream, own in wanted:
                    if present := [channels[label] for label in own if label in channels]:
                        # The first channel is the one that is scored, so another stands in for it.
                        values = np.column_stack([channels.get(label, present[0]) for label in own])
                        per_frame = round(stream.rate_hz / segment.header.fs)
                        yield first, sampled(stream, start, first * per_frame, values)


def _annotated_beats(marks: File, frame_hz: float, start: float, context: Context) -> Reading:
    wfdb = import_extra("wfdb", "wfdb")
    with unpacked(marks) as path, blamed(marks, "WFDB annotation file"):
        annotations = wfdb.read_annotations(path.with_suffix(""), annotator="atr")
        samples = np.unique(annotations.sample[np.isin(annotations.symbol, BEAT_SYMBOLS)])
    stream = Stream("", "beats", clock="shared", annotated=True)
    beats = chunk(stream, start + samples / (annotations.fs or frame_hz))
    return replace(whole_reading([beats], context), device="atr", role="reference", companions=(marks.name,))


def _streams(
    channels: Sequence[tuple[str, str, float]], clock: Clock, context: Context, file: File
) -> list[tuple[Stream, list[int]]]:
    """Sort channels, each a label, a unit and a rate, into the wanted streams.

    Where a signal comes at several rates, the fastest keeps its name.
    """
    names = [_name(label, unit) for label, unit, _ in channels]
    found: dict[str, tuple[Stream, list[int]]] = {}
    for rate_hz in sorted({each[2] for each in channels}, reverse=True):
        for each in group(names, [i for i, one in enumerate(channels) if one[2] == rate_hz], context, file):
            signal = (
                f"{each.signal}_channel" if each.signal in (*TEXT_SIGNALS, "beats", "ibi") else each.signal
            )
            if context.wants(signal):
                signal = f"{signal}_{rate_hz:g}hz" if signal in found else signal
                labels = tuple(channels[i][0] for i in each.columns)
                found[signal] = (
                    Stream("", signal, "", labels, each.unit, rate_hz, clock=clock),
                    [*each.columns],
                )
    return list(found.values())


def _name(label: str, unit: str) -> ColumnName:
    name = parse_name(label)
    typed = _TYPED.fullmatch(name.label)
    if typed and not signal_of(name)[0] and not _DERIVED.search(typed["detail"]):
        sampled_type = signal_of(parse_name(typed[1]))[0] not in ("", "hr", *TEXT_SIGNALS)
        name = replace(name, label=typed[1]) if sampled_type else name
    return replace(name, unit=known_unit(unit or "") or unit or name.unit)


def _unnamed_leads(labels: Sequence[str], units: Sequence[str]) -> list[str]:
    """List the channels that are an ECG though not named so, and if there are any, those named so too."""
    names = [parse_name(label) for label, unit in zip(labels, units, strict=True) if unit == "mV"]
    leads = [name.text for name in names if _LEAD.fullmatch(name.key) and not signal_of(name)[0]]
    return leads + [name.text for name in names if leads and signal_of(name)[0] == "ecg"]
