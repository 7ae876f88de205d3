"""Biopac's `.acq` files, in which each channel has a rate of its own."""

import logging
import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from stream_eval.errors import InputError, import_extra
from stream_eval.events import Chunk, Event, Floats, Notice, Stream, chunk
from stream_eval.formats.base import Context, Reading, in_pieces, in_step
from stream_eval.formats.channels import check_size, explained, sampled
from stream_eval.formats.devices import biopac, described
from stream_eval.formats.files import File, blamed, unpacked
from stream_eval.formats.limits import MAX_LOADED_BYTES
from stream_eval.signals import TEXT_SIGNALS

MAX_DIVIDER = 2**12  # of the base rate; AcqKnowledge goes up to 512
BLOCK_BYTES = 2**20
NEW_SEGMENT = "apnd"  # the type of the marker that each press of Start leaves


def read(file: File, context: Context) -> list[Reading]:
    with _opened(file) as (reader, _):
        graph = reader.datafile
        _check(file, graph)
        segments = [each for each in graph.event_markers if each.type_code == NEW_SEGMENT]
        dated = sorted((each.time_index, each.date_created_utc) for each in segments if each.date_created_utc)
        notes = sorted(
            (each.time_index, each.text)
            for each in graph.event_markers
            if each.text and each.type_code != NEW_SEGMENT and each.channel_number is None
        )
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
    found = described.streams_of([biopac.channel(i, each.name, each.units) for i, each in order], context)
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
            yield from in_step(pieces)

    streams = (*(stream for stream, _ in wanted), *(each.stream for each in marks))
    notices = []
    if len(segments) > max(1, len(dated)):
        text = f"its {len(segments)} segments are not all dated, so the pauses between them are missing"
        notices.append(Notice(f"{file.name}: {text}. Save each alone.", "warning", code="undated-segments"))
    layout = " ".join([blank.clock, *(stream.signal for stream, _ in found)])
    reading = Reading(events, streams, biopac.DEVICE, layout=layout, notices=tuple(notices))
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
            yield {
                i: (buffers[i].channel_slice.start, _scaled(buffers[i].buffer, channels[i])) for i in indexes
            }


def _scaled(raw: Any, channel: Any) -> Floats:
    values: Floats = raw.astype(np.float64) * channel.raw_scale_factor + channel.raw_offset
    return values


@contextmanager
def _opened(file: File) -> Iterator[tuple[Any, Any]]:
    bioread = import_extra("bioread", "devices")
    logging.getLogger("bioread").setLevel(logging.CRITICAL)  # it prints its complaints over ours
    with unpacked(file) as path, blamed(file, "Biopac file"), path.open("rb") as source:
        yield bioread.reader_for_streaming(source), source
