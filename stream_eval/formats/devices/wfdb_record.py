"""A PhysioNet record. Its signals are the device, and the beats in its `.atr` file are the reference."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from stream_eval.errors import InputError, import_extra
from stream_eval.events import Chunk, Event, Stream, chunk
from stream_eval.formats.base import Context, Inference, Reading, whole_reading
from stream_eval.formats.channels import (
    check_size,
    explained,
    sampled,
    streams_at_rates,
    unnamed_leads,
)
from stream_eval.formats.files import File, Unrecognised, blamed, unpacked
from stream_eval.formats.table.dates import local_to_unix

BLOCK_SAMPLES = 200_000  # of the fastest channel
BEAT_SYMBOLS = list("NLRBAaJSVrFejnE/fQ?")  # the other annotations mark rhythms, noise and waves
ABSENT = "~"  # in place of a segment's name or a signal's file
_KIND = "WFDB record"


@dataclass(frozen=True, slots=True)
class RecordSegment:
    """A record that is not in segments is one."""

    file: File
    header: Any
    first_frame: int
    data: tuple[File, ...]

    @property
    def labels(self) -> list[tuple[str, int]]:
        """Each channel's name, and how many before it have the same."""
        names = [name or f"signal {i}" for i, name in enumerate(self.header.sig_name)]
        return [(name, names[:i].count(name)) for i, name in enumerate(names)]


def read(file: File, context: Context) -> list[Reading] | None:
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
    leads = unnamed_leads(labels, units)
    found = streams_at_rates(labels, units, rates_hz, context.assuming(dict.fromkeys(leads, "ecg")), file)
    said = [Inference(f"{leads[0]!r} is an ECG", "it is in mV and named as a lead is")] if leads else []
    start = 0.0
    if dated := bool(header.base_datetime):
        start = local_to_unix(header.base_datetime, context.zone)
        found = [(replace(stream, clock="unix"), columns) for stream, columns in found]
        said.append(Inference(f"it starts at {header.base_datetime}", "its header says so"))
    wanted = [(stream, [first.labels[i] for i in columns]) for stream, columns in found]

    def events() -> Iterator[Event]:
        for segment in segments:
            if segment.data and wanted:
                for frame, samples in _samples(segment, wanted, start + segment.first_frame / frame_hz):
                    file.done = file.size * (segment.first_frame + frame) // (header.sig_len or 1)
                    yield samples

    signals = Reading(
        events,
        tuple(stream for stream, _ in found),
        file.path.stem,
        role="device",
        local_time=dated,
        companions=(
            file.name,
            *(each.name for segment in segments for each in (segment.file, *segment.data)),
        ),
        inferences=tuple(said),
    )
    signals = explained(signals, file)
    if marks := file.beside(f"{file.path.stem}.atr"):
        return [signals, _annotated_beats(marks, frame_hz, start, context)]
    return [signals]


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
